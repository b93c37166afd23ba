"""The hand-over of input from the executor to a node's worker thread, which may fall behind."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from evcolor_ros.core.stream import Events, Item, Reset

_LONGEST_TURN_S = 0.05
_SKIP_FRAMES_AFTER_S = 0.15
_DROP_INPUT_AFTER_S = 2.0


class Inbox:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._queue: queue.SimpleQueue[tuple[float, tuple[int, int], Item]] = queue.SimpleQueue()
        self._size: tuple[int, int] | None = None
        self.arrived = self._last_put = self._held_up = 0.0
        self._idle = threading.Event()
        self.dropped_events = 0

    @property
    def lag(self) -> float:
        """The seconds since the item in hand arrived."""
        return time.monotonic() - self.arrived

    def is_behind(self) -> bool:
        return self.lag > _SKIP_FRAMES_AFTER_S

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._last_put > 1

    def await_idle_worker(self) -> None:
        """Decoding while the worker computes would take the interpreter from it at each of its many small calls."""
        start = time.monotonic()
        self._idle.wait(_LONGEST_TURN_S)
        self._held_up = time.monotonic() - start

    def put(self, size: tuple[int, int], item: Item) -> None:
        self._last_put = time.monotonic()
        self._queue.put((self._last_put - self._held_up, size, item))

    def sensors(self) -> Iterator[tuple[tuple[int, int], Iterator[Item]]]:
        """Each size that the sensor takes, with what arrives while it lasts. Ends when the node stops."""
        next(self._items(), None)
        while self._size and not self._stop.is_set():
            yield self._size, self._items()

    def _items(self) -> Iterator[Item]:
        """A new size begins with a Reset, so nothing is lost by ending on it."""
        while not self._stop.is_set():
            if self._queue.empty():
                self._idle.set()
            with suppress(queue.Empty):
                self.arrived, size, item = self._queue.get(timeout=0.1)
                self._idle.clear()
                if size != self._size:
                    self._size = size
                    return
                if self.lag > _DROP_INPUT_AFTER_S:
                    self.dropped_events += len(item) if isinstance(item, Events) else 0
                    item = Reset()
                yield item
