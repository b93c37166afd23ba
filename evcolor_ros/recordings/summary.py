"""What a recording holds."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Events, Frame, Item, Reset, Trigger
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.recording import Recording

_log = logging.getLogger(__name__)


@dataclass
class Summary:
    format: str
    width: int
    height: int
    events: int = 0
    on_events: int = 0
    frames: int = 0
    triggers: int = 0
    start_ns: int | None = None
    """The lowest stamp."""
    end_ns: int | None = None
    """The highest stamp."""
    duration_s: float = 0.0
    """The time covered, without the jumps of the clock and without stray stamps."""
    clock_resets: int = 0
    frame_width: int | None = None
    frame_height: int | None = None
    colour: bool | None = None
    events_topic: str | None = None
    keyframes_topic: str | None = None


def summarise(recording: Recording, items: Iterable[Item]) -> Summary:
    summary = Summary(recording.reader.format, *recording.size)
    topics = recording.reader.topics
    if topics is not None:
        summary.events_topic = topics.events
        summary.keyframes_topic = topics.keyframes

    stamps = _Span()
    coverage = _Coverage()
    for item in items:
        stamps.include(item)
        coverage.feed(item)
        if isinstance(item, Events):
            summary.events += len(item)
            summary.on_events += int(np.count_nonzero(item.polarity))
        elif isinstance(item, Frame):
            summary.frames += 1
            summary.frame_width, summary.frame_height = item.size
            summary.colour = item.image.ndim == 3
        elif isinstance(item, Trigger):
            summary.triggers += 1

    spans = coverage.finish()
    summary.start_ns = stamps.first
    summary.end_ns = stamps.last
    summary.duration_s = sum(span.length for span in spans) / SECOND
    summary.clock_resets = max(len(spans) - 1, 0)
    return summary


@dataclass
class _Span:
    """The lowest and highest stamp of some events and frames."""

    first: Nanoseconds | None = None
    last: Nanoseconds | None = None

    @property
    def length(self) -> Nanoseconds:
        return 0 if self.first is None or self.last is None else self.last - self.first

    def include(self, item: Item) -> None:
        if isinstance(item, Frame) or (isinstance(item, Events) and len(item)):
            first, last = int(np.min(item.t)), int(np.max(item.t))
            self.first = first if self.first is None else min(self.first, first)
            self.last = last if self.last is None else max(self.last, last)


class _Coverage:
    """The stretches of time between the resets of the clock, as synthesis would see them."""

    def __init__(self) -> None:
        self._jumps = JumpDetector()
        self._spans = [_Span()]
        self._has_two_clocks = False

    def feed(self, item: Item) -> None:
        if self._has_two_clocks and isinstance(item, Frame):
            return
        try:
            self._note(self._jumps.feed(item))
        except InputError as error:
            # Events and frames on different clocks cannot be synthesized, but can still be counted.
            _log.warning("%s", error)
            self._jumps = JumpDetector()
            self._spans = [_Span()]
            self._has_two_clocks = True

    def finish(self) -> list[_Span]:
        self._note(self._jumps.finish())
        return [span for span in self._spans if span.first is not None]

    def _note(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Reset):
                self._spans.append(_Span())
            else:
                self._spans[-1].include(item)
