"""The recent events, kept in time order so that any window can be counted again."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.events.representation import OFF_WEIGHTS, PLANES
from evcolor_ros.synthesis.threads import Team, share_out, team

_BLOCK = 1 << 18
_NO_CODES = np.empty(0, np.uint32)


@dataclass
class _Block:
    t: NDArray[np.int64]
    codes: NDArray[np.uint32]
    """Twice the pixel's index, plus 1 for ON."""
    first: int = 0
    end: int = 0

    @property
    def times(self) -> NDArray[np.int64]:
        return self.t[self.first : self.end]

    def after(self, times: ArrayLike) -> NDArray[np.intp]:
        return np.asarray(self.first + self.times.searchsorted(times, "right"))


class EventHistory:
    """In blocks, as growing one array would stall a busy stream for a tenth of a second."""

    def __init__(self, usable: NDArray[np.bool_], row_length: int) -> None:
        """`usable` marks the pixels to keep events of. `row_length` is the width of the planes to count into."""
        self._usable, self._row_length = usable, row_length
        self._blocks: list[_Block] = []  # None is empty.

    def __len__(self) -> int:
        return sum(block.end - block.first for block in self._blocks)

    @property
    def newest(self) -> Nanoseconds | None:
        return int(self._blocks[-1].times[-1]) if self._blocks else None

    def add(self, events: Events) -> Nanoseconds | None:
        """Keep a copy of the events at usable pixels, and return the time of the earliest, if any do."""
        newest, room = self.newest, max(len(events), _BLOCK)
        fits = self._blocks and self._blocks[-1].end + len(events) <= len(self._blocks[-1].t)
        block = self._blocks[-1] if fits else _Block(np.empty(room, np.int64), np.empty(room, np.uint32))
        start = block.end
        block.end, ordered = _append(*events.columns, self._usable, self._row_length, block.t, block.codes, start)
        if block.end == start:
            return None
        if not fits:
            self._blocks.append(block)
        earliest = int(block.t[start] if ordered else block.t[start : block.end].min())
        if not ordered or (newest is not None and earliest < newest):
            self._sort_from(earliest, added=block.end - start)
        return earliest

    def forget(self, until: Nanoseconds) -> None:
        while self._blocks and self._blocks[0].times[-1] <= until:
            del self._blocks[0]
        if self._blocks:
            self._blocks[0].first = int(self._blocks[0].after(until))

    def first_after(self, t: Nanoseconds) -> Nanoseconds | None:
        return next((int(block.t[block.after(t)]) for block in self._blocks if block.t[block.end - 1] > t), None)

    def on_off_counts(self, start: Nanoseconds, end: Nanoseconds) -> NDArray[np.int32]:
        (height, width), row_length = self._usable.shape, self._row_length
        parts = [block.codes[slice(*block.after([start, end]))] for block in self._blocks]
        counts = np.bincount(np.concatenate([*parts, _NO_CODES]) ^ 1, minlength=height * row_length * 2)
        return counts.reshape(height, row_length, 2)[:, :width].astype(np.int32)

    def count(
        self, windows: NDArray[np.int64], planes: NDArray[np.float32], start: NDArray[np.float32] | None = None
    ) -> None:
        """Fill `planes`, of shape (PLANES, rows, columns), with the events in each window (start, end].

        The first planes count on from those in `start`.
        """
        flat, earliest, latest = planes.reshape(PLANES, -1), windows[:, 0].min(), windows[:, 1].max()
        blocks = [b for b in self._blocks if b.t[b.end - 1] > earliest and b.t[b.first] <= latest]
        parts = [(block.codes, block.after(windows)) for block in blocks] or [(_NO_CODES, np.zeros_like(windows))]
        past = flat[:0] if start is None else start.reshape(len(start), -1)
        for index, (codes, spans) in enumerate(parts):
            _count(team(), codes, spans, past, flat, index == 0)

    def _sort_from(self, earliest: Nanoseconds, added: int) -> None:
        """Put the events just added in their places, which may lie in earlier blocks."""
        *older, last = self._blocks
        tails = [(block, slice(int(block.after(earliest)), block.end)) for block in older]
        settled = last.t[last.first : last.end - added]
        tails.append((last, slice(last.first + int(settled.searchsorted(earliest, "right")), last.end)))
        t = np.concatenate([block.t[tail] for block, tail in tails])
        codes = np.concatenate([block.codes[tail] for block, tail in tails])
        places = np.split(
            t.argsort(kind="stable"), np.cumsum([tail.stop - tail.start for _, tail in tails[:-1]], dtype=int)
        )
        for (block, tail), chosen in zip(tails, places, strict=True):
            block.t[tail], block.codes[tail] = t[chosen], codes[chosen]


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
def _count(threads: Team, *arguments: Any) -> None:
    share_out(threads, _count_plane, PLANES, arguments)


@numba.njit(cache=True, nogil=True)
def _count_plane(
    plane: int, codes: NDArray[np.uint32], spans: NDArray[np.int64], start: Floats, planes: Floats, fill: bool
) -> None:
    counts, off, span = planes[plane], OFF_WEIGHTS[plane], codes[spans[plane, 0] : spans[plane, 1]]
    # Each plane is filled just before it is counted into, while it is still in the cache.
    if fill and plane < len(start):
        for i in range(len(counts)):
            counts[i] = start[plane, i]
    elif fill:
        counts[:] = 0
    for i in range(len(span)):
        counts[np.uint64(span[i] >> 1)] += off + (np.float32(1) - off) * np.float32(span[i] & 1)
