"""Where a pattern's steps lie in a stretch of events.

A step that only adds light sets off a burst of ON events in any scene, and one that only removes light a burst of OFF
events. Any other step may set off both. With burst(t, p) the rise in the rate of polarity p at t, and s_k the start of
step k, the search takes

    argmax over (phase, clock ratio) of  sum over steps k, and the polarities p that k allows, of
        burst(phase + ratio * s_k, p)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern

MAX_CLOCK_ERROR = 0.025
"""How far the light's clock may be off the camera's, as a share. Ceramic resonators are off by up to 1%."""

_BINS_IN_SHORTEST_STEP = 24
_BURST_BINS = 3  # A burst is the rise from this many bins to the next as many.
_STEP_BURST_BINS = np.arange(-5, 9)  # Around a step, where its burst may lie.
_STRAY_BURST = 0.6  # As a share of the strongest step's burst.
_REPEAT_CORRELATION = 0.7
_AMBIGUOUS_SCORE = 0.8  # A phase that scores this share of the best is a candidate too.
_WRONG_POLARITY_SCORE = 0.3
_TAIL_SHARE = 0.12  # Of a rising step's ON events, as many may still come in a falling one.
_MIN_ORDER_MARGIN = 0.05  # By how much the best candidate's brightness order must beat the next one's.
_MAX_OFF_BURST = 0.4  # As a share of the ON burst.
_ONSET_BINS = 8  # In one search window.


class NoLock(Exception):
    """The events do not show the pattern. The message says why."""


@dataclass(frozen=True)
class LightClock:
    """The light's clock against the camera's. Steps are numbered on through all cycles."""

    pattern: Pattern
    origin: Nanoseconds
    """When step number 0 began."""
    clock_ratio: float = 1.0
    """The light's period over the pattern's."""

    def start_of(self, number: Any) -> Any:
        """When that step begins. It takes one number or an array."""
        return self.origin + np.rint(self.clock_ratio * self.pattern.start_of(number)).astype(np.int64)

    def first_step_after(self, t: Nanoseconds) -> int:
        return self.pattern.step_at(round((t - self.origin) / self.clock_ratio)) + 1

    def fitted_to(self, onsets: dict[int, Nanoseconds]) -> "LightClock":
        """The least-squares clock through these steps' measured starts. One start alone keeps the ratio."""
        nominal = self.pattern.start_of(np.array(list(onsets)))
        times = np.array(list(onsets.values()))
        elapsed = times - times[0]
        centred = nominal - nominal.mean()
        ratio = float(centred @ elapsed / (centred @ centred)) if len(onsets) > 1 else self.clock_ratio
        origin = int(times[0]) + round(float(np.mean(elapsed - ratio * nominal)))
        return LightClock(self.pattern, origin, ratio)


def search_window(pattern: Pattern) -> Nanoseconds:
    """How far from its expected time the start of a step is looked for."""
    return min(pattern.durations) // 6


def max_phase_error_ms(pattern: Pattern) -> float:
    """How late the steps may be found in a dark scene, and still be corrected. The tracker keeps events for so long."""
    return 2 * search_window(pattern) / MILLISECOND


def search(pattern: Pattern, events: Events, start: Nanoseconds, end: Nanoseconds) -> LightClock:
    """The light's clock, to within a bin."""
    bin_length = min(pattern.durations) // _BINS_IN_SHORTEST_STEP
    totals = _running_totals(events, start, end, bin_length)
    bursts = _bursts(totals)

    numbers = np.arange(-len(pattern), pattern.step_at(end - start) + len(pattern))
    steps = numbers % len(pattern)
    possible_polarities = np.column_stack([~pattern.falling, ~pattern.rising])[steps]
    bin_count = (end - start) // bin_length + 1
    ratios = 1 + MAX_CLOCK_ERROR * np.linspace(-1, 1, 2 * int(MAX_CLOCK_ERROR * bin_count) + 1)
    phases = np.arange(pattern.period // bin_length + 1)
    scores = np.empty((len(ratios), len(phases)))
    for row, ratio in enumerate(ratios):
        bins = phases[:, None] + np.rint(ratio * pattern.start_of(numbers) / bin_length).astype(int)
        preference = 1 - abs(ratio - 1)  # Breaks ties towards a true clock.
        scores[row] = preference * (bursts[bins.clip(0, len(bursts) - 1)] * possible_polarities).sum((1, 2))
        # In a very dark scene the bursts come late, and by different amounts. Polarity still rules out most phases.
        counts = np.diff(totals[bins.clip(0, len(totals) - 1)], axis=1)
        scores[row] *= np.where(polarity_matches(pattern, steps[:-1], counts), 1, _WRONG_POLARITY_SCORE)

    best_row = int(scores.max(1).argmax())
    ratio = float(ratios[best_row])
    best_clock = LightClock(pattern, start + int(scores[best_row].argmax()) * bin_length, ratio)
    step_bins = (best_clock.start_of(numbers) - start) // bin_length
    half_period_bins = round(ratio * pattern.period / bin_length / 2)
    if _has_bursts_between_steps(bursts, step_bins) and _repeats_after(bursts, half_period_bins):
        raise NoLock("the light plays twice as fast as the pattern")
    candidates = _candidate_phases(pattern, scores[best_row], bin_length / ratio)
    if len(candidates) < 2:
        return best_clock

    clocks = [LightClock(pattern, start + phase * bin_length, ratio) for phase in candidates]
    orders = [_brightness_order(clock, events, start) for clock in clocks]
    runner_up, best = sorted(orders)[-2:]
    if best - runner_up < _MIN_ORDER_MARGIN:
        raise NoLock("the flashes cannot be told apart: wire the sync pin, or give the pattern one longer step")
    return clocks[orders.index(best)]


def onset(events: Events, expected: Nanoseconds, window: Nanoseconds) -> Nanoseconds | None:
    """The foot of the ON burst near `expected`, if there is one. Its peak would come later in a darker scene."""
    first, last = events.t.searchsorted([expected - 2 * window, expected + 2 * window])
    t = events.t[first:last][events.polarity[first:last]] - expected
    # Four windows of bins: the first shows the background, and the burst must peak in the other three.
    bounds = t.searchsorted(np.arange(-2 * _ONSET_BINS, 2 * _ONSET_BINS + 1) * window // _ONSET_BINS)
    background = bounds[_ONSET_BINS] / _ONSET_BINS
    peak_bin = _ONSET_BINS + int(np.diff(bounds[_ONSET_BINS:]).argmax())
    peak = bounds[peak_bin + 1] - bounds[peak_bin]
    if peak < 2 * background + 5 * np.sqrt(background + 1):  # Twice the background, and five sigma more.
        return None
    if _is_change_of_hue(events, expected, window):
        return None

    # The foot is the moment at which the count has fallen furthest behind a rate just above the background's.
    t = t[bounds[_ONSET_BINS] : bounds[peak_bin + 1]]
    probes = np.arange(len(t))[:: 1 + len(t) // 200]
    peak_rate = np.max(t.searchsorted(t[probes] + MILLISECOND) - probes) / MILLISECOND
    background_rate = background * _ONSET_BINS / window
    rate = 1.5 * background_rate + 0.05 * peak_rate
    return expected + int(t[np.argmin(np.arange(len(t)) - rate * t)])


def step_counts(events: Events, starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ON and OFF events between each start and the next, with shape (steps, 2)."""
    bounds = events.t.searchsorted(starts)
    on = np.array([np.count_nonzero(events.polarity[a:b]) for a, b in zip(bounds, bounds[1:], strict=False)])
    return np.stack([on, np.diff(bounds) - on], axis=1)


def polarity_matches(pattern: Pattern, steps: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether the ON and OFF `counts` in these steps of the pattern, (..., steps, 2), rise and fall as the light does.

    Mains flicker and motion fire both alike. A scene of one colour may not answer a falling step at all.
    """
    on_when_rising, off_when_rising = counts[..., pattern.rising[steps], :].sum(-2).T
    on_when_falling, off_when_falling = counts[..., pattern.falling[steps], :].sum(-2).T
    falls_or_is_quiet = (off_when_falling >= 2 * on_when_falling) | (on_when_falling < _TAIL_SHARE * on_when_rising)
    return (on_when_rising > 2 * off_when_rising) & falls_or_is_quiet


def _is_change_of_hue(events: Events, expected: Nanoseconds, window: Nanoseconds) -> bool:
    """Whether OFF events burst there too, which no step that only adds light can cause."""
    before, _, after = step_counts(events, expected + window * np.array([-2, -1, 0, 2]))
    more_on, more_off = after - 2 * before
    return bool(more_off > _MAX_OFF_BURST * max(more_on, after[0] / 2))


def _running_totals(events: Events, start: Nanoseconds, end: Nanoseconds, bin_length: Nanoseconds) -> NDArray[np.int64]:
    """The ON and OFF events before each bin and after the last, with shape (bins + 1, 2)."""
    bins = (events.t - start).clip(0, end - start) // bin_length
    bin_count = (end - start) // bin_length + 1
    counts = np.bincount(2 * bins + ~events.polarity, minlength=2 * bin_count).reshape(-1, 2)
    return np.pad(counts.cumsum(0), ((1, 0), (0, 0)))


def _bursts(totals: NDArray[np.int64]) -> NDArray[np.float64]:
    """The rise in the square root of the ON and OFF counts at each bin, with shape (bins + 1, 2)."""
    levels = np.sqrt(totals[_BURST_BINS:] - totals[:-_BURST_BINS])
    rises = levels[_BURST_BINS:] - levels[:-_BURST_BINS]
    return np.pad(rises, ((_BURST_BINS, _BURST_BINS), (0, 0)))


def _has_bursts_between_steps(bursts: NDArray[np.float64], step_bins: NDArray[np.int64]) -> bool:
    """Slow pixels cause them, and so does a faster pattern of which every other step fits."""
    near_a_step = np.isin(np.arange(len(bursts)), step_bins[:, None] + _STEP_BURST_BINS)
    strengths = bursts.max(1)
    is_strong = strengths > _STRAY_BURST * strengths[near_a_step].max()
    stray_bins = np.flatnonzero(is_strong & ~near_a_step)
    return len(stray_bins) > 0 and bool(np.ptp(stray_bins) > _BINS_IN_SHORTEST_STEP)


def _repeats_after(bursts: NDArray[np.float64], bins: int) -> bool:
    earlier = bursts[:-bins].ravel()
    later = bursts[bins:].ravel()
    return bool(earlier @ later > _REPEAT_CORRELATION * np.linalg.norm(earlier) * np.linalg.norm(later))


def _candidate_phases(pattern: Pattern, scores: NDArray[np.float64], bin_length: float) -> list[int]:
    """The bins at which a cycle may begin. Evenly spaced flashes score just as well when shifted by one flash."""
    rising_starts = pattern.start_of(np.flatnonzero(pattern.rising))
    shifts = np.unique((rising_starts - rising_starts[:, None]) % pattern.period)
    by_step: dict[int, int] = {}
    for shift in shifts.tolist():
        phase = (int(scores.argmax()) + round(shift / bin_length)) % round(pattern.period / bin_length)
        if scores[max(phase - 1, 0) : phase + 2].max(initial=0) >= _AMBIGUOUS_SCORE * scores.max():
            by_step.setdefault(round(shift / min(pattern.durations)), phase)
    return list(by_step.values())


def _brightness_order(clock: LightClock, events: Events, start: Nanoseconds) -> float:
    """From -1 to 1: how well the scene's brightness follows the light's, among steps of one hue."""
    pattern = clock.pattern
    numbers = clock.first_step_after(start) + np.arange(len(pattern) + 1)
    counts = step_counts(events, clock.start_of(numbers) - search_window(pattern))
    on, off = (counts / (counts.sum(0) + 1)).T
    levels = (on - off).cumsum()

    colours = np.array(pattern.colours)[numbers[:-1] % len(pattern)]
    added = colours[:, None] - colours
    is_brighter = (added.min(2) >= 0) & (added.max(2) > 0) & colours.any(1)  # Step i against the lit step j.
    differences = (levels[:, None] - levels)[is_brighter] / (np.ptp(levels) + 1e-9)
    soft_signs = np.tanh(20 * differences)
    return float(soft_signs.sum() / max(len(soft_signs), 1))
