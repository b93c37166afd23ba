"""The names of our camera topics. Importing this is quick."""

from posixpath import dirname, join

EVENTS, INFO, TRIGGERS = "camera/events", "camera/camera_info", "camera/triggers"
OWN_FRAMES, OTHER_FRAMES = "camera/image_raw", "rgb_camera/image_raw"


def info_beside(topic: str) -> str:
    return join(dirname(topic), "camera_info")
