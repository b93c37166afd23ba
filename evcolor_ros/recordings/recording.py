"""`open_recording`: any supported file or folder as a stream in stamp order."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, repeat
from pathlib import Path

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError, explain_missing, require
from evcolor_ros.core.stream import Events, Frame, Item, bytes_of, require_one_camera, require_size
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.core.time.reorder import in_stamp_order
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.excerpt import Excerpt
from evcolor_ros.recordings.readers import open_reader
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.settings import ReaderOptions, TimeUnit
from evcolor_ros.simulation.settings import SimConfig

_FRAMES_TO_COMPARE = 3  # The very first frame may be a stray of another size.
_MAX_LOOP_BYTES = 200_000_000  # A recording that decodes to less than this is looped from memory.


def open_recording(
    path: Path | str,
    *,
    events_topic: str | None = None,
    keyframes_topic: str | None = None,
    time_unit: TimeUnit | None = None,
    start_offset: float = 0.0,
    playback_duration: float | None = None,
    frames: Path | str | None = None,
    frame_times: Path | str | None = None,
    bit_depth: int | None = None,
    other_camera: bool = False,
    simulation: SimConfig = SimConfig(),
) -> "Recording":
    """Open a recording, footage to simulate events for, or "sim" for the built-in drive.

    `ReaderConfig` describes the keywords. With `other_camera`, the frames are preferably a separate camera's.
    """
    options = ReaderOptions(
        events_topic=events_topic,
        keyframes_topic=keyframes_topic,
        time_unit=time_unit,
        start_offset=start_offset,
        playback_duration=playback_duration,
        frames=Path(frames).expanduser() if frames else None,
        frame_times=Path(frame_times).expanduser() if frame_times else None,
        bit_depth=bit_depth,
        other_camera=other_camera,
    )
    name = str(path)
    with _errors_naming(name):
        reader = open_reader(Path(path).expanduser(), options, simulation)
        require_size(*reader.size)
        excerpt = None
        if start_offset or playback_duration:
            duration = round(playback_duration * SECOND) if playback_duration else None
            excerpt = Excerpt(reader.start_time(), round(start_offset * SECOND), duration)
    return Recording(name, reader, excerpt)


class Recording:
    """Iterate for `Events`, `Frame`, `Trigger`, `Progress` and `Reset`. Each iteration starts from the beginning.

    Several iterations may be under way at once, on one thread.
    """

    def __init__(self, name: str, reader: Reader, excerpt: Excerpt | None = None) -> None:
        self.name = name
        self.reader = reader
        self.size = reader.size
        self.width, self.height = reader.size
        self._excerpt = excerpt

    @property
    def duration(self) -> Nanoseconds | None:
        """About how long it plays, if that is known without reading it."""
        if self._excerpt is None:
            return self.reader.duration
        if self.reader.duration is None:
            return self._excerpt.duration
        remaining = max(self.reader.duration - self._excerpt.offset, 0)
        return min(remaining, self._excerpt.duration or remaining)

    def __iter__(self) -> Iterator[Item]:
        with _errors_naming(self.name):
            if self._excerpt is None:
                yield from _in_order(_require_events(self.reader))
            else:
                items = self.reader.read_from(self._excerpt.start) if self._excerpt.offset else self.reader
                yield from self._excerpt.select(_in_order(items))

    def as_stored(self) -> Iterator[Item]:
        """The items in file order, with no stray stamp dropped. An excerpt is in stamp order."""
        if self._excerpt is not None:
            yield from self
            return
        with _errors_naming(self.name):
            yield from _require_events(self.reader)

    def loop(self) -> Iterator[Iterable[Item]]:
        """Endless passes, each to be used up before the next. A short recording is decoded only once."""
        kept: list[Item] = []

        def first_pass() -> Iterator[Item]:
            total_bytes = 0
            for item in self:
                total_bytes += bytes_of(item)
                if total_bytes <= _MAX_LOOP_BYTES:
                    kept.append(item)
                else:
                    kept.clear()
                yield item

        yield first_pass()
        yield from repeat(kept or self)

    def part(self, span: tuple[float, float], with_events: bool = True) -> Iterator[Item]:
        """The items in a `span` of the recording: (0, 0.5) is the first half of its frames, with their events."""
        with _errors_naming(self.name):
            first_frame = 0
            end_frame = math.inf
            if span != (0, 1):
                total = sum(isinstance(item, Frame) for item in self._frames_only())
                first_frame = round(span[0] * total)
                end_frame = round(span[1] * total) if total else math.inf

            frames_seen = 0
            for item in self if with_events else self._frames_only():
                has_begun = frames_seen >= first_frame
                frames_seen += isinstance(item, Frame)
                if frames_seen > end_frame:
                    return
                if has_begun:
                    yield item

    def first_frame(self, registered: bool) -> Frame:
        """The first frame, passing over a stray of another size.

        Fails if there is none, or if its size is not the event sensor's and the cameras are not `registered`.
        """
        with _errors_naming(self.name):
            if self.reader.why_no_frames is not None:
                raise InputError(self.reader.why_no_frames)
            frames = (item for item in self.reader.frames_only() if isinstance(item, Frame))
            first_frames = list(islice(frames, _FRAMES_TO_COMPARE))
            require(first_frames, "there are no frames in it")
            sizes = [frame.size for frame in first_frames]
            frame = max(first_frames, key=lambda frame: sizes.count(frame.size))
            if not registered:
                require_one_camera(frame.size, self.size)
            return frame

    def right_camera(self) -> "Recording | None":
        """The second camera of a stereo recording, over the same stretch of time."""
        with _errors_naming(self.name):
            reader = self.reader.right_camera
        return None if reader is None else Recording(self.name, reader, self._excerpt)

    def other_topics(self, stereo: bool = False) -> dict[str, str]:
        """The topics of `other_messages`, with their ROS 2 types. `stereo` leaves out the right camera's."""
        right = self._right_camera_topics(stereo)
        return {topic: msgtype for topic, msgtype in self.reader.other_topics.items() if topic not in right}

    def unplayable_topics(self, stereo: bool = False) -> tuple[str, ...]:
        """The topics that are left out, because ROS 2 has no standard type for them."""
        right = self._right_camera_topics(stereo)
        return tuple(topic for topic in self.reader.unplayable_topics if topic not in right)

    def other_messages(self, stereo: bool = False) -> Iterator[Message]:
        """IMU, lidar, TF and the like, as ROS 2 bytes. Their `t` is on the events' clock, and never falls."""
        topics = self.other_topics(stereo)
        if not topics:
            return
        with _errors_naming(self.name):
            if self._excerpt is None:
                yield from self.reader.other_messages(topics)
            else:
                yield from self.reader.other_messages(topics, self._excerpt.start, self._excerpt.end)

    def _right_camera_topics(self, stereo: bool) -> tuple[str, ...]:
        right = self.right_camera() if stereo else None
        return () if right is None else right.reader.stream_topics

    def _frames_only(self) -> Iterator[Item]:
        if self._excerpt is None:
            return self.reader.frames_only()
        return (item for item in self if not isinstance(item, Events))


def _in_order(items: Iterable[Item]) -> Iterator[Item]:
    return in_stamp_order(_with_progress_and_resets(items))


def _with_progress_and_resets(items: Iterable[Item]) -> Iterator[Item]:
    jumps = JumpDetector()
    for item in items:
        yield from jumps.feed(item)
    yield from jumps.finish()


def _require_events(items: Iterable[Item]) -> Iterator[Item]:
    has_events = False
    for item in items:
        has_events |= isinstance(item, Events) and len(item) > 0
        yield item
    require(has_events, "there are no events in it")


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in a reader into one line that names the recording."""
    try:
        yield
    except InputError as error:
        cause = str(error).removeprefix(name).removeprefix(":").strip().rstrip(".")
        raise InputError(f"{name}: {cause}.") from error
    except ModuleNotFoundError as error:
        raise InputError(f"{name}: {explain_missing(error)}") from error
    except Exception as error:  # On a damaged file, the format libraries raise errors of every kind.
        raise InputError(f"{name} cannot be read: {str(error).rstrip('.') or type(error).__name__}.") from error
