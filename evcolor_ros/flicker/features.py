"""What each pixel did in one cycle: how many events each step set off, and how soon."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.flicker.cycles import Cycle

KNOTS = 8
"""Signed counts are spread over this many instants of each step, evenly in the logarithm of time."""
FIRST, LAST, FIRST_WAIT, LAST_WAIT = range(KNOTS, KNOTS + 4)
PER_STEP = KNOTS + 4

_LEAD = 0.4 * MILLISECOND
"""A step's events are counted from this long before it, as its start is never known exactly."""
_SOFTENING = 0.4 * MILLISECOND
_FULL_LOAD = 0.87


class Features(NamedTuple):
    values: NDArray[np.float32]
    """With shape (height, width, steps, PER_STEP), and the steps in the pattern's order."""
    busy: NDArray[np.float64]
    """For each step, the share of its length for which the readout never paused."""


def features_of(cycle: Cycle, size: tuple[int, int], readout_rate: float) -> Features:
    steps = len(cycle.starts) - 1
    values, busy = np.zeros((size[1], size[0], steps, PER_STEP), np.float32), np.zeros(steps)
    starts = cycle.starts - round(_LEAD)
    marks = cycle.events.t.searchsorted(starts)
    _fill(*cycle.events.columns, marks, starts, cycle.first_step, SECOND / readout_rate / _FULL_LOAD, values, busy)
    return Features(values, busy)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    marks: NDArray[np.intp],
    starts: NDArray[np.int64],
    first_step: int,
    event_time: float,
    values: NDArray[np.float32],
    busy: NDArray[np.float64],
) -> None:
    height, width, steps, _ = values.shape
    row_read, flat = np.full(height, -1e18), values.reshape(-1)
    busy_since = busy_until = -1e18
    for index in range(steps):
        step, begin = (first_step + index) % steps, float(starts[index] - starts[0])
        length = starts[index + 1] - starts[index]
        scale = 1 / np.log1p(length / _SOFTENING)
        stamp, row, place, wait, knot, share = -1, -1, 0.0, 0.0, 0, 0.0
        for i in range(marks[index], marks[index + 1]):
            if x[i] >= width or y[i] >= height:
                continue
            if t[i] != stamp or y[i] != row:
                now = float(t[i] - starts[0])
                if now > busy_until + 1000:  # Stamps are whole microseconds.
                    busy_since = busy_until = now
                busy[step] = max(busy[step], (now - max(busy_since, begin)) / length)
                if y[i] != row or now > row_read[y[i]] + 50_000:
                    # While the readout is behind, an event arose at some time since its row was last read.
                    wait = now - max(row_read[y[i]], busy_since, begin)
                stamp, row, row_read[y[i]] = t[i], y[i], now
                place = np.log(np.float32(1 + max(now - wait / 2 - begin, 0) / _SOFTENING)) * scale
                knot = min(int(place * (KNOTS - 1)), KNOTS - 2)
                share = place * (KNOTS - 1) - knot
            busy_until += event_time
            at, sign = np.uint64(((y[i] * width + x[i]) * steps + step) * PER_STEP), np.float32(2 * on[i] - 1)
            flat[at + np.uint64(knot)] += sign - sign * share
            flat[at + np.uint64(knot + 1)] += sign * share
            is_first = np.float32(flat[at + np.uint64(FIRST)] == 0)
            for early, late, value in ((FIRST, LAST, 1.2 - place), (FIRST_WAIT, LAST_WAIT, wait / length)):
                flat[at + np.uint64(early)] += is_first * value
                flat[at + np.uint64(late)] = value
