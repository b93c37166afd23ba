"""What other nodes publish, and subscriptions that fit it."""

from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from evcolor_ros.codecs.topic_selection import holds_events
from evcolor_ros.core.errors import InputError
from evcolor_ros.nodes.common.node import EvcolorNode, message_class

_OWN_OUTPUTS = ("rgb", "preview", "event_frames")


class Discovery:
    def __init__(self, node: EvcolorNode, named: tuple[str | None, ...] = ()) -> None:
        """Our own outputs are left out, unless they are `named`."""
        self._node, self._named = node, named
        self._verdicts: dict[str, bool] = {}
        self._probes: dict[str, Any] = {}
        self.types: dict[str, str] = {}

    @property
    def is_probing(self) -> bool:
        return bool(self._probes)

    def refresh(self) -> bool:
        """Look again. Return whether the picture has settled: a bag's topics do not all appear at once."""
        node, before = self._node, self.types
        own = tuple(f"{resolve(node, name)}/" for name in _OWN_OUTPUTS)
        self.types = {
            topic: kinds[0]
            for topic, kinds in node.get_topic_names_and_types()
            if node.count_publishers(topic) and (topic in self._named or not f"{topic}/".startswith(own))
        }
        for topic in self._verdicts.keys() & self._probes.keys():
            node.destroy_subscription(self._probes.pop(topic))
        return self.types == before

    def holds_events(self, topic: str) -> bool:
        """False until a message has shown otherwise."""

        def judge(raw: bytes) -> None:
            self._verdicts[topic] = holds_events(msgtype, raw, ros1=False)

        msgtype = self.types[topic]
        if topic not in self._verdicts and topic not in self._probes:
            self._probes[topic] = self.subscribe(topic, judge, depth=1)
        return self._verdicts.get(topic, False)

    def subscribe(self, topic: str, callback: Callable[[bytes], None], depth: int) -> Any:
        """As reliably as the publishers allow: a reliable subscriber hears nothing from a best-effort one."""
        offered = {info.qos_profile.reliability for info in self._node.get_publishers_info_by_topic(topic)}
        lossy = ReliabilityPolicy.BEST_EFFORT in offered
        qos = QoSProfile(
            depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE
        )
        return self._node.create_subscription(message_class(self.types[topic]), topic, callback, qos, raw=True)


def resolve(node: EvcolorNode, name: str) -> str:
    try:
        return str(node.resolve_topic_name(name))
    except Exception as error:  # rclpy's error types for names differ between releases.
        raise InputError(f"{name!r} is not a valid topic name.") from error
