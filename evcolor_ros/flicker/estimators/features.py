"""What each pixel did in one cycle: how many events each step set off, and how soon.

An event of age t in a step of length T has the log-time u = log(1 + t / t0) / log(1 + T / t0), from 0 to 1. Its
polarity is shared between the two nearest of TIME_BINS bins along u, as in a voxel grid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import MAX_SIDE, Floats
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

# The values for each pixel and step.
TIME_BINS = 8
FIRST = TIME_BINS
"""How early the first event came: 1.2 - u, or 0 if there was none."""
LAST = TIME_BINS + 1
"""The same for the last event."""
FIRST_WAIT = TIME_BINS + 2
"""How long the first event may have waited for the readout, as a share of the step."""
LAST_WAIT = TIME_BINS + 3
"""The same for the last event."""
PER_STEP = TIME_BINS + 4

_EARLINESS_AT_START = 1.2  # Above 1, so that the latest event differs from none.
_LEAD_NS = 400_000  # A step's events are counted from this long before it, as its start is never known exactly.
_T0_NS = 0.4 * MILLISECOND  # Below this age, log-time is nearly linear.
_FULL_LOAD = 0.87  # The share of its nominal rate from which the readout counts as never pausing.
_STAMP_RESOLUTION_NS = 1000
_ROW_BURST_NS = 50_000  # Events of one row within this time were read in one visit.
_LONG_AGO_NS = -1e18


class Features(NamedTuple):
    values: Floats
    """With shape (height, width, steps, PER_STEP), and the steps in the pattern's order."""
    busy: NDArray[np.float64]
    """For each step, the share of its length for which the readout never paused."""
    counts: Floats
    """The signed number of events in each step, (height, width, steps)."""


def features_of(cycle: Cycle, size: tuple[int, int], readout_rate: float) -> Features:
    starts = cycle.starts - _LEAD_NS
    bounds = cycle.events.t.searchsorted(starts)
    events = cycle.events[bounds[0] : bounds[-1]]
    bounds -= bounds[0]

    ages, waits, busy = _readout_timing(events.t, events.y, bounds, starts, SECOND / readout_rate / _FULL_LOAD)
    log_ages = np.log1p(ages, out=ages)
    scales = (1 / np.log1p(np.diff(starts) / _T0_NS)).astype(np.float32)

    width, height = size
    values = np.empty((height, width, len(starts) - 1, PER_STEP), np.float32)
    counts = np.empty(values.shape[:3], np.float32)
    columns = events.x, events.y, events.polarity, log_ages, waits
    _accumulate(*columns, bounds, scales, cycle.first_step, values, counts)
    return Features(values, np.roll(busy, cycle.first_step), counts)


def rough_image(features: Features, pattern: Pattern) -> Floats:
    """Brightness and two hues, (height, width, 3), on unknown scales. It needs no calibration, and shows shapes."""
    steps = len(pattern)
    counts_to_levels = (np.eye(steps) - 1 / steps).cumsum(1)  # Without the drift that does not add up to 0.
    lights = np.column_stack([pattern.colours, np.ones(steps)])
    red, green, blue, _ = np.linalg.pinv(lights) @ counts_to_levels.T
    hues = features.counts.reshape(-1, steps) @ np.column_stack([red - green, blue - green]).astype(np.float32)
    one_way_steps = np.flatnonzero(pattern.rising | pattern.falling)
    earliness = np.mean([features.values[:, :, step, FIRST] for step in one_way_steps], axis=0)
    return np.dstack([earliness, hues.reshape(*earliness.shape, 2)])


@kernel(fastmath=True, error_model="numpy")
def _readout_timing(
    t: NDArray[np.int64], y: NDArray[np.uint16], bounds: NDArray[np.intp], starts: NDArray[np.int64], event_ns: float
) -> tuple[Floats, Floats, NDArray[np.float64]]:
    """Each event's likely age over t0, each event's wait for the readout, and each step's busy share.

    An event is stamped when its row is read. While the readout is behind, it arose at some time since the last visit.
    """
    ages = np.empty(len(t), np.float32)
    waits = np.empty(len(t), np.float32)
    busy = np.zeros(len(starts) - 1)
    row_read_at = np.full(MAX_SIDE, _LONG_AGO_NS)
    busy_since = _LONG_AGO_NS
    busy_until = _LONG_AGO_NS
    for step in range(len(busy)):
        step_start = float(starts[step] - starts[0])
        per_step_length = 1 / (starts[step + 1] - starts[step])
        previous_row = -1
        wait = 0.0
        longest_backlog = 0.0
        for i in range(np.uint64(bounds[step]), np.uint64(bounds[step + 1])):  # Unsigned indices are faster.
            now = float(t[i] - starts[0])
            row = min(y[i], MAX_SIDE - 1)
            has_paused = now > busy_until + _STAMP_RESOLUTION_NS
            busy_since = now if has_paused else busy_since
            busy_until = (now if has_paused else busy_until) + event_ns
            behind_since = max(busy_since, step_start)
            longest_backlog = max(longest_backlog, now - behind_since)

            is_new_visit = (row != previous_row) | (now > row_read_at[row] + _ROW_BURST_NS)
            wait = now - max(row_read_at[row], behind_since) if is_new_visit else wait
            previous_row = row
            row_read_at[row] = now
            ages[i] = max(now - wait / 2 - step_start, 0) / _T0_NS
            waits[i] = wait * per_step_length
        busy[step] = longest_backlog * per_step_length
    return ages, waits, busy


@kernel(fastmath=True, error_model="numpy")
def _accumulate(
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    log_ages: Floats,
    waits: Floats,
    bounds: NDArray[np.intp],
    scales: Floats,
    first_step: int,
    values: Floats,
    counts: Floats,
) -> None:
    """Fill `values` and `counts` one step at a time, as all steps together would not fit the cache."""
    height, width, steps, _ = values.shape
    all_steps = values.reshape(height * width, steps, PER_STEP)
    all_counts = counts.reshape(height * width, steps)
    one_step = np.empty((height * width, PER_STEP), np.float32)
    for index in range(steps):
        one_step[:] = 0
        for i in range(np.uint64(bounds[index]), np.uint64(bounds[index + 1])):
            if x[i] < width and y[i] < height:
                pixel = np.uint64(y[i] * width + x[i])
                sign = np.float32(2 * on[i] - 1)
                log_time = log_ages[i] * scales[index]
                lower_bin = np.uint64(min(int(log_time * (TIME_BINS - 1)), TIME_BINS - 2))
                upper_share = sign * (log_time * np.float32(TIME_BINS - 1) - np.float32(lower_bin))
                one_step[pixel, lower_bin] += sign - upper_share
                one_step[pixel, lower_bin + np.uint64(1)] += upper_share

                earliness = np.float32(_EARLINESS_AT_START) - log_time
                is_first = np.float32(one_step[pixel, FIRST] == 0)
                one_step[pixel, FIRST] += is_first * earliness
                one_step[pixel, FIRST_WAIT] += is_first * waits[i]
                one_step[pixel, LAST] = earliness
                one_step[pixel, LAST_WAIT] = waits[i]
        step = (first_step + index) % steps
        for target in range(len(one_step)):
            for k in range(PER_STEP):
                all_steps[target, step, k] = one_step[target, k]
            count = np.float32(0)
            for k in range(TIME_BINS):
                count += one_step[target, k]
            all_counts[target, step] = count
