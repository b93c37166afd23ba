"""A perception node on /evcolor/rgb: prints the bearing of the reddest thing in view."""

from contextlib import suppress

import numpy as np
import rclpy
from cv_bridge import CvBridge
from message_filters import Subscriber, TimeSynchronizer
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import CameraInfo, Image


def look(image: Image, info: CameraInfo) -> None:
    rgb = bridge.imgmsg_to_cv2(image, "rgb8").astype(int)
    _, x = np.divmod((rgb[..., 0] - rgb[..., 1:].max(axis=2)).argmax(), image.width)
    bearing = f"{np.degrees(np.arctan2(x - info.k[2], info.k[0])):+.1f} degrees" if info.k[0] else f"column {x}"
    print(f"{image.header.stamp.sec}.{image.header.stamp.nanosec:09d}: red at {bearing}", flush=True)


rclpy.init()
node, bridge = rclpy.create_node("red_finder"), CvBridge()
topics = [Subscriber(node, Image, "/evcolor/rgb"), Subscriber(node, CameraInfo, "/evcolor/camera_info")]
TimeSynchronizer(topics, queue_size=10).registerCallback(look)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
