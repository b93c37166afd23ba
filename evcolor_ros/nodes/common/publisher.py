"""Output topics, published as the bytes that the codecs make."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from rclpy.qos_overriding_options import QoSOverridingOptions

from evcolor_ros.codecs.encoder import EventFormat, StreamEncoder
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE, TIME_REFERENCE, Message
from evcolor_ros.codecs.topic_names import EVENTS, INFO, TRIGGERS, info_beside
from evcolor_ros.nodes.common.meters import Meter
from evcolor_ros.nodes.common.node import EvcolorNode, message_class

_EVENT_DEPTH = 200  # Two seconds of windows.


@dataclass(frozen=True)
class EventOutputSettings:
    event_format: EventFormat = "cloud"
    """`cloud` needs no message package. `event_packet` is event_camera_msgs/EventPacket."""


class Outputs:
    def __init__(self, node: EvcolorNode, types: Mapping[str, str]) -> None:
        """`types` maps each relative topic name to its message type."""
        self.types = types
        self.meter = Meter()
        node.meters.append(self.meter.read)
        overridable = QoSOverridingOptions.with_default_policies()
        self._publishers = {
            topic: node.create_publisher(
                message_class(msgtype),
                topic,
                _EVENT_DEPTH if topic == EVENTS else 10,
                qos_overriding_options=overridable,
            )
            for topic, msgtype in types.items()
        }

    def listeners(self, topic: str) -> int:
        return int(self._publishers[topic].get_subscription_count())

    def publish(self, topic: str, raw: bytes) -> None:
        self._publishers[topic].publish(raw)
        self.meter.count(f"{topic} Hz")

    def offer(self, topic: str, make: Callable[[], bytes]) -> None:
        """Make and publish a message only if someone listens."""
        if self.listeners(topic):
            self.publish(topic, make())

    def send(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.publish(message.topic, message.raw)


def camera_topics(encoder: StreamEncoder, frame_size: tuple[int, int] | None) -> dict[str, str]:
    """The topics on which `encoder` will put a camera's stream."""
    types = {INFO: CAMERA_INFO, EVENTS: encoder.event_type, TRIGGERS: TIME_REFERENCE}
    if frame_size:
        frames = encoder.frames_topic(frame_size)
        types |= {info_beside(frames): CAMERA_INFO, frames: IMAGE}
    return types
