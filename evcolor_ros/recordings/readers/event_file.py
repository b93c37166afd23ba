"""Formats that store their events alone, and the merging of frames from elsewhere into them."""

import logging
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Item, Reset, Trigger, format_time
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import MICROSECOND, SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import EARLIEST, LATEST, Reader, recording_start
from evcolor_ros.recordings.readers.files import files_in, without_right_cameras
from evcolor_ros.recordings.readers.frame_list import FrameList, frames_in, given_frames
from evcolor_ros.recordings.readers.sensor_size import Size, infer_size
from evcolor_ros.recordings.readers.timestamps import (
    MAX_PAUSE,
    CounterUnwrapper,
    Stamps,
    find_resets,
    frame_time_unit,
    to_nanoseconds,
)
from evcolor_ros.recordings.settings import ReaderOptions

_log = logging.getLogger(__name__)


class EventFileReader(Reader):
    """A format needs `format` and `events`, and calls this constructor once `events` works."""

    def __init__(
        self,
        options: ReaderOptions,
        frames: FrameList | None,
        size: Size | None,
        time_unit: Nanoseconds = MICROSECOND,
        last_event_t: Nanoseconds | None = None,
    ) -> None:
        """`size` is the sensor's if the file states it. `time_unit` is that of its events, which frames often share."""
        self._bit_depth = options.bit_depth
        first_packet = next((item for item in self.events() if isinstance(item, Events) and len(item)), None)
        if first_packet is None:
            raise InputError("there are no events in it")
        self._first_event_t = int(first_packet.t[0])
        if last_event_t is not None and last_event_t - self._first_event_t >= 0:
            self.duration = last_event_t - self._first_event_t

        self._frames = frames
        self._frame_times: Stamps = np.empty(0, np.int64)
        self._exposures: list[Nanoseconds] = []
        if frames is None:
            self.why_no_frames = self.why_no_frames or "there are no frames in it or beside it. Name some with --frames"
        else:
            try:
                self._set_frame_times(frames, time_unit)
            except InputError as error:
                if options.frames is not None:
                    raise
                self.why_no_frames = str(error)  # The events are still of use.
                _log.warning("No frames are read: %s.", error)

        if size is None:
            frame_size = None
            if frames is not None and not frames.is_separate_camera and self.why_no_frames is None:
                frame_size = frames.size()
            size = infer_size(self.events(), frame_size)
        self.size = size

    @abstractmethod
    def events(self) -> Iterator[Events | Trigger]:
        """From the beginning, in file order, with the times of the file's own counter."""

    def events_from(self, t: Nanoseconds) -> Iterator[Events | Trigger]:
        """The events from the stamp `t` on, and any number of earlier ones. A format with an index overrides this."""
        return self.events()

    def __iter__(self) -> Iterator[Item]:
        return self._merge(self.events(), EARLIEST)

    def read_from(self, t: Nanoseconds) -> Iterator[Item]:
        return self._merge(self.events_from(t), t)

    def start_time(self) -> Nanoseconds:
        return recording_start(self._first_event_t, int(self._frame_times[0]) if len(self._frame_times) else None)

    def frames_only(self) -> Iterator[Frame | Reset]:
        for number, indices in enumerate(self._frame_runs(EARLIEST)):
            if number:
                yield Reset()
            yield from self._read_frames(indices)

    def _set_frame_times(self, frames: FrameList, event_unit: Nanoseconds) -> None:
        unit = frames.unit or frame_time_unit(frames.times, event_unit, self._first_event_t)
        times = CounterUnwrapper(self._first_event_t).unwrap(to_nanoseconds(frames.times, unit))
        if frames.has_own_clock and not 0 <= self._first_event_t < SECOND:
            _log.warning("The video is taken to start with the first event. If it does not, give --frame-times.")
            times = times + self._first_event_t

        events_end = self._first_event_t + (MAX_PAUSE if self.duration is None else self.duration)
        if times.max() < self._first_event_t - MAX_GAP or times.min() > events_end + MAX_GAP:
            raise InputError(
                f"the frames start at {format_time(int(times[0]))} s but the events at "
                f"{format_time(self._first_event_t)} s. Give the frames' times on the events' clock with --frame-times"
            )

        self._frame_times = times
        if frames.exposures is not None:
            self._exposures = to_nanoseconds(frames.exposures, frames.exposure_unit or unit).tolist()

    def _frame_runs(self, start: Nanoseconds) -> list[list[int]]:
        """The frames' indices in order of time, cut wherever the clock is reset.

        Those before `start` are left out, but only if the clock runs unbroken.
        """
        times = self._frame_times
        runs = np.split(np.arange(len(times)), find_resets(times, before=times[:0]))
        runs = [run[np.argsort(times[run], kind="stable")] for run in runs]
        if len(runs) == 1 and np.all(np.diff(times) <= MAX_PAUSE):
            runs = [runs[0][times[runs[0]] >= start]]
        return [run.tolist() for run in runs]

    def _read_frames(self, indices: list[int]) -> Iterator[Frame]:
        if self._frames is None or not indices:
            return
        intrinsics = self._frames.intrinsics or self.intrinsics
        depth = BitDepth(self._bit_depth)
        depth.look_ahead(self._convert_frame_at)
        for index, image in zip(indices, self._frames.images(indices, depth), strict=True):
            exposure = self._exposures[index] if self._exposures and self._exposures[index] > 0 else None
            yield Frame(int(self._frame_times[index]), image, intrinsics=intrinsics, exposure=exposure)

    def _convert_frame_at(self, share: float, depth: BitDepth) -> None:
        assert self._frames is not None
        next(self._frames.images([int(share * len(self._frame_times))], depth))

    def _merge(self, events: Iterable[Events | Trigger], start: Nanoseconds) -> Iterator[Item]:
        """Put each frame where its time comes among the events. After a reset, the next run of frames begins."""
        runs = [self._read_frames(indices) for indices in self._frame_runs(start)]
        frames = runs.pop(0)
        frame = next(frames, None)
        for item in _with_wraps_and_resets(events):
            if isinstance(item, Reset) and runs:
                if frame is not None:
                    yield frame
                    yield from frames
                frames = runs.pop(0)
                frame = next(frames, None)
            while isinstance(item, Events) and frame is not None and len(item) and frame.t < item.t[-1]:
                before, item = item.split(frame.t)
                if len(before):
                    yield before
                yield frame
                frame = next(frames, None)
            yield item

        if frame is not None:
            yield frame
            yield from frames
        for frames in runs:
            yield from frames


def frames_for(path: Path, options: ReaderOptions) -> FrameList | None:
    """The frames that the user names, or else those that lie beside an event file and can only be its own."""
    if options.frames is not None:
        return given_frames(options.frames, options.frame_times)
    if path.name.lower().startswith("events."):
        return frames_in(path.parent)
    if without_right_cameras(files_in(path.parent, path.suffix.lower())) == [path]:
        with suppress(InputError):  # Pictures and lists that do not fit together are there by chance.
            return frames_in(path.parent)
    return None


def with_given_frames(reader: Reader, options: ReaderOptions) -> Reader:
    """An `EventFileReader` has the user's frames already. In any other format, they replace the file's own."""
    if options.frames is None or isinstance(reader, EventFileReader):
        return reader
    return _ReplacedFrames(reader, given_frames(options.frames, options.frame_times), options)


class _ReplacedFrames(EventFileReader):
    def __init__(self, reader: Reader, frames: FrameList, options: ReaderOptions) -> None:
        self._reader = reader
        self.format = reader.format
        self.intrinsics = reader.intrinsics
        self.other_topics = reader.other_topics
        self.unplayable_topics = reader.unplayable_topics
        self.damage = reader.damage
        super().__init__(options, frames, reader.size)
        self.duration = reader.duration

    def events(self) -> Iterator[Events | Trigger]:
        return (item for item in self._reader if isinstance(item, Events | Trigger))

    def events_from(self, t: Nanoseconds) -> Iterator[Events | Trigger]:
        return (item for item in self._reader.read_from(t) if isinstance(item, Events | Trigger))

    def other_messages(
        self, topics: Collection[str], start: Nanoseconds = EARLIEST, end: Nanoseconds = LATEST
    ) -> Iterator[Message]:
        return self._reader.other_messages(topics, start, end)


def _with_wraps_and_resets(items: Iterable[Events | Trigger]) -> Iterator[Events | Trigger | Reset]:
    """Carry the times on where the counter wraps around, and put a `Reset` where it is reset."""
    counter = CounterUnwrapper()
    last_stamps: Stamps = np.empty(0, np.int64)
    for item in items:
        if isinstance(item, Trigger):
            (t,) = counter.unwrap(np.array([item.t])).tolist()
            yield Trigger(t, item.rising, item.channel)
            continue
        if not len(item):
            continue
        in_order = not np.any(item.t[1:] < item.t[:-1])
        stamps = counter.unwrap(item.t, in_order)
        if stamps is not item.t:
            item = Events(stamps, item.x, item.y, item.polarity)
        start = 0
        # Among stamps in order, only the first can follow a reset.
        for index in find_resets(stamps[:2] if in_order else stamps, before=last_stamps):
            if index > start:
                yield item[start:index]
                start = index
            yield Reset()
        yield item[start:] if start else item
        last_stamps = np.concatenate([last_stamps, stamps[-2:]])[-2:]
