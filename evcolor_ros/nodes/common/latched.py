"""Small facts that nodes tell each other as JSON, kept for whoever subscribes later."""

import json
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from evcolor_ros.nodes.common.node import EvcolorNode

CAMERA_SETUP, LIGHT_STATE = "camera/setup", "light/state"

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def teller(node: EvcolorNode, topic: str) -> Callable[..., None]:
    publisher = node.create_publisher(String, topic, _LATCHED)
    return lambda **facts: publisher.publish(String(data=json.dumps(facts)))


def follow(node: EvcolorNode, topic: str) -> dict[str, Any]:
    """A dictionary that stays up to date."""
    facts: dict[str, Any] = {}
    node.create_subscription(String, topic, lambda message: facts.update(json.loads(message.data)), _LATCHED)
    return facts
