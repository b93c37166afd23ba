"""The times in files: their unit, counters that wrap around, and clocks that are reset."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.time.jump_detector import MAX_DISORDER, MAX_GAP
from evcolor_ros.core.units import MICROSECOND, MILLISECOND, SECOND, Nanoseconds

Stamps = NDArray[np.int64]

UNITS = {"s": SECOND, "ms": MILLISECOND, "us": MICROSECOND, "ns": 1}
MAX_PAUSE = 3600 * SECOND
"""A longer step forward is the clock being set, and does not count towards `start_offset`."""

_COUNTER_PERIODS = (2**31 * MICROSECOND, 2**32 * MICROSECOND)
_FRAME_INTERVALS = (MILLISECOND // 2, 10 * SECOND)  # From 2,000 frames a second to one in ten seconds.
_CLOCK_SAMPLES = 32  # Seeking checks at so many places that the clock runs unbroken.
_MAX_DISORDER_ROWS = 10_000  # How far from its place in time an event may be stored.
_MAX_JUMPS = 4  # Among the first events of a file.
_FEW_EVENTS = 1000  # The rate of fewer events than this says nothing.
# The mean time from one event to the next that a sensor could have.
_MAX_STEP_IN_SECONDS = 1e-3
_STEPS_IN_MICROSECONDS = (1e-3, 1e4)
# A microsecond counter passes 10^9 after 17 minutes, so a whole number below this is no time since 1970.
_MIN_WHOLE_EPOCH = 1e11


def to_nanoseconds(times: NDArray[Any], unit: Nanoseconds) -> Stamps:
    """Floats are rounded to the microsecond: sensors count no finer, and a float cannot at today's epoch."""
    if times.dtype.kind == "f":
        times = np.multiply(times, unit / MICROSECOND, dtype=np.float64)
        np.rint(times, out=times)
        unit = MICROSECOND
    limit = 2**62 // unit
    if len(times) and times.dtype.itemsize > 4:
        require(-limit < times.min() and times.max() < limit, "some of its times are out of range")
    return np.multiply(times, unit, dtype=np.int64, casting="unsafe")


def mid_exposure(opened_us: int, closed_us: int, otherwise_us: int) -> tuple[Nanoseconds, Nanoseconds | None]:
    """The middle and the length of a frame's exposure, if the file recorded it."""
    if not 0 < opened_us <= closed_us:
        return otherwise_us * MICROSECOND, None
    exposure = (closed_us - opened_us) * MICROSECOND
    return opened_us * MICROSECOND + exposure // 2, exposure or None


def event_time_unit(
    times: NDArray[Any], last_time: float | None, frame_times: NDArray[Any] | None, usual_unit: Nanoseconds | None
) -> Nanoseconds:
    """The unit of a file's event times.

    Args:
        times: The first few thousand.
        last_time: That of the file's last event, if it is at hand.
        frame_times: In whatever unit they are stored.
        usual_unit: That of the file's layout, for times that do not show theirs.
    """
    times = times.astype(np.float64)
    require(np.isfinite(times).all(), "some of its times are not numbers")
    is_whole = not np.any(times % 1)
    epoch_unit = _epoch_unit(times[0]) if not is_whole or times[0] > _MIN_WHOLE_EPOCH else None
    if epoch_unit:
        return epoch_unit

    unit = _unit_by_rate(times, is_whole) or usual_unit
    if frame_times is not None and last_time is not None:
        agreeing = _units_that_match_frames(last_time - times[0], frame_times)
        if agreeing and unit not in agreeing:
            unit = agreeing[0] if len(agreeing) == 1 else None
    if unit is None:
        raise InputError(
            f"its event times, from {times[0]:.10g} to {times[-1]:.10g}, are not clearly seconds or microseconds. "
            "Give their unit with --time-unit"
        )
    return unit


def frame_time_unit(times: NDArray[Any], event_unit: Nanoseconds, first_event: Nanoseconds) -> Nanoseconds:
    """The frames may be timed in another unit than the events. Their rate tells, and how near they start."""
    units = [event_unit, SECOND, MICROSECOND, MILLISECOND, 1]
    if len(times) > 1:
        plausible = _plausible_frame_units(times)
        units = [unit for unit in units if unit in plausible]
        require(units, f"its frame times are {_median_step(times):g} apart, which is no frame interval in any unit")
    near = [unit for unit in units if abs(float(times[0]) * unit - first_event) <= MAX_GAP]
    return (near or units)[0]


class CounterUnwrapper:
    """Sensors count microseconds in 31 or 32 bits, so their time starts again after 36 or 72 minutes."""

    def __init__(self, previous: Nanoseconds | None = None) -> None:
        self._previous = previous
        self._offset = 0

    def unwrap(self, t: Stamps, in_order: bool = False) -> Stamps:
        """`t` continues the stamps of the last call. Knowing that it is `in_order` saves two passes over it."""
        if not len(t):
            return t
        previous = int(t[0]) if self._previous is None else self._previous
        self._previous = int(t[-1])
        lowest, highest = (t[0], t[-1]) if in_order else (t.min(), t.max())
        if max(highest, previous) - min(lowest, previous) < min(_COUNTER_PERIODS) - MAX_GAP:
            return t + self._offset if self._offset else t

        steps = np.diff(t, prepend=previous)
        corrections = np.zeros_like(t)
        for period in _COUNTER_PERIODS:
            corrections[np.abs(steps + period) <= MAX_GAP] = period
            corrections[np.abs(steps - period) <= MAX_GAP] = -period  # A late stamp from before the wrap.
        offsets = self._offset + np.cumsum(corrections)
        self._offset = int(offsets[-1])
        return t + offsets


def find_resets(t: Stamps, before: Stamps) -> list[int]:
    """The indices in `t` at which the clock starts again. `before` holds the up to two stamps that precede it.

    Two stamps on each side must agree, because a single one may be a stray.
    """
    stamps = np.concatenate([before, t])
    later = np.maximum(stamps[2:-1], stamps[3:])
    earlier = np.minimum(stamps[:-3], stamps[1:-2])
    indices = np.flatnonzero(later < earlier - MAX_DISORDER) + 2 - len(before)
    return indices.tolist()


def row_before(t: Nanoseconds, count: int, stamp_at: Callable[[int], Nanoseconds]) -> int:
    """The row, of `count`, at which to start reading so as to miss no event from `t` on. 0 if the clock jumps."""
    steps = np.diff([stamp_at(int(row)) for row in np.linspace(0, count - 1, _CLOCK_SAMPLES)])
    if np.any(steps < 0) or np.any(steps > MAX_PAUSE):
        return 0
    return max(bisect_left(range(count), t, key=stamp_at) - _MAX_DISORDER_ROWS, 0)


def require_no_long_gap(frame_times: Stamps) -> None:
    """The simulator works through every moment between two frames, however long nothing is seen."""
    gaps = np.diff(frame_times)
    if len(gaps) and gaps.max() > MAX_GAP:
        at = (frame_times[gaps.argmax()] - frame_times[0]) / SECOND
        raise InputError(
            f"it has no frame for {gaps.max() / SECOND:.0f} s, from {at:.2f} s on. Events are simulated across at most "
            f"{MAX_GAP // SECOND} s. Cut the footage there"
        )


def _epoch_unit(time: float) -> Nanoseconds | None:
    """Only one unit puts a time between the years 2001 and 2065."""
    return next((unit for unit in UNITS.values() if 1e18 <= time * unit < 3e18), None)


def _unit_by_rate(times: NDArray[np.float64], is_whole: bool) -> Nanoseconds | None:
    """Seconds for fractions and microseconds for whole numbers, if that gives a rate that a sensor could have."""
    is_few = len(times) < _FEW_EVENTS
    step = _mean_step(times)
    if not is_whole:
        return SECOND if is_few or step < _MAX_STEP_IN_SECONDS else None
    # Nanoseconds that were made from microseconds are all multiples of 1000, give or take a rounding error.
    if len(times) > 10 and np.all((times + 1) % 1000 <= 2):
        return None
    shortest, longest = _STEPS_IN_MICROSECONDS
    return MICROSECOND if is_few or shortest < step < longest else None


def _mean_step(times: NDArray[np.float64]) -> float:
    """The largest steps are left out, because the clock may jump."""
    steps = np.sort(np.abs(np.diff(times)))
    if len(steps) >= _FEW_EVENTS and np.count_nonzero(steps) > 10 * _MAX_JUMPS:
        steps = steps[:-_MAX_JUMPS]
    return float(steps.mean()) if len(steps) else 0.0


def _units_that_match_frames(event_span: float, frame_times: NDArray[Any]) -> list[Nanoseconds]:
    """The units in which the events last about as long as the frames."""
    if len(frame_times) < 2:
        return []
    frame_span = float(frame_times[-1]) - float(frame_times[0])
    frame_durations = [frame_span * unit for unit in _plausible_frame_units(frame_times)]
    return [
        unit
        for unit in UNITS.values()
        if any(duration / 2 <= event_span * unit <= duration * 2 for duration in frame_durations)
    ]


def _plausible_frame_units(times: NDArray[Any]) -> list[Nanoseconds]:
    shortest, longest = _FRAME_INTERVALS
    step = _median_step(times)
    return [unit for unit in UNITS.values() if shortest <= step * unit <= longest]


def _median_step(times: NDArray[Any]) -> float:
    return float(np.median(np.abs(np.diff(times.astype(np.float64)))))
