"""What each pixel did in one cycle: how many events each step set off, and how soon."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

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
    steps, starts = len(cycle.starts) - 1, cycle.starts - round(_LEAD)
    marks = cycle.events.t.searchsorted(starts)
    events = cycle.events[marks[0] : marks[-1]]
    marks -= marks[0]
    ages, waits, busy = _time(events.t, events.y, marks, starts, SECOND / readout_rate / _FULL_LOAD)
    places = np.log1p(ages, out=ages)
    values = np.empty((size[1], size[0], steps, PER_STEP), np.float32)
    scales = (1 / np.log1p(np.diff(starts) / _SOFTENING)).astype(np.float32)
    _fill(events.x, events.y, events.polarity, places, waits, marks, scales, cycle.first_step, values)
    return Features(values, np.roll(busy, cycle.first_step))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _time(
    t: NDArray[np.int64], y: NDArray[np.uint16], marks: NDArray[np.intp], starts: NDArray[np.int64], event_time: float
) -> tuple[Floats, Floats, NDArray[np.float64]]:
    """Each event's likely age within its step and its wait for the readout, and each step's busy share."""
    ages, waits, busy = np.empty(len(t), np.float32), np.empty(len(t), np.float32), np.zeros(len(starts) - 1)
    row_read = np.full(1 << 16, -1e18)
    busy_since = busy_until = -1e18
    for step in range(len(busy)):
        begin, per_length = float(starts[step] - starts[0]), 1 / (starts[step + 1] - starts[step])
        row, wait, longest = -1, 0.0, 0.0
        for i in range(np.uint64(marks[step]), np.uint64(marks[step + 1])):
            now, read = float(t[i] - starts[0]), row_read[y[i]]
            paused = now > busy_until + 1000  # Stamps are whole microseconds.
            busy_since, busy_until = now if paused else busy_since, (now if paused else busy_until) + event_time
            behind_since = max(busy_since, begin)
            # While the readout is behind, an event arose at some time since its row was last read.
            wait = now - max(read, behind_since) if (y[i] != row) | (now > read + 50_000) else wait
            row, row_read[y[i]], longest = y[i], now, max(longest, now - behind_since)
            ages[i], waits[i] = max(now - wait / 2 - begin, 0) / _SOFTENING, wait * per_length
        busy[step] = longest * per_length
    return ages, waits, busy


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    places: Floats,
    waits: Floats,
    marks: NDArray[np.intp],
    scales: Floats,
    first_step: int,
    values: Floats,
) -> None:
    height, width, steps, _ = values.shape
    own, pixels = np.empty((height * width, PER_STEP), np.float32), values.reshape(height * width, steps, PER_STEP)
    for index in range(steps):
        # One step at a time, as all of them together would not fit the cache.
        own[:] = 0
        for i in range(np.uint64(marks[index]), np.uint64(marks[index + 1])):
            if x[i] < width and y[i] < height:
                at, sign = np.uint64(y[i] * width + x[i]), np.float32(2 * on[i] - 1)
                place = places[i] * scales[index]
                knot = np.uint64(min(int(place * (KNOTS - 1)), KNOTS - 2))
                share = sign * (place * np.float32(KNOTS - 1) - np.float32(knot))
                is_first = np.float32(own[at, FIRST] == 0)
                own[at, knot] += sign - share
                own[at, knot + np.uint64(1)] += share
                own[at, LAST], own[at, LAST_WAIT] = np.float32(1.2) - place, waits[i]
                own[at, FIRST] += is_first * own[at, LAST]
                own[at, FIRST_WAIT] += is_first * waits[i]
        step = (first_step + index) % steps
        for pixel in range(len(own)):
            for k in range(PER_STEP):
                pixels[pixel, step, k] = own[pixel, k]
