"""A perception node on /evcolor/rgb: prints the bearing of the reddest thing in view."""

from contextlib import suppress

import numpy as np
import rclpy
from cv_bridge import CvBridge
from message_filters import Subscriber, TimeSynchronizer
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import CameraInfo, Image


def print_bearing(image: Image, info: CameraInfo) -> None:
    rgb = bridge.imgmsg_to_cv2(image, "rgb8").astype(int)
    redness = rgb[..., 0] - rgb[..., 1:].max(axis=2)
    _, column = np.unravel_index(redness.argmax(), redness.shape)
    fx, cx = info.k[0], info.k[2]  # Both are 0 if the lens is not calibrated.
    bearing = f"{np.degrees(np.arctan2(column - cx, fx)):+.1f} degrees" if fx else f"column {column}"
    print(f"{image.header.stamp.sec}.{image.header.stamp.nanosec:09d}: red at {bearing}", flush=True)


rclpy.init()
node = rclpy.create_node("red_finder")
bridge = CvBridge()
topics = [Subscriber(node, Image, "/evcolor/rgb"), Subscriber(node, CameraInfo, "/evcolor/camera_info")]
TimeSynchronizer(topics, queue_size=10).registerCallback(print_bearing)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
