"""`open_recording`: any supported file or folder as a stream in stamp order."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError, explain_missing, require
from evcolor_ros.core.stream import Events, Frame, Item, bytes_of, require_one_camera, require_size
from evcolor_ros.core.time.jump_detector import Timeline
from evcolor_ros.core.time.reorder import in_stamp_order
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.formats import open_reader
from evcolor_ros.recordings.settings import ReaderConfig, TimeUnit
from evcolor_ros.simulation.settings import SimConfig

_REPLAY_BYTES = 200_000_000


def open_recording(
    path: Path | str,
    *,
    events_topic: str | None = None,
    keyframes_topic: str | None = None,
    time_unit: TimeUnit | None = None,
    other_camera: bool = False,
    simulation: SimConfig = SimConfig(),
) -> "Recording":
    """Open a recording, footage to simulate events for, or "sim" for the built-in drive.

    With `other_camera`, a bag's frames are preferably taken from outside the event camera's namespace.
    """
    name = str(path)
    with _blaming(name):
        reading = ReaderConfig(events_topic, keyframes_topic, time_unit)
        reader = open_reader(Path(path).expanduser(), reading, other_camera, simulation)
        require_size(*reader.size)
    return Recording(name, reader)


class Recording:
    """Iterate for `Events`, `Frame`, `Trigger`, `Progress` and `Reset`. Each iteration starts from the beginning."""

    def __init__(self, name: str, reader: Reader) -> None:
        self.name, self.reader = name, reader
        self.width, self.height = self.size = reader.size

    def __iter__(self) -> Iterator[Item]:
        with _blaming(self.name):
            yield from in_stamp_order(self._marked())

    def again_and_again(self) -> Iterator[Iterable[Item]]:
        """Endless passes, each to be used up before the next. A short recording is decoded only once."""
        kept: list[Item] = []
        room = _REPLAY_BYTES

        def first_pass() -> Iterator[Item]:
            nonlocal room
            for item in self:
                room -= bytes_of(item)
                kept.append(item)
                if room < 0:
                    kept.clear()
                yield item

        yield first_pass()
        yield from repeat(kept or self)

    def part(self, span: tuple[float, float], with_events: bool = True) -> Iterator[Item]:
        """The items between two shares of the recording's length, by its frames."""
        with _blaming(self.name):
            total = 0 if span == (0, 1) else sum(isinstance(item, Frame) for item in self.reader.frames_only())
            first, end, seen = round(span[0] * total), round(span[1] * total) if total else math.inf, 0
            for item in self if with_events else self.reader.frames_only():
                seen += isinstance(item, Frame)
                if seen > end:
                    return
                if seen >= first + isinstance(item, Frame):
                    yield item

    def as_stored(self) -> Iterator[Item]:
        """The items in file order, with no stray stamp dropped."""
        with _blaming(self.name):
            yield from self._checked()

    def other_messages(self) -> Iterator[Message]:
        with _blaming(self.name):
            yield from self.reader.other_messages()

    def first_frame(self, registered: bool) -> Frame:
        """Fail early if this recording has no frames, or has another camera's and is not `registered`."""
        with _blaming(self.name):
            require(self.reader.why_no_frames is None, f"{self.reader.why_no_frames}")
            frame = next((item for item in self.reader.frames_only() if isinstance(item, Frame)), None)
            if frame is None:
                raise InputError("there are no frames in it")
            if not registered:
                require_one_camera(frame.size, self.size)
            return frame

    def _marked(self) -> Iterator[Item]:
        timeline = Timeline()
        for item in self._checked():
            yield from timeline.feed(item)
        yield from timeline.finish()

    def _checked(self) -> Iterator[Item]:
        has_events = False
        for item in self.reader:
            has_events |= isinstance(item, Events) and len(item) > 0
            yield item
        require(has_events, "there are no events in it")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix(name).strip().rstrip('.')}.") from error
    except ModuleNotFoundError as error:
        raise InputError(f"{name}: {explain_missing(error)}") from error
    except Exception as error:  # On a damaged file, the format libraries raise errors of every kind.
        raise InputError(f"{name} cannot be read: {str(error).rstrip('.') or type(error).__name__}.") from error
