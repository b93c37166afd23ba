"""Streams put in stamp order, and events cut into windows."""

import heapq
import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset, Trigger, bytes_of
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.time.schedule import Ticks
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

MAX_STORAGE_LAG = 3 * SECOND
"""How far apart a file may store the events and the frames of one instant."""

_MAX_PROGRESS_STEP = 50 * MILLISECOND  # Events are released in steps no longer than this.
_END_OF_TIME = 2**63 - 1
# A burst is long enough to keep each stage's code in the CPU's caches, and short enough to keep its data there.
_BURST_BYTES = 12_000_000
_BURST_ITEMS = 200

SomeItem = TypeVar("SomeItem", bound=Item)

_log = logging.getLogger(__name__)


class StampQueue:
    """Items waiting for their time. Packets must each be in order, but may overlap."""

    def __init__(self) -> None:
        self._heap: list[tuple[Nanoseconds, int, Events | Frame | Trigger]] = []
        self._arrivals = itertools.count()  # Items with one stamp leave in the order they came.

    @property
    def earliest(self) -> Nanoseconds | None:
        return self._heap[0][0] if self._heap else None

    def put(self, item: Events | Frame | Trigger) -> None:
        if not isinstance(item, Events):
            heapq.heappush(self._heap, (item.t, next(self._arrivals), item))
        elif len(item):
            heapq.heappush(self._heap, (int(item.t[0]), next(self._arrivals), item))

    def take(self, t: Nanoseconds) -> Iterator[Events | Frame | Trigger]:
        """Remove and yield all that is stamped up to `t`. A packet that spans `t` is cut there."""
        while self._heap and self._heap[0][0] <= t:
            _, arrival, item = heapq.heappop(self._heap)
            if isinstance(item, Events) and item.t[-1] > t:
                item, rest = item.split(t)
                heapq.heappush(self._heap, (int(rest.t[0]), arrival, rest))
            yield item


def in_stamp_order(items: Iterable[Item]) -> Iterator[Item]:
    """Merge events and frames by stamp, so that `Progress(t)` also follows every frame up to `t`."""
    merger = _Merger()
    for item in items:
        if isinstance(item, Reset):
            merger.mark_events_complete()
            yield from merger.release(max_lag=0)
            yield from merger.late_triggers(within=MAX_GAP)
            yield item
            # A jump is known only after the first items beyond it, so the other triggers may be of the new clock.
            unplaced = [*merger.stray_triggers, *merger.late_triggers()]
            merger = _Merger()
            for trigger in unplaced:
                merger.put(trigger)
        else:
            merger.put(item)
            yield from merger.release(MAX_STORAGE_LAG)
    yield from merger.release(max_lag=0)
    yield from merger.late_triggers()
    if merger.stray_triggers:
        _log.warning("Dropped %d trigger(s) whose stamps fit nowhere in the recording.", len(merger.stray_triggers))


class _Merger:
    """Merges a stream that has no Reset in it."""

    def __init__(self) -> None:
        self.stray_triggers: list[Trigger] = []
        """Those that were held back for being stamped long before the stream."""
        self._events = StampQueue()
        self._frames_and_triggers = StampQueue()
        self._reached: dict[type, Nanoseconds] = {}  # The latest stamp of a Frame, and of a Progress.
        self._released_until = _END_OF_TIME
        self._has_released = False
        self._last_event_t: Nanoseconds | None = None

    def put(self, item: Events | Frame | Trigger | Progress) -> None:
        if not self._has_released and not isinstance(item, Trigger):
            first_t = int(np.min(item.t, initial=_END_OF_TIME))
            self._released_until = min(self._released_until, first_t - 1)
        if isinstance(item, Events):
            self._events.put(item)
            if len(item):
                self._last_event_t = int(item.t[-1])
        elif isinstance(item, Frame | Trigger):
            self._frames_and_triggers.put(item)
        if isinstance(item, Frame | Progress):
            self._reached[type(item)] = max(item.t, self._reached.get(type(item), item.t))

    def mark_events_complete(self) -> None:
        """No `Progress` covers the very last stamp before a reset, since more events might have shared it."""
        if self._last_event_t is not None:
            self.put(Progress(self._last_event_t))

    def release(self, max_lag: Nanoseconds) -> Iterator[Item]:
        """Yield what both the events and the frames have passed, or either of them has passed by `max_lag`."""
        if not self._reached:
            return
        until = max(self._reached.values()) - max_lag
        if Frame in self._reached and Progress in self._reached:
            until = max(until, min(self._reached.values()))
        for item in self._frames_and_triggers.take(until):
            assert not isinstance(item, Events)
            if isinstance(item, Trigger) and item.t < self._released_until - MAX_GAP:
                self.stray_triggers.append(item)
                continue
            yield from self._release_events(item.t - 1)
            yield item
        yield from self._release_events(until)

    def late_triggers(self, within: Nanoseconds = _END_OF_TIME) -> Iterator[Trigger]:
        """Remove and yield those that follow the last event and frame by at most `within`."""
        waiting = self._frames_and_triggers.take(self._released_until + within)
        return (item for item in waiting if isinstance(item, Trigger))

    def _release_events(self, until: Nanoseconds) -> Iterator[Item]:
        while self._released_until < until:
            self._has_released = True
            self._released_until = min(self._released_until + _MAX_PROGRESS_STEP, until)
            yield from self._events.take(self._released_until)
            yield Progress(self._released_until)


def in_bursts(items: Iterable[SomeItem]) -> Iterator[SomeItem]:
    """The same items, drawn many at a time. Stages that take turns item by item drive each other out of the caches."""
    burst: list[SomeItem] = []
    size = 0
    for item in items:
        burst.append(item)
        size += bytes_of(item)
        if size >= _BURST_BYTES or len(burst) == _BURST_ITEMS:
            yield from burst
            burst = []
            size = 0
    yield from burst


class Windows:
    """Cuts events into the windows that end at the multiples of 1/rate."""

    def __init__(self, rate: float) -> None:
        self._ticks = Ticks(rate)
        self._events = StampQueue()

    def feed(self, item: Events | Progress) -> Iterator[tuple[Nanoseconds, Events]]:
        """Yield the end and the events of each window that `item` completes."""
        if isinstance(item, Events):
            self._events.put(item)
            return
        if not self._ticks.started:
            earliest = self._events.earliest
            self._ticks.start(item.t if earliest is None else min(item.t, earliest))
        for end in self._ticks.due(item.t):
            yield end, self.take(end)

    def take(self, t: Nanoseconds) -> Events:
        """The waiting events up to `t`, whether or not a window ends there."""
        packets = [packet for packet in self._events.take(t) if isinstance(packet, Events)]
        return Events.join(packets).in_order()
