"""The messages of a camera's topics as one stream of items."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from posixpath import dirname

from evcolor_ros.codecs.camera_info import decode_camera_info
from evcolor_ros.codecs.event_array import EVENT_ARRAYS, decode_event_array
from evcolor_ros.codecs.event_cloud import decode_cloud
from evcolor_ros.codecs.event_frame import EventFrameDecoder
from evcolor_ros.codecs.event_packet import EventPacketDecoder
from evcolor_ros.codecs.exposure import ExposureDecoder
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, CLOUD, IMAGE, TIME_REFERENCE, Packet
from evcolor_ros.codecs.topic_selection import Topics
from evcolor_ros.codecs.triggers import DV_TRIGGERS, DvTriggerDecoder, decode_trigger
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Item, Progress, require_size
from evcolor_ros.core.time.drift import DriftCorrector
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import MILLISECOND, Nanoseconds

_MAX_DRIVER_LATENCY = 10 * MILLISECOND  # From an event to its arrival in the driver: libcaer's batching interval.


def event_decoder(msgtype: str) -> Callable[[bytes, bool], Packet]:
    """A decoder for one topic. It takes a message's bytes and whether they are from ROS 1."""
    if msgtype in EVENT_ARRAYS:
        return decode_event_array
    if msgtype == CLOUD:
        return decode_cloud
    if msgtype == IMAGE:
        return EventFrameDecoder()
    return EventPacketDecoder()


class StreamDecoder:
    """Give `decode` each message of the topics that it `wants`, in the order of arrival."""

    def __init__(self, topics: Topics, event_type: str, ros1: bool = False, bit_depth: int | None = None) -> None:
        self.topics = topics
        self.size: tuple[int, int] | None = None
        """The event sensor's width and height, once a message has told them."""
        self.intrinsics: dict[str | None, Intrinsics] = {}
        """What each camera_info topic last said."""
        self.depth = BitDepth(bit_depth)
        """Converts the frames, if they have 16 bits."""
        self._ros1 = ros1
        self._event_type = event_type
        self._event_decoder = event_decoder(event_type)
        self._exposures = ExposureDecoder()
        self._dv_triggers = DvTriggerDecoder()
        self._drift: DriftCorrector | None = None

    @property
    def lost_packets(self) -> int:
        """How many event packets are missing. Always 0 unless they are EventPackets, which are numbered."""
        return self._event_decoder.lost if isinstance(self._event_decoder, EventPacketDecoder) else 0

    def wants(self, topic: str, msgtype: str) -> bool:
        topics = self.topics
        if msgtype == CAMERA_INFO:
            return topic in (topics.events_info, topics.keyframes_info)
        if msgtype == TIME_REFERENCE:
            return topic in (topics.triggers, topics.exposures)
        if msgtype in DV_TRIGGERS:
            return dirname(topic) == dirname(topics.events)
        return topic in (topics.events, topics.keyframes)

    def decode(self, topic: str, msgtype: str, raw: bytes, received: Nanoseconds | None = None) -> Iterator[Item]:
        """`received` is when the message arrived or was recorded. It shows how the sensor's clock drifts."""
        if topic == self.topics.events:
            yield from self._decode_events(raw, received)
        elif msgtype == CAMERA_INFO:
            self._decode_camera_info(topic, raw)
        elif topic == self.topics.exposures:
            self._exposures.decode(raw, self._ros1)
        elif msgtype == TIME_REFERENCE:
            yield decode_trigger(raw, self._ros1)
        elif msgtype in DV_TRIGGERS:
            trigger = self._dv_triggers.decode(raw, self._ros1)
            if trigger is not None:
                yield trigger
        else:
            yield self._decode_frame(msgtype, raw, received)

    def _decode_events(self, raw: bytes, received: Nanoseconds | None) -> Iterator[Item]:
        packet = self._event_decoder(raw, self._ros1)
        self._set_size(packet.size)
        if len(packet.events):
            # A camera's own frames are on the clock of its events, so their drift does no harm.
            yield self._without_drift(packet, received) if self.topics.are_two_cameras else packet.events
        yield from packet.triggers
        if packet.complete_until is not None:
            yield Progress(packet.complete_until)

    def _without_drift(self, packet: Packet, received: Nanoseconds | None) -> Events:
        events = packet.events
        if packet.host_stamp is not None:
            self._drift = self._drift or DriftCorrector(_drift_so_far(events, packet.host_stamp))
            self._drift.observe_events(int(events.t[0]), packet.host_stamp)
        elif self._event_type in EVENT_ARRAYS and received is not None:
            self._drift = self._drift or DriftCorrector()
            self._drift.observe_events(int(events.t[-1]), received)
        else:
            return events
        return self._drift.correct(events)

    def _decode_frame(self, msgtype: str, raw: bytes, received: Nanoseconds | None) -> Frame:
        intrinsics = self.intrinsics.get(self.topics.keyframes_info, Intrinsics())
        frame = decode_image(raw, msgtype, self._ros1, intrinsics, self.depth)
        frame = replace(frame, exposure=self._exposures.exposure_at(frame.t))
        if not self.topics.are_two_cameras:
            return self._dv_triggers.at_mid_exposure(frame)
        if self._drift is not None and received is not None:
            self._drift.observe_frame(frame.t, received)
        return frame

    def _decode_camera_info(self, topic: str, raw: bytes) -> None:
        size, intrinsics = decode_camera_info(raw, self._ros1)
        self.intrinsics[topic] = intrinsics
        # A size that the event messages state wins. Only our cloud states none.
        if topic == self.topics.events_info and (self._event_type == CLOUD or self.size is None):
            self._set_size(size)

    def _set_size(self, size: tuple[int, int]) -> None:
        if size != (0, 0):  # Some drivers send empty packets with no size.
            require_size(*size)
            self.size = size


def _drift_so_far(events: Events, host_stamp: Nanoseconds) -> Nanoseconds:
    """How far the sensor's clock has drifted since its driver started, by a packet's first arrival at the host."""
    earliest = int(events.t[0])
    latest = int(events.t[-1]) + _MAX_DRIVER_LATENCY
    drift = host_stamp - min(max(host_stamp, earliest), latest)
    return drift if abs(drift) <= MAX_GAP else 0  # Any more is another clock altogether.
