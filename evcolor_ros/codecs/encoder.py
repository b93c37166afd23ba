"""A stream of items as the messages of our camera topics, for publishing and for bags."""

from collections.abc import Iterable, Iterator
from typing import Literal

from evcolor_ros.codecs.camera_info import encode_camera_info
from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.codecs.event_packet import encode_packet
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import (
    CAMERA_INFO,
    CLOUD,
    EVENT_PACKET,
    IMAGE,
    TIME_REFERENCE,
    Message,
    build_time,
    serialize,
)
from evcolor_ros.codecs.topic_names import EVENTS, INFO, OTHER_FRAMES, OWN_FRAMES, TRIGGERS, info_beside
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Item, Progress, Reset, Trigger
from evcolor_ros.core.time.reorder import Windows
from evcolor_ros.core.time.schedule import Playhead
from evcolor_ros.core.units import SECOND, Nanoseconds

EventFormat = Literal["cloud", "event_packet"]

_WINDOW_RATE = 100
_MAX_EVENTS = 40_000  # Best-effort subscribers lose messages above half a megabyte.
_INFO_PERIOD = SECOND // 4


def picture_messages(frame: Frame, topic: str) -> Iterator[Message]:
    """An image and, first, the camera_info beside it."""
    info = encode_camera_info(frame.size, frame.t, frame.frame_id, frame.intrinsics)
    yield Message(info_beside(topic), CAMERA_INFO, frame.t, info)
    yield Message(topic, IMAGE, frame.t, encode_image(frame))


class StreamEncoder:
    """Frames go beside the events, unless `other_camera` is set or their size shows them to be another camera's."""

    def __init__(
        self,
        size: tuple[int, int],
        event_format: EventFormat = "cloud",
        intrinsics: Intrinsics = Intrinsics(),
        other_camera: bool = False,
        frame_id: str = "camera",
    ) -> None:
        self.event_type = CLOUD if event_format == "cloud" else EVENT_PACKET
        self.size, self.intrinsics, self.other_camera = size, intrinsics, other_camera
        self._frame_id, self._seq = frame_id, 0
        self._windows, self._playhead = Windows(_WINDOW_RATE), Playhead()
        self._progress: Nanoseconds | None = None
        self._sent: Nanoseconds | None = None
        self._described: Nanoseconds | None = None

    def frames_topic(self, size: tuple[int, int]) -> str:
        return OTHER_FRAMES if self.other_camera or size != self.size else OWN_FRAMES

    def encode(self, items: Iterable[Item]) -> Iterator[Message]:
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
        if isinstance(item, Events | Progress):
            self._progress = item.t if isinstance(item, Progress) else self._progress
            for end, events in self._windows.feed(item):
                yield from self._window(events, end)
        elif isinstance(item, Frame):
            topic = self.frames_topic(item.size)
            if topic == OWN_FRAMES:
                self._frame_id, self.intrinsics, self._described = item.frame_id, item.intrinsics, item.t
            yield from picture_messages(item, topic)
        elif isinstance(item, Trigger):
            source = f"{'rising' if item.rising else 'falling'} {item.channel}"
            raw = serialize(TIME_REFERENCE, item.t, self._frame_id, time_ref=build_time(item.t), source=source)
            yield Message(TRIGGERS, TIME_REFERENCE, item.t, raw)
        else:
            yield from self._flush()

    def _flush(self) -> Iterator[Message]:
        """End the current window early, because the stream ends or jumps."""
        if self._progress is not None and self._progress != self._sent:
            yield from self._window(self._windows.take(self._progress), self._progress)
        self._windows, self._progress, self._described = Windows(_WINDOW_RATE), None, None

    def _window(self, events: Events, end: Nanoseconds) -> Iterator[Message]:
        if self._described is None or end - self._described >= _INFO_PERIOD:
            self._described = end
            yield Message(INFO, CAMERA_INFO, end, encode_camera_info(self.size, end, self._frame_id, self.intrinsics))
        while len(events) > _MAX_EVENTS and (cut := max(int(events.t[_MAX_EVENTS]) - 1, int(events.t[0]))) < end:
            part, events = events.split(cut)
            yield self._message(part, cut)
        self._sent = end
        yield self._message(events, end)

    def _message(self, events: Events, end: Nanoseconds) -> Message:
        self._seq += 1
        if self.event_type == CLOUD:
            return Message(EVENTS, CLOUD, end, encode_cloud(events, end, self._frame_id))
        return Message(EVENTS, EVENT_PACKET, end, encode_packet(events, end, self._frame_id, self.size, self._seq))
