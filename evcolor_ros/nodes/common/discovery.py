"""What other nodes publish, and subscriptions that fit it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from evcolor_ros.codecs.topic_selection import holds_events
from evcolor_ros.core.errors import InputError
from evcolor_ros.nodes.common.node import EvcolorNode, message_class

_OWN_OUTPUTS = ("rgb", "preview", "confidence", "event_frames")


class Discovery:
    def __init__(self, node: EvcolorNode, named: tuple[str | None, ...] = ()) -> None:
        """Our own outputs are left out, unless they are `named`."""
        self.types: dict[str, str] = {}
        """The message type of each topic that has a publisher."""
        self._node = node
        self._named = named
        self._own_prefixes = tuple(f"{resolve(node, name)}/" for name in _OWN_OUTPUTS)
        self._holds_events: dict[str, bool] = {}
        self._probes: dict[str, Any] = {}

    @property
    def is_probing(self) -> bool:
        return bool(self._probes)

    @property
    def robot_types(self) -> dict[str, str]:
        """Those of `types` that are below the robot's namespace. A topic that was not named is chosen from these."""
        prefix = f"{self._node.robot_namespace}/"
        return {topic: msgtype for topic, msgtype in self.types.items() if topic.startswith(prefix)}

    def refresh(self) -> bool:
        """Look again. Return whether the topics are the same as last time: a bag's do not all appear at once."""
        before = self.types
        self.types = {
            topic: msgtypes[0]
            for topic, msgtypes in self._node.get_topic_names_and_types()
            if not self._is_own_output(topic) and self._node.count_publishers(topic)
        }
        for topic in self._holds_events.keys() & self._probes.keys():
            self._node.destroy_subscription(self._probes.pop(topic))
        return self.types == before

    def holds_events(self, topic: str) -> bool:
        """False until a message has shown otherwise. The first call subscribes, to look at one."""
        if topic not in self._holds_events and topic not in self._probes:
            self._probes[topic] = self.subscribe(topic, partial(self._examine, topic, self.types[topic]), depth=1)
        return self._holds_events.get(topic, False)

    def subscribe(self, topic: str, callback: Callable[[bytes], None], depth: int) -> Any:
        """As reliably as the publishers allow: a reliable subscriber hears nothing from a best-effort one."""
        offered = {info.qos_profile.reliability for info in self._node.get_publishers_info_by_topic(topic)}
        reliable = ReliabilityPolicy.BEST_EFFORT not in offered
        return subscribe_raw(self._node, self.types[topic], topic, callback, depth, reliable)

    def _is_own_output(self, topic: str) -> bool:
        return topic not in self._named and f"{topic}/".startswith(self._own_prefixes)

    def _examine(self, topic: str, msgtype: str, raw: bytes) -> None:
        self._holds_events[topic] = holds_events(msgtype, raw, ros1=False)


def subscribe_raw(
    node: EvcolorNode, msgtype: str, topic: str, callback: Callable[[bytes], None], depth: int, reliable: bool
) -> Any:
    """`callback` gets each message's bytes."""
    guarded = node.guarded(callback)

    def receive(raw: bytes) -> None:  # rclpy would pass a second argument to a function that can take one.
        guarded(raw)

    reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    qos = QoSProfile(depth=depth, reliability=reliability)
    return node.create_subscription(message_class(msgtype), topic, receive, qos, raw=True)


def resolve(node: EvcolorNode, name: str) -> str:
    """The absolute name of a topic, after remapping."""
    try:
        return str(node.resolve_topic_name(name))
    except Exception as error:  # rclpy's error types for names differ between releases.
        raise InputError(f"{name!r} is not a valid topic name.") from error
