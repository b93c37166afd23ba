"""Output topics, published as the bytes that the codecs make."""

from collections.abc import Callable, Collection, Iterable, Mapping

from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, TIME_REFERENCE, Message
from evcolor_ros.codecs.topic_names import EVENTS, INFO, TRIGGERS, exposure_beside, info_beside
from evcolor_ros.nodes.common.node import EvcolorNode, Meter, message_class

_IMAGE_DEPTH = 10
_DEPTH = 200  # Two seconds of event windows, or a fifth of a second of IMU samples.


class Outputs:
    """A node's reliable publishers. /diagnostics shows the rate of each."""

    def __init__(self, node: EvcolorNode, types: Mapping[str, str], latched: Collection[str] = ()) -> None:
        """`types` maps each topic name to its message type. `latched` topics are kept for later subscribers."""
        self.types = types
        self.meter = Meter()
        node.meters.append(self.meter.read)
        self._publishers = {
            topic: node.create_publisher(
                message_class(msgtype),
                topic,
                QoSProfile(
                    depth=_IMAGE_DEPTH if msgtype in (IMAGE, COMPRESSED_IMAGE) else _DEPTH,
                    durability=DurabilityPolicy.TRANSIENT_LOCAL if topic in latched else DurabilityPolicy.VOLATILE,
                ),
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            )
            for topic, msgtype in types.items()
        }

    def subscriber_count(self, topic: str) -> int:
        return int(self._publishers[topic].get_subscription_count())

    def publish(self, topic: str, raw: bytes) -> None:
        self._publishers[topic].publish(raw)
        self.meter.count(f"{topic} Hz")

    def offer(self, topic: str, make: Callable[[], bytes]) -> None:
        """Make and publish a message only if someone subscribes."""
        if self.subscriber_count(topic):
            self.publish(topic, make())

    def send(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.publish(message.topic, message.raw)


def camera_topics(encoder: StreamEncoder, frame_size: tuple[int, int] | None) -> dict[str, str]:
    """The topics on which `encoder` will put a camera's stream, and their types.

    The events come last, so that a subscriber that has discovered them knows of the others too.
    """
    types = {INFO: CAMERA_INFO, TRIGGERS: TIME_REFERENCE}
    if frame_size:
        frames = encoder.frames_topic(frame_size)
        types[info_beside(frames)] = CAMERA_INFO
        types[exposure_beside(frames)] = TIME_REFERENCE
        types[frames] = IMAGE
    types[EVENTS] = encoder.event_type
    return types
