"""A stream of items as the messages of our camera topics, for publishing and for bags."""

from collections.abc import Iterable, Iterator
from typing import Literal

from evcolor_ros.codecs.camera_info import encode_camera_info
from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.codecs.event_packet import encode_packet
from evcolor_ros.codecs.exposure import encode_exposure
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, CLOUD, EVENT_PACKET, IMAGE, TIME_REFERENCE, Message
from evcolor_ros.codecs.topic_names import (
    EVENTS,
    INFO,
    OTHER_FRAMES,
    OWN_FRAMES,
    TRIGGERS,
    exposure_beside,
    info_beside,
)
from evcolor_ros.codecs.triggers import encode_trigger
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Item, Progress, Reset, Trigger
from evcolor_ros.core.time.reorder import Windows
from evcolor_ros.core.time.schedule import Playhead
from evcolor_ros.core.units import SECOND, Nanoseconds

EventFormat = Literal["cloud", "event_packet"]

_WINDOW_RATE = 100  # Hz. Each window of events is one message, unless it is too large.
_MAX_EVENTS = 40_000  # In a message. Best-effort subscribers lose messages above half a megabyte.
_INFO_PERIOD = SECOND // 4  # With no frames, camera_info is still sent this often, for the sensor's size.


def picture_messages(frame: Frame, topic: str) -> Iterator[Message]:
    """An image and, first, the camera_info beside it."""
    info = encode_camera_info(frame.size, frame.t, frame.frame_id, frame.intrinsics)
    yield Message(info_beside(topic), CAMERA_INFO, frame.t, info)
    yield Message(topic, IMAGE, frame.t, encode_image(frame))


class StreamEncoder:
    """Frames go to OWN_FRAMES, or to OTHER_FRAMES if `other_camera` is set or their size is not the sensor's."""

    def __init__(
        self,
        size: tuple[int, int],
        event_format: EventFormat = "cloud",
        intrinsics: Intrinsics = Intrinsics(),
        other_camera: bool = False,
        frame_id: str = "camera",
    ) -> None:
        self.event_type = CLOUD if event_format == "cloud" else EVENT_PACKET
        self.size = size
        self.intrinsics = intrinsics
        self.other_camera = other_camera
        self._frame_id = frame_id
        self._frames_topic: str | None = None
        self._seq = 0
        self._playhead = Playhead()
        self._windows = Windows(_WINDOW_RATE)
        self._progress_t: Nanoseconds | None = None
        self._last_window_end: Nanoseconds | None = None
        self._last_info_t: Nanoseconds | None = None

    def frames_topic(self, size: tuple[int, int]) -> str:
        """The topic for frames of this size. From now on, a stray frame of another size goes there too."""
        self._frames_topic = self._topic_by_size(size)
        return self._frames_topic

    def encode(self, items: Iterable[Item]) -> Iterator[Message]:
        """All the messages of a finite stream."""
        for item in items:
            yield from self.feed(item)
        yield from self.feed(Reset())

    def feed(self, item: Item) -> Iterator[Message]:
        """Each message's `t` says when to play it, and runs on even when the stamps jump."""
        for message in self._messages(item):
            yield message._replace(t=self._playhead.at(message.t))
        if isinstance(item, Reset):
            self._playhead.jump()

    def _messages(self, item: Item) -> Iterator[Message]:
        if isinstance(item, Progress):
            self._progress_t = item.t
        if isinstance(item, Events | Progress):
            for end, events in self._windows.feed(item):
                yield from self._window_messages(events, end)
        elif isinstance(item, Frame):
            yield from self._frame_messages(item)
        elif isinstance(item, Trigger):
            yield Message(TRIGGERS, TIME_REFERENCE, item.t, encode_trigger(item, self._frame_id))
        else:
            yield from self._end_window_early()

    def _frame_messages(self, frame: Frame) -> Iterator[Message]:
        topic = self._frames_topic or self._topic_by_size(frame.size)
        if topic == OWN_FRAMES and frame.size != self.size:
            # It goes without camera_info, from which subscribers take the event sensor's size.
            yield Message(topic, IMAGE, frame.t, encode_image(frame))
            return
        if frame.exposure is not None:
            exposure = encode_exposure(frame.t, frame.exposure, frame.frame_id)
            yield Message(exposure_beside(topic), TIME_REFERENCE, frame.t, exposure)
        if topic == OWN_FRAMES:
            self._frames_topic = topic
            self._frame_id = frame.frame_id
            self.intrinsics = frame.intrinsics
            self._last_info_t = frame.t
        yield from picture_messages(frame, topic)

    def _topic_by_size(self, size: tuple[int, int]) -> str:
        return OTHER_FRAMES if self.other_camera or size != self.size else OWN_FRAMES

    def _end_window_early(self) -> Iterator[Message]:
        """The stream ends or jumps."""
        end = self._progress_t
        if end is not None and end != self._last_window_end:
            yield from self._window_messages(self._windows.take(end), end)
        self._windows = Windows(_WINDOW_RATE)
        self._progress_t = None
        self._last_info_t = None

    def _window_messages(self, events: Events, end: Nanoseconds) -> Iterator[Message]:
        if self._last_info_t is None or end - self._last_info_t >= _INFO_PERIOD:
            self._last_info_t = end
            yield Message(INFO, CAMERA_INFO, end, encode_camera_info(self.size, end, self._frame_id, self.intrinsics))
        while len(events) > _MAX_EVENTS:
            # A message holds all the events up to its stamp, so events with one stamp cannot be parted.
            cut = max(int(events.t[_MAX_EVENTS]) - 1, int(events.t[0]))
            if cut >= end:
                break
            part, events = events.split(cut)
            yield self._event_message(part, cut)
        self._last_window_end = end
        yield self._event_message(events, end)

    def _event_message(self, events: Events, end: Nanoseconds) -> Message:
        self._seq += 1
        if self.event_type == CLOUD:
            return Message(EVENTS, CLOUD, end, encode_cloud(events, end, self._frame_id))
        return Message(EVENTS, EVENT_PACKET, end, encode_packet(events, end, self._frame_id, self.size, self._seq))
