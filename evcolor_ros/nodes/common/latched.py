"""Small pieces of state that nodes tell each other as JSON, kept for whoever subscribes later."""

import json
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from evcolor_ros.nodes.common.node import EvcolorNode

CAMERA_SETUP = "camera/setup"
LIGHT_STATE = "light/state"
READOUT_LOAD = "readout/load"

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class LatchedPublisher:
    def __init__(self, node: EvcolorNode, topic: str) -> None:
        self._publisher = node.create_publisher(String, topic, LATCHED)

    def publish(self, **values: object) -> None:
        self._publisher.publish(String(data=json.dumps(values)))


class LatchedSubscriber:
    def __init__(self, node: EvcolorNode, topic: str, on_message: Callable[[], None] = lambda: None) -> None:
        self._on_message = on_message
        self.values: dict[str, Any] = {}
        """The latest value of each key. A message replaces the dictionary, so any thread may keep and read it."""
        node.create_subscription(String, topic, self._receive, LATCHED)

    def _receive(self, message: Any) -> None:
        self.values = self.values | json.loads(message.data)
        self._on_message()
