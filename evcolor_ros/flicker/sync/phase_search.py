"""Where a pattern's steps lie in a stretch of events."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern

MAX_CLOCK_ERROR = 0.025
_BINS_IN_A_STEP = 24


class NoLock(Exception):
    """Says why."""


@dataclass(frozen=True)
class LightClock:
    """The light's clock against the camera's."""

    pattern: Pattern
    origin: Nanoseconds
    """When step number 0 began."""
    clock_ratio: float = 1.0

    def start_of(self, number: Any) -> Any:
        return self.origin + np.rint(self.clock_ratio * self.pattern.start_of(number)).astype(np.int64)

    def first_step_after(self, t: Nanoseconds) -> int:
        return self.pattern.step_at(round((t - self.origin) / self.clock_ratio)) + 1

    def through(self, numbers: NDArray[np.int64], times: NDArray[np.int64]) -> "LightClock":
        """The beat that best fits these steps' starts. One start alone keeps the pace."""
        nominal = self.pattern.start_of(numbers)
        spread, offsets = nominal - nominal.mean(), times - times[0]
        clock_ratio = (
            float(spread @ offsets / (spread @ spread.astype(float))) if len(numbers) > 1 else self.clock_ratio
        )
        return LightClock(
            self.pattern, int(times[0]) + round(float(np.mean(offsets - clock_ratio * nominal))), clock_ratio
        )


def search_window(pattern: Pattern) -> Nanoseconds:
    """How far from its expected time the start of a step is looked for."""
    return min(pattern.durations) // 6


def search(pattern: Pattern, events: Events, start: Nanoseconds, end: Nanoseconds) -> LightClock:
    """The rough beat. Steps that add light set off ON bursts in any scene, and those that remove it OFF bursts."""
    width = min(pattern.durations) // _BINS_IN_A_STEP
    bins = (end - start) // width + 1
    counts = np.bincount(2 * ((events.t - start).clip(0, end - start) // width) + ~events.polarity, minlength=2 * bins)
    totals = np.pad(counts.reshape(-1, 2).cumsum(0), ((1, 0), (0, 0)))
    threes = np.sqrt(totals[3:] - totals[:-3])
    bursts = np.pad(threes[3:] - threes[:-3], ((3, 3), (0, 0)))

    numbers = np.arange(-len(pattern), pattern.step_at(end - start) + len(pattern))
    numbers = numbers[(pattern.rising | pattern.falling)[numbers % len(pattern)]]
    clock_ratios = 1 + MAX_CLOCK_ERROR * np.linspace(-1, 1, 2 * int(MAX_CLOCK_ERROR * bins) + 1)
    phases = np.arange(pattern.period // width + 1)
    polarity = pattern.falling[numbers % len(pattern)].astype(int)
    scores = np.empty((len(clock_ratios), len(phases)))
    for row, clock_ratio in zip(scores, clock_ratios, strict=True):
        places = phases[:, None] + np.rint(clock_ratio * pattern.start_of(numbers) / width).astype(int)
        row[:] = bursts[places.clip(0, len(bursts) - 1), polarity].sum(1) * (1 - abs(clock_ratio - 1))
    pace_index, phase = np.unravel_index(scores.argmax(), scores.shape)
    best = LightClock(pattern, start + int(phase) * width, float(clock_ratios[pace_index]))

    # Evenly spaced flashes fit just as well when shifted by one. Their strengths must then decide.
    rising = np.flatnonzero(pattern.rising)
    shifts = {
        int(shift) for shift in (pattern.start_of(rising) - pattern.start_of(rising[:, None])).ravel() % pattern.period
    }
    rivals: dict[int, LightClock] = {}
    for shift in sorted(shifts):
        moved = (int(phase) + round(best.clock_ratio * shift / width)) % round(
            best.clock_ratio * pattern.period / width
        )
        if scores[pace_index, max(moved - 1, 0) : moved + 2].max(initial=0) >= 0.8 * scores.max():
            rivals.setdefault(
                round(shift / min(pattern.durations)), LightClock(pattern, start + moved * width, best.clock_ratio)
            )
    if len(rivals) < 2:
        return best
    (first, winner), (second, _), *_ = sorted(
        ((_order(clock, events, start), clock) for clock in rivals.values()), key=lambda pair: -pair[0]
    )
    if first - second < 0.05:
        raise NoLock("the flashes cannot be told apart: wire the sync pin, or give the pattern one longer step")
    return winner


def onset(events: Events, expected: Nanoseconds, within: Nanoseconds) -> Nanoseconds | None:
    """The foot of the ON burst near `expected`, if there is one. Its peak comes later in a darker scene."""
    first, last = events.t.searchsorted([expected - 2 * within, expected + 2 * within])
    t = events.t[first:last][events.polarity[first:last]] - expected
    marks = t.searchsorted(np.arange(-16, 17) * within // 8)
    busiest = int(np.diff(marks[8:]).argmax()) + 8
    peak, before = marks[busiest + 1] - marks[busiest], marks[8] / 8
    if peak < 2 * before + 5 * np.sqrt(before + 1):
        return None
    # The foot is the last moment at which the count has fallen furthest behind a rate just above the background's.
    t = t[marks[8] : marks[busiest + 1]]
    sharpest = np.max(t.searchsorted(t[:: 1 + len(t) // 200] + MILLISECOND) - np.arange(len(t))[:: 1 + len(t) // 200])
    rate = 1.5 * before * 8 / within + 0.05 * sharpest / MILLISECOND
    return expected + int(t[np.argmin(np.arange(len(t)) - rate * t)])


def step_counts(events: Events, starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ON and OFF events between each start and the next, with shape (steps, 2)."""
    marks = events.t.searchsorted(starts)
    on = np.array([np.count_nonzero(events.polarity[a:b]) for a, b in zip(marks, marks[1:], strict=False)])
    return np.stack([on, np.diff(marks) - on], axis=1)


def _order(clock: LightClock, events: Events, start: Nanoseconds) -> float:
    """From -1 to 1: how well the scene's brightness follows the light's, among steps of one hue."""
    pattern = clock.pattern
    numbers = clock.first_step_after(start) + np.arange(len(pattern) + 1)
    counts = step_counts(events, clock.start_of(numbers) - search_window(pattern))
    levels = (counts / (counts.sum(0) + 1) @ [1, -1]).cumsum()
    colours = np.array(pattern.colours)[numbers[:-1] % len(pattern)]
    more = colours[:, None] - colours
    brighter = (more.min(2) >= 0) & (more.max(2) > 0) & colours.any(1)
    return float(
        np.tanh(20 * (levels[:, None] - levels)[brighter] / (np.ptp(levels) + 1e-9)).sum() / max(brighter.sum(), 1)
    )
