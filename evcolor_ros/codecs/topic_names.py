"""The names of our camera topics. Launch files import this module, so it imports nothing slow."""

from posixpath import dirname, join

EVENTS = "camera/events"
INFO = "camera/camera_info"
TRIGGERS = "camera/triggers"
OWN_FRAMES = "camera/image_raw"
OTHER_FRAMES = "rgb_camera/image_raw"


def info_beside(topic: str) -> str:
    """The camera_info topic in the namespace of `topic`."""
    return join(dirname(topic), "camera_info")
