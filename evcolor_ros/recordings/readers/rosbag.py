"""ROS 1 and ROS 2 bags, read without ROS."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from posixpath import dirname, join

from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, Message, deserialize
from evcolor_ros.codecs.topic_names import BAG_NAMESPACE, RIGHT
from evcolor_ros.codecs.topic_selection import (
    MissingTopic,
    Topics,
    choose_events,
    choose_keyframes,
    event_topics,
    holds_events,
)
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Item, Reset
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import MICROSECOND, SECOND, Nanoseconds
from evcolor_ros.recordings.readers.bag_files.bag import Bag
from evcolor_ros.recordings.readers.base import EARLIEST, LATEST, Reader, recording_start
from evcolor_ros.recordings.readers.files import right_camera_name
from evcolor_ros.recordings.readers.sensor_size import infer_size
from evcolor_ros.recordings.readers.standard_messages import messages_between, standard_type
from evcolor_ros.recordings.settings import ReaderOptions

_SEEK_MARGIN = SECOND // 4  # Covers the jitter in the delay with which a recorder receives messages.
_MAX_CLOCK_DRIFT = SECOND  # If the stamps move further than this against the recorder's clock, one of them jumped.
_MAX_OVERLAP = SECOND  # Consecutive parts of a split recording share a few late messages.
_EXPOSURE_TYPE = "std_msgs/msg/Int32"


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    reader = BagReader(Bag(path), options)
    for file in reader.bag.cut_files:
        reader.note_damage(file.path.name, f"after {(file.end - file.start) / SECOND:.2f} s")
    return reader


class BagReader(Reader):
    """A bag is indexed by log time: when the recorder received each message. The stream goes by the stamps."""

    topics: Topics

    def __init__(self, bag: Bag, options: ReaderOptions) -> None:
        self.bag = bag
        self.format = "ROS 1 bag" if bag.is_ros1 else "ROS 2 bag"
        self.duration = bag.end - bag.start
        self._options = options
        self.topics = self._choose_topics()
        if bag.is_ros1:
            _require_one_recording(bag, self.topics.events)

        self._depth = BitDepth(options.bit_depth)
        self._depth.look_ahead(self._convert_frame_at)
        decoder = self._new_decoder()
        self.stream_topics = tuple(topic for topic, msgtype in bag.topics.items() if decoder.wants(topic, msgtype))
        remaining = {
            topic: standard_type(msgtype, bag.is_ros1)
            for topic, msgtype in bag.topics.items()
            if topic not in self.stream_topics
        }
        self.other_topics = {topic: msgtype for topic, msgtype in remaining.items() if msgtype}
        self.unplayable_topics = tuple(topic for topic, msgtype in remaining.items() if not msgtype)

        first_events = self._first_events(decoder, EARLIEST)
        if first_events is None:
            raise InputError(f"there are no events on {self.topics.events}")
        self._first_event_t, self._stamp_offset = first_events
        self._read_infos(decoder)
        self.intrinsics = decoder.intrinsics.get(self.topics.events_info, Intrinsics())
        self.size = decoder.size or self._size_from_data()

    def __iter__(self) -> Iterator[Item]:
        return self._read(self._new_decoder(), self.stream_topics, EARLIEST)

    def frames_only(self) -> Iterator[Frame | Reset]:
        topics = [topic for topic in self.stream_topics if topic != self.topics.events]
        return (item for item in self._read(self._new_decoder(), topics, EARLIEST) if isinstance(item, Frame))

    def start_time(self) -> Nanoseconds:
        first_frame = self._first_frame
        return recording_start(self._first_event_t, first_frame[0].t if first_frame else None)

    def read_from(self, t: Nanoseconds) -> Iterator[Item]:
        log_time = min(t - self._stamp_offset, self.bag.end - _SEEK_MARGIN)
        probe = self._first_events(self._new_decoder(), log_time)
        if probe is None:
            return iter(self)
        _, offset_there = probe
        if abs(offset_there - self._stamp_offset) > _MAX_CLOCK_DRIFT:
            return iter(self)

        # The largest offset of a stamp from its log time gives the earliest place at which `t` can lie.
        offsets = [self._stamp_offset, offset_there]
        if self._first_frame:
            frame, frame_log_time = self._first_frame
            if abs(frame.t - frame_log_time - self._stamp_offset) <= MAX_GAP:
                offsets.append(frame.t - frame_log_time)
        decoder = self._new_decoder()
        self._read_infos(decoder)  # A latched camera_info comes only once.
        return self._read(decoder, self.stream_topics, t - max(offsets) - _SEEK_MARGIN)

    @cached_property
    def right_camera(self) -> Reader | None:
        events = _right_topic(self.topics.events)
        if events == self.topics.events or events not in event_topics(self.bag.topics, self._holds_events):
            return None
        keyframes = self.topics.keyframes and _right_topic(self.topics.keyframes)
        if keyframes == self.topics.keyframes or keyframes not in self.bag.topics:
            keyframes = None
        return BagReader(self.bag, replace(self._options, events_topic=events, keyframes_topic=keyframes))

    def other_messages(
        self, topics: Collection[str], start: Nanoseconds = EARLIEST, end: Nanoseconds = LATEST
    ) -> Iterator[Message]:
        return messages_between(self.bag, topics, start, end, self._stamp_offset)

    def _choose_topics(self) -> Topics:
        options = self._options
        events = choose_events(self.bag.topics, options.events_topic, self._holds_events)
        if options.frames is not None:
            return Topics(events, None)
        try:
            keyframes = choose_keyframes(self.bag.topics, events, options.keyframes_topic, options.other_camera)
        except MissingTopic as missing:
            if options.keyframes_topic:
                raise
            self.why_no_frames = str(missing)
            keyframes = None
        return Topics(events, keyframes)

    def _holds_events(self, topic: str) -> bool:
        first = next(self.bag.messages([topic]), None)
        return first is not None and holds_events(first.msgtype, first.raw, self.bag.is_ros1)

    def _new_decoder(self) -> StreamDecoder:
        event_type = self.bag.topics[self.topics.events]
        decoder = StreamDecoder(self.topics, event_type, self.bag.is_ros1)
        decoder.depth = copy(self._depth)
        return decoder

    def _convert_frame_at(self, share: float, depth: BitDepth) -> None:
        log_time = self.bag.start + round(share * (self.bag.end - self.bag.start))
        topics = [self.topics.keyframes] if self.topics.keyframes else []
        for message in islice(self.bag.messages(topics, log_time), 1):
            decode_image(message.raw, message.msgtype, self.bag.is_ros1, depth=depth)

    def _read_infos(self, decoder: StreamDecoder) -> None:
        """Give the decoder the first message of each camera_info topic."""
        for topic in self.stream_topics:
            if self.bag.topics[topic] == CAMERA_INFO:
                for message in islice(self.bag.messages([topic]), 1):
                    list(decoder.decode(topic, CAMERA_INFO, message.raw))

    def _read(self, decoder: StreamDecoder, topics: Collection[str], log_time: Nanoseconds) -> Iterator[Item]:
        # rpg_dvs_ros publishes the exposure of each frame just after the frame, in microseconds.
        exposure_topic = join(dirname(self.topics.keyframes or ""), "exposure")
        has_exposures = self.bag.topics.get(exposure_topic) == _EXPOSURE_TYPE
        waiting: Frame | None = None
        wanted = [*topics, exposure_topic] if has_exposures else topics
        for topic, msgtype, received, raw in self.bag.messages(wanted, log_time):
            if has_exposures and topic == exposure_topic:
                if waiting is not None:
                    microseconds = deserialize(raw, msgtype, self.bag.is_ros1).data
                    yield replace(waiting, exposure=microseconds * MICROSECOND if microseconds > 0 else None)
                waiting = None
                continue
            for item in decoder.decode(topic, msgtype, raw, received):
                if not (has_exposures and isinstance(item, Frame)):
                    yield item
                    continue
                if waiting is not None:
                    yield waiting
                waiting = item
        if waiting is not None:
            yield waiting

    def _first_events(self, decoder: StreamDecoder, log_time: Nanoseconds) -> tuple[Nanoseconds, Nanoseconds] | None:
        """Of the first packet from `log_time` on: its first stamp, and its last stamp minus its log time."""
        for message in self.bag.messages([self.topics.events], log_time):
            for item in decoder.decode(message.topic, message.msgtype, message.raw):
                if isinstance(item, Events):
                    return int(item.t[0]), int(item.t[-1]) - message.t
        return None

    @cached_property
    def _first_frame(self) -> tuple[Frame, Nanoseconds] | None:
        """The first frame and its log time."""
        for message in self.bag.messages([self.topics.keyframes] if self.topics.keyframes else []):
            for item in self._new_decoder().decode(message.topic, message.msgtype, message.raw):
                if isinstance(item, Frame):
                    return item, message.t
        return None

    def _size_from_data(self) -> tuple[int, int]:
        """Some drivers and converters say 0x0 in every packet."""
        frame_size = None
        if self._first_frame and not self.topics.are_two_cameras:
            frame_size = self._first_frame[0].size
        return infer_size(self._read(self._new_decoder(), [self.topics.events], EARLIEST), frame_size)


def _require_one_recording(bag: Bag, events_topic: str) -> None:
    """Nothing but their times shows whether the ROS 1 bags in a folder belong together."""
    files = sorted(bag.files, key=lambda file: file.start)
    covered_until = files[0].end
    for file in files[1:]:
        gap = file.start - covered_until
        require(
            gap <= MAX_GAP,
            f"its bags are not one recording: {file.path.name} starts {gap / SECOND:.0f} s after the others end. "
            "Name one bag",
        )
        covered_until = max(covered_until, file.end)

    for earlier, later in pairwise(file for file in files if events_topic in file.topics):
        overlap = min(earlier.end, later.end) - later.start
        shorter = min(earlier.end - earlier.start, later.end - later.start)
        require(
            overlap <= min(_MAX_OVERLAP, shorter // 2),
            f"its bags are not one recording: {earlier.path.name} and {later.path.name} both hold {events_topic} "
            "for the same time. Name one bag",
        )


def _right_topic(left_topic: str) -> str:
    """In a bag from `evcolor convert`, only the right camera is named for its side."""
    right_topic = right_camera_name(left_topic)
    if right_topic != left_topic:
        return right_topic
    return left_topic.replace(f"{BAG_NAMESPACE}/", f"{BAG_NAMESPACE}/{RIGHT}/", 1)
