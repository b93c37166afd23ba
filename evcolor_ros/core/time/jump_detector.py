"""The stage after every source: it marks progress, and tells a jump of the clock from a stray stamp."""

import logging
from collections.abc import Iterator

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds

MAX_DISORDER = SECOND // 10
"""A stream that steps back further than this has looped or been reset."""
MAX_GAP = 10 * SECOND
"""A silence longer than this, of events and frames alike, is a jump too. No frames are made to fill it."""

_LEAP = SECOND // 4

_log = logging.getLogger(__name__)


class Timeline:
    """A jump is believed once a second piece of data bears it out. Until then the first is held back."""

    def __init__(self) -> None:
        self.strays = 0
        """How many events and frames were dropped for stamps that fitted nowhere."""
        self.duplicates = 0
        """How many events were dropped because their packet came twice in a row."""
        self._packet: Events | None = None
        self._early: Events | None = None
        self._latest: dict[bool, Nanoseconds] = {}  # For frames (True) and for events.
        self._suspect: Events | Frame | Progress | None = None
        self._left: Nanoseconds | None = None
        self._returns = 0

    def feed(self, item: Item) -> Iterator[Item]:
        if isinstance(item, Events):
            previous, self._packet = self._packet, item if len(item) else self._packet
            if len(item) > 1 and previous is not None and _same(previous, item):
                self.duplicates += len(item)
                return
            for run in _runs(item):
                yield from self._unless_premature(run)
        elif isinstance(item, Frame | Progress):
            if self._early is not None and isinstance(item, Progress):
                yield from self._settle(item.t)
            yield from self._place(item)
        else:
            if isinstance(item, Reset):
                self._latest, self._suspect, self._packet = {}, None, None
            yield item

    def finish(self) -> Iterator[Item]:
        """The stream is over, so its last events are complete."""
        yield from self._settle(2**63)
        self._dismiss()
        if self.strays:
            _log.warning("Ignored %d events or frames whose stamps fit nowhere in the recording.", self.strays)
        if False in self._latest:
            yield Progress(self._latest[False])

    def _unless_premature(self, run: Events) -> Iterator[Item]:
        """A lone event far ahead would make frames for a time that has not come. The next one tells if it has."""
        start = int(run.t[0])
        yield from self._settle(start)
        if len(run) == 1 and start > max(self._latest.values(), default=start) + _LEAP:
            self._early = run
        else:
            yield from self._place(run)

    def _settle(self, now: Nanoseconds) -> Iterator[Item]:
        early, self._early = self._early, None
        if early is not None and now >= early.t[0] - MAX_DISORDER:
            yield from self._place(early)
        elif early is not None:
            self.strays += 1

    def _place(self, item: Events | Frame | Progress) -> Iterator[Item]:
        is_frame, (start, end) = isinstance(item, Frame), _span(item)
        newest = max(self._latest.values(), default=start)
        if abs(start - newest) <= MAX_GAP and start >= self._latest.get(is_frame, start) - MAX_DISORDER:
            if isinstance(self._suspect, Frame) == is_frame:
                self._dismiss()
            yield item
            if end > self._latest.get(is_frame, end - 1):
                self._latest[is_frame] = end
                if isinstance(item, Events):
                    yield Progress(end - 1)  # The next packet may hold more events with this stamp.
        elif (suspect := self._suspect) is not None and -MAX_GAP <= start - _span(suspect)[1] <= MAX_GAP:
            self._require_one_clock(newest, start)
            yield from self.feed(Reset())
            yield from self._place(suspect)
            yield from self._place(item)
        else:
            self._dismiss()
            self._suspect = item

    def _dismiss(self) -> None:
        self.strays += len(self._suspect) if isinstance(self._suspect, Events) else isinstance(self._suspect, Frame)
        self._suspect = None

    def _require_one_clock(self, before: Nanoseconds, after: Nanoseconds) -> None:
        """Jumping back and forth between two distant times means that there are two clocks."""
        returned = self._left is not None and abs(after - self._left) <= MAX_GAP < abs(after - before)
        self._left, self._returns = before, self._returns + 1 if returned else 0
        require(
            self._returns < 3,
            f"The events and the frames are stamped {abs(after - before) / SECOND:.0f} s apart. "
            "Put both cameras on one clock.",
        )


def _same(a: Events, b: Events) -> bool:
    return a.t[0] == b.t[0] and all(np.array_equal(column, vars(b)[name]) for name, column in vars(a).items())


def _span(item: Events | Frame | Progress) -> tuple[Nanoseconds, Nanoseconds]:
    return (int(item.t[0]), int(item.t[-1])) if isinstance(item, Events) else (item.t, item.t)


def _runs(events: Events) -> Iterator[Events]:
    """Cut a packet wherever its time jumps, and put each part in order."""
    if len(events) == 0:
        return
    if events.t.max() - events.t.min() <= MAX_DISORDER:
        yield events.in_order()
        return
    cuts = [0, *np.flatnonzero(np.abs(np.diff(events.t)) > MAX_DISORDER) + 1, len(events)]
    for start, end in zip(cuts, cuts[1:], strict=False):
        yield events[start:end].in_order()
