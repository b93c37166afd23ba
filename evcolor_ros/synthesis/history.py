"""The recent events, kept in time order so that any window can be counted again."""

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.windows import OFF_WEIGHTS, PLANES


class EventHistory:
    def __init__(self, usable: NDArray[np.bool_], row_length: int) -> None:
        """`usable` marks the pixels to keep events of. `row_length` is the width of the planes to count into."""
        self._usable, self._row_length = usable, row_length
        self._t = np.empty(0, np.int64)
        self._codes = np.empty(0, np.uint32)  # Twice the pixel's index, plus 1 for ON.
        self._first = self._end = 0

    def __len__(self) -> int:
        return self._end - self._first

    @property
    def times(self) -> NDArray[np.int64]:
        return self._t[self._first : self._end]

    def add(self, events: Events) -> Nanoseconds | None:
        """Keep a copy of the events at usable pixels, and return the time of the earliest, if any do."""
        self._make_room(len(events))
        start = self._end
        self._end, ordered = _append(*events.columns, self._usable, self._row_length, self._t, self._codes, start)
        if self._end == start:
            return None
        earliest = int(self._t[start] if ordered else self._t[start : self._end].min())
        if not ordered or (start > self._first and earliest < self._t[start - 1]):
            tail = slice(self._first + int(self._t[self._first : start].searchsorted(earliest, "right")), self._end)
            order = self._t[tail].argsort(kind="stable")
            self._t[tail], self._codes[tail] = self._t[tail][order], self._codes[tail][order]
        return earliest

    def forget(self, until: Nanoseconds) -> None:
        self._first += int(self.times.searchsorted(until, "right"))

    def first_after(self, t: Nanoseconds) -> Nanoseconds | None:
        index = self.times.searchsorted(t, "right")
        return int(self.times[index]) if index < len(self) else None

    def between(self, start: Nanoseconds, end: Nanoseconds) -> NDArray[np.uint32]:
        first, last = self._first + self.times.searchsorted([start, end], "right")
        return self._codes[first:last]

    def on_off_counts(self, start: Nanoseconds, end: Nanoseconds) -> NDArray[np.int32]:
        (height, width), row_length = self._usable.shape, self._row_length
        counts = np.bincount(self.between(start, end) ^ 1, minlength=height * row_length * 2)
        return counts.reshape(height, row_length, 2)[:, :width].astype(np.int32)

    def count(
        self, windows: NDArray[np.int64], planes: NDArray[np.float32], start: NDArray[np.float32] | None = None
    ) -> None:
        """Fill `planes`, of shape (PLANES, rows, columns), with the events in each window (start, end].

        The first planes count on from those in `start`.
        """
        spans = self._first + self.times.searchsorted(windows, "right")
        flat = planes.reshape(PLANES, -1)
        _count(self._codes, spans, OFF_WEIGHTS, flat[:0] if start is None else start.reshape(len(start), -1), flat)

    def _make_room(self, extra: int) -> None:
        if self._end + extra <= len(self._t):
            return
        kept, live = len(self), slice(self._first, self._end)
        t, codes = self._t, self._codes
        if 2 * (kept + extra) > len(t):
            t, codes = np.empty(3 * (kept + extra), np.int64), np.empty(3 * (kept + extra), np.uint32)
        t[:kept], codes[:kept] = self._t[live], self._codes[live]
        self._t, self._codes, self._first, self._end = t, codes, 0, kept


@numba.njit(cache=True, nogil=True)
def _append(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    usable: NDArray[np.bool_],
    row_length: int,
    all_t: NDArray[np.int64],
    codes: NDArray[np.uint32],
    end: int,
) -> tuple[int, bool]:
    ordered, (height, width) = True, usable.shape
    for i in range(len(t)):
        ordered &= t[i] >= t[max(i - 1, 0)]
        if x[i] < width and y[i] < height and usable[y[i], x[i]]:
            all_t[end] = t[i]
            codes[end] = 2 * (y[i] * row_length + x[i]) + on[i]
            end += 1
    return end, ordered


@numba.njit(cache=True, nogil=True)
def _count(
    codes: NDArray[np.uint32],
    spans: NDArray[np.int64],
    off_weights: NDArray[np.float32],
    start: NDArray[np.float32],
    planes: NDArray[np.float32],
) -> None:
    for plane in range(PLANES):
        counts, off, span = planes[plane], off_weights[plane], codes[spans[plane, 0] : spans[plane, 1]]
        # Each plane is filled just before it is counted into, while it is still in the cache.
        if plane < len(start):
            for i in range(len(counts)):
                counts[i] = start[plane, i]
        else:
            counts[:] = 0
        for i in range(len(span)):
            counts[np.uint64(span[i] >> 1)] += off + (np.float32(1) - off) * np.float32(span[i] & 1)
