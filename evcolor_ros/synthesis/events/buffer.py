"""The recent events, kept in time order so that any interval can be counted again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.cpu.counting import count_into_bins

_CHUNK_EVENTS = 1 << 18
_NO_CODES = np.empty(0, np.uint32)


@dataclass
class _Chunk:
    """Preallocated arrays, of which `first:end` is in use."""

    t: NDArray[np.int64]
    codes: NDArray[np.uint32]
    """Twice the pixel's index, plus 1 for ON."""
    first: int = 0
    end: int = 0

    @property
    def times(self) -> NDArray[np.int64]:
        return self.t[self.first : self.end]

    def index_after(self, times: ArrayLike) -> NDArray[np.intp]:
        return np.asarray(self.first + self.times.searchsorted(times, "right"))


class EventBuffer:
    """Stored in chunks, as growing one array would stall a busy stream for a tenth of a second."""

    def __init__(self, usable: NDArray[np.bool_], padded_shape: tuple[int, int]) -> None:
        """`usable` (H, W) marks the pixels whose events are kept. Counts have `padded_shape`, rows by columns."""
        self._usable = usable
        self.padded_shape = padded_shape
        self._chunks: list[_Chunk] = []  # None of them is empty.

    def __len__(self) -> int:
        return sum(chunk.end - chunk.first for chunk in self._chunks)

    @property
    def newest(self) -> Nanoseconds | None:
        return int(self._chunks[-1].times[-1]) if self._chunks else None

    def add(self, events: Events) -> Nanoseconds | None:
        """Keep a copy of the events at usable pixels. Returns the time of the earliest of those, if there are any."""
        newest = self.newest
        chunk = self._chunk_with_room(len(events))
        start = chunk.end
        chunk.end, is_ordered = _append(
            *events.columns, self._usable, self.padded_shape[1], chunk.t, chunk.codes, start
        )
        if chunk.end == start:
            return None
        if start == 0:
            self._chunks.append(chunk)
        earliest = int(chunk.t[start] if is_ordered else chunk.t[start : chunk.end].min())
        if not is_ordered or (newest is not None and earliest < newest):
            self._sort_from(earliest, added=chunk.end - start)
        return earliest

    def forget(self, until: Nanoseconds) -> None:
        while self._chunks and self._chunks[0].times[-1] <= until:
            del self._chunks[0]
        if self._chunks:
            self._chunks[0].first = int(self._chunks[0].index_after(until))

    def first_after(self, t: Nanoseconds) -> Nanoseconds | None:
        for chunk in self._chunks:
            if chunk.t[chunk.end - 1] > t:
                return int(chunk.t[chunk.index_after(t)])
        return None

    def codes_between(self, start: Nanoseconds, end: Nanoseconds) -> list[NDArray[np.uint32]]:
        """Views of the events in (start, end]. A code is twice the pixel's index in `padded_shape`, plus 1 for ON."""
        return [chunk.codes[slice(*chunk.index_after([start, end]))] for chunk in self._chunks_between(start, end)]

    def number_between(self, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.intp]:
        """How many events lie in each interval (start, end]."""
        numbers = np.zeros(len(starts), np.intp)
        for chunk in self._chunks:
            numbers += chunk.index_after(ends) - chunk.index_after(starts)
        return numbers

    def on_off_counts(self, start: Nanoseconds, end: Nanoseconds) -> NDArray[np.int32]:
        """(H, W, 2), of the interval (start, end]."""
        height, width = self._usable.shape
        row_length = self.padded_shape[1]
        on_first = np.concatenate([*self.codes_between(start, end), _NO_CODES]) ^ 1
        counts = np.bincount(on_first, minlength=height * row_length * 2)
        return counts.reshape(height, row_length, 2)[:, :width].astype(np.int32)

    def count(self, edges: NDArray[np.int64], initial: Floats | None = None) -> Floats:
        """A count image for each of the N intervals (start, end] in `edges`: (N, rows, columns).

        Each holds ON minus OFF events, except that at TOTAL_BIN. The first ones count on from those in `initial`.
        """
        bins = np.empty((len(edges), *self.padded_shape), np.float32)
        start = bins[:0] if initial is None else initial
        chunks = self._chunks_between(edges[:, 0].min(), edges[:, 1].max())
        pieces = [(chunk.codes, chunk.index_after(edges)) for chunk in chunks] or [(_NO_CODES, np.zeros_like(edges))]
        for number, (codes, spans) in enumerate(pieces):
            count_into_bins(len(bins), codes, spans, start, number == 0, bins)
        return bins

    def _chunks_between(self, start: Nanoseconds, end: Nanoseconds) -> list[_Chunk]:
        return [chunk for chunk in self._chunks if chunk.t[chunk.end - 1] > start and chunk.t[chunk.first] <= end]

    def _chunk_with_room(self, events: int) -> _Chunk:
        if self._chunks and self._chunks[-1].end + events <= len(self._chunks[-1].t):
            return self._chunks[-1]
        room = max(events, _CHUNK_EVENTS)
        return _Chunk(np.empty(room, np.int64), np.empty(room, np.uint32))

    def _sort_from(self, earliest: Nanoseconds, added: int) -> None:
        """Put the events just added in their places, which may lie in earlier chunks."""
        *older, last = self._chunks
        tails = [slice(int(chunk.index_after(earliest)), chunk.end) for chunk in older]
        already_sorted = last.t[last.first : last.end - added]
        tails.append(slice(last.first + int(already_sorted.searchsorted(earliest, "right")), last.end))

        t = np.concatenate([chunk.t[tail] for chunk, tail in zip(self._chunks, tails, strict=True)])
        codes = np.concatenate([chunk.codes[tail] for chunk, tail in zip(self._chunks, tails, strict=True)])
        order = t.argsort(kind="stable")
        for chunk, tail in zip(self._chunks, tails, strict=True):
            taken, order = np.split(order, [tail.stop - tail.start])
            chunk.t[tail] = t[taken]
            chunk.codes[tail] = codes[taken]


@kernel
def _append(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    usable: NDArray[np.bool_],
    row_length: int,
    chunk_t: NDArray[np.int64],
    chunk_codes: NDArray[np.uint32],
    end: int,
) -> tuple[int, bool]:
    """Returns the chunk's new end, and whether the events were in time order."""
    height, width = usable.shape
    is_ordered = True
    for i in range(len(t)):
        is_ordered &= t[i] >= t[max(i - 1, 0)]
        if x[i] < width and y[i] < height and usable[y[i], x[i]]:
            chunk_t[end] = t[i]
            chunk_codes[end] = 2 * (y[i] * row_length + x[i]) + on[i]
            end += 1
    return end, is_ordered
