"""The messages of a camera's topics as one stream of items."""

from collections.abc import Callable, Iterator

from evcolor_ros.codecs.camera_info import decode_camera_info
from evcolor_ros.codecs.event_array import EVENT_ARRAYS, decode_event_array
from evcolor_ros.codecs.event_cloud import decode_cloud
from evcolor_ros.codecs.event_frame import EventFrameDecoder
from evcolor_ros.codecs.event_packet import EventPacketDecoder
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, CLOUD, IMAGE, TIME_REFERENCE, Packet, deserialize, stamp_of
from evcolor_ros.codecs.topic_selection import Topics
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Intrinsics, Item, Progress, Trigger, require_size


def event_decoder(msgtype: str) -> Callable[[bytes, bool], Packet]:
    """A decoder for one topic. It takes a message's bytes and whether they are from ROS 1."""
    if msgtype in EVENT_ARRAYS:
        return decode_event_array
    if msgtype == CLOUD:
        return decode_cloud
    return EventFrameDecoder() if msgtype == IMAGE else EventPacketDecoder()


class StreamDecoder:
    def __init__(self, topics: Topics, event_type: str, ros1: bool = False, bit_depth: int | None = None) -> None:
        self.topics = topics
        self.size: tuple[int, int] | None = None
        """The event sensor's width and height, once a message has told them."""
        self.intrinsics: dict[str | None, Intrinsics] = {}
        """What each camera_info topic last said."""
        self._ros1, self._event_type = ros1, event_type
        self._decode_events = event_decoder(event_type)
        self._depth = BitDepth(bit_depth)

    @property
    def lost_packets(self) -> int:
        """Only an EventPacket is numbered."""
        return self._decode_events.lost if isinstance(self._decode_events, EventPacketDecoder) else 0

    def wants(self, topic: str, msgtype: str) -> bool:
        topics = self.topics
        if msgtype == CAMERA_INFO:
            return topic in (topics.events_info, topics.keyframes_info)
        return topic == topics.triggers if msgtype == TIME_REFERENCE else topic in (topics.events, topics.keyframes)

    def decode(self, topic: str, msgtype: str, raw: bytes) -> Iterator[Item]:
        if topic == self.topics.events:
            packet = self._decode_events(raw, self._ros1)
            self._resize(packet.size)
            if len(packet.events):
                yield packet.events
            yield from packet.triggers
            if packet.complete_until is not None:
                yield Progress(packet.complete_until)
        elif msgtype == CAMERA_INFO:
            size, self.intrinsics[topic] = decode_camera_info(raw, self._ros1)
            if topic == self.topics.events_info and (self._event_type == CLOUD or self.size is None):
                self._resize(size)
        elif msgtype == TIME_REFERENCE:
            message = deserialize(raw, msgtype, self._ros1)
            edge, _, channel = message.source.partition(" ")
            yield Trigger(stamp_of(message), edge != "falling", int(channel) if channel.isdecimal() else 0)
        else:
            intrinsics = self.intrinsics.get(self.topics.keyframes_info, Intrinsics())
            yield decode_image(raw, msgtype, self._ros1, intrinsics, self._depth)

    def _resize(self, size: tuple[int, int]) -> None:
        if size != (0, 0):  # Some drivers send empty packets with no size.
            require_size(*size)
            self.size = size
