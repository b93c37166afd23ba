"""The names of our camera topics. Launch files import this module, so it imports nothing slow."""

from posixpath import dirname, join

EVENTS = "camera/events"
INFO = "camera/camera_info"
TRIGGERS = "camera/triggers"
OWN_FRAMES = "camera/image_raw"
OTHER_FRAMES = "rgb_camera/image_raw"

BAG_NAMESPACE = "/evcolor"
"""These topics are under it in the bags that we write."""
RIGHT = "right"
"""In those bags, the second camera of a stereo pair has the same topics in this namespace below it."""


def info_beside(topic: str) -> str:
    """The camera_info topic in the namespace of `topic`."""
    return join(dirname(topic), "camera_info")


def exposure_beside(topic: str) -> str:
    return join(dirname(topic), "exposure")
