"""Streams put in stamp order, and events cut into windows."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset, Trigger, bytes_of
from evcolor_ros.core.time.schedule import Ticks
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

PATIENCE = 3 * SECOND
"""How far apart a file may store the events and the frames of one instant."""

_SLICE = 50 * MILLISECOND
_NEVER = 2**63 - 1
_BURST_BYTES, _BURST_ITEMS = 12_000_000, 200

Some = TypeVar("Some", bound=Item)


class Backlog:
    """Items waiting for their time. Packets must each be in order, but may overlap."""

    def __init__(self) -> None:
        self._heap: list[tuple[Nanoseconds, int, Events | Frame | Trigger]] = []
        self._arrivals = itertools.count()

    @property
    def earliest(self) -> Nanoseconds | None:
        return self._heap[0][0] if self._heap else None

    def put(self, item: Events | Frame | Trigger) -> None:
        if not isinstance(item, Events):
            heapq.heappush(self._heap, (item.t, next(self._arrivals), item))
        elif len(item):
            heapq.heappush(self._heap, (int(item.t[0]), next(self._arrivals), item))

    def take(self, t: Nanoseconds) -> Iterator[Events | Frame | Trigger]:
        """Remove and yield all that is stamped up to `t`."""
        while self._heap and self._heap[0][0] <= t:
            _, arrival, item = heapq.heappop(self._heap)
            if isinstance(item, Events) and item.t[-1] > t:
                item, rest = item.split(t)
                heapq.heappush(self._heap, (int(rest.t[0]), arrival, rest))
            yield item


def in_stamp_order(items: Iterable[Item]) -> Iterator[Item]:
    """Merge events and frames by stamp, so that `Progress(t)` also follows every frame up to `t`."""
    merge = _Merge()
    for item in items:
        if isinstance(item, Reset):
            yield from merge.release(patience=0)
            yield item
            merge = _Merge()
        else:
            merge.put(item)
            yield from merge.release(PATIENCE)
    yield from merge.release(patience=0)
    yield from merge.leftovers()


class _Merge:
    def __init__(self) -> None:
        self._events, self._marks = Backlog(), Backlog()
        self._reached: dict[type, Nanoseconds] = {}
        self._released = _NEVER
        self._begun = False

    def put(self, item: Events | Frame | Trigger | Progress) -> None:
        if not self._begun:
            self._released = min(self._released, int(np.min(item.t, initial=_NEVER)) - 1)
        if not isinstance(item, Progress):
            (self._events if isinstance(item, Events) else self._marks).put(item)
        if isinstance(item, Frame | Progress):
            self._reached[type(item)] = max(item.t, self._reached.get(type(item), item.t))

    def release(self, patience: Nanoseconds) -> Iterator[Item]:
        if not self._reached:
            return
        until = max(self._reached.values()) - patience
        if len(self._reached) == 2:
            until = max(until, min(self._reached.values()))
        for mark in self._marks.take(until):
            assert not isinstance(mark, Events)
            yield from self._advance(mark.t - 1)
            yield mark
        yield from self._advance(until)

    def leftovers(self) -> Iterator[Item]:
        yield from self._marks.take(_NEVER)

    def _advance(self, until: Nanoseconds) -> Iterator[Item]:
        while self._released < until:
            self._begun, self._released = True, min(self._released + _SLICE, until)
            yield from self._events.take(self._released)
            yield Progress(self._released)


def in_bursts(items: Iterable[Some]) -> Iterator[Some]:
    """The same items, drawn many at a time. Stages that take turns item by item drive each other out of the caches."""
    burst: list[Some] = []
    size = 0
    for item in items:
        burst.append(item)
        size += bytes_of(item)
        if size >= _BURST_BYTES or len(burst) == _BURST_ITEMS:
            yield from burst
            burst, size = [], 0
    yield from burst


class Windows:
    """Cuts events into the windows that end at the multiples of 1/rate."""

    def __init__(self, rate: float) -> None:
        self._ticks, self._events = Ticks(rate), Backlog()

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
        return Events.join([packet for packet in self._events.take(t) if isinstance(packet, Events)]).in_order()
