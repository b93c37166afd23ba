"""A stream of events cut into whole cycles of the light, for as long as the light can be followed.

Unlocked, the tracker gathers events until it can search for the phase. Locked, it measures the start of each rising
step near its predicted time, and refits the light's clock to the recent ones.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events, Item, Progress, Reset, Trigger
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.sync.phase_search import (
    MAX_CLOCK_ERROR,
    LightClock,
    NoLock,
    onset,
    polarity_matches,
    search,
    search_window,
    step_counts,
)

_NO_FLASHES = "the events do not show the pattern's flashes: the light may be off or too weak, or the room too bright"
_ONSETS_IN_FIT = 6
_STEADY_JITTER = 0.05  # As a share of the search window. A steadier light is trusted over any one measured onset.


@dataclass(frozen=True, eq=False)
class Cycle:
    """One period of events. It may begin with any step."""

    events: Events
    """These may reach a little beyond the cycle."""
    starts: NDArray[np.int64]
    """When each step began, in the order they came, and last when the cycle ended."""
    first_step: int
    """The index in the pattern of the step that came first."""
    jitter: float = 0.0
    """How far the steps stray from an even clock, in nanoseconds."""
    trigger_lead: Nanoseconds | None = None
    """How long before the events of the pattern's first step the sync pulse came, if one did."""

    @property
    def t(self) -> Nanoseconds:
        """The time that its picture shows: the mean of the steps' starts, which is when the pixels answer."""
        return int(self.starts[0]) + round(float(np.mean(self.starts[:-1] - self.starts[0])))

    def delayed(self, ms: float) -> "Cycle":
        """The same events, with the steps taken to begin that much later."""
        return replace(self, starts=self.starts + round(ms * MILLISECOND))

    def span(self, step: int) -> tuple[Nanoseconds, Nanoseconds]:
        """When that step of the pattern began and ended."""
        index = (step - self.first_step) % (len(self.starts) - 1)
        return int(self.starts[index]), int(self.starts[index + 1])


class CycleTracker:
    def __init__(self, pattern: Pattern, trigger_lead: Nanoseconds | None = None) -> None:
        """With a known `trigger_lead`, sync pulses alone time the steps. Without, they only say where to look."""
        self._pattern = pattern
        self._trigger_lead = trigger_lead
        self._window = search_window(pattern)
        self._rising_steps = int(pattern.rising.sum())
        # A period and two more rising steps, so that the clock ratio can be measured from any phase.
        self._search_length = round(pattern.period * (1 + 2 / self._rising_steps))
        self._restart()

    def _restart(self) -> None:
        self.why_unlocked: str | None = "there is not yet a whole cycle of events"
        self._packets: list[Events] = []
        self._triggers: deque[Nanoseconds] = deque(maxlen=3)
        self._search_start: Nanoseconds | None = None
        self._clock: LightClock | None = None
        self._onsets: dict[int, Nanoseconds] = {}  # Measured starts, by step number.
        self._now = 0
        self._next_step = 0  # The number of the step that begins the next cycle.
        self._has_locked = False

    @property
    def clock_ratio(self) -> float | None:
        """The light's period over the pattern's, while locked."""
        return self._clock.clock_ratio if self._clock else None

    def run(self, items: Iterable[Item]) -> Iterator[Cycle]:
        for item in items:
            yield from self.feed(item)
        yield from self._finish()

    def feed(self, item: Item) -> Iterator[Cycle]:
        if isinstance(item, Events) and len(item):
            self._packets.append(item)
            if self._search_start is None:
                self._search_start = int(item.t[0])
        elif isinstance(item, Trigger) and item.rising:
            self._triggers.append(item.t)
        elif isinstance(item, Progress) and self._search_start is not None:
            self._now = item.t
            if self._clock is None and self._now - self._search_start >= self._search_length:
                self._acquire(max(self._search_start, self._now - 2 * self._search_length))
            yield from self._follow()
        elif isinstance(item, Reset):
            self._restart()

    def _finish(self) -> Iterator[Cycle]:
        """The stream is over. If it was too short for the usual lock, make do with any one period of it."""
        start = self._search_start
        if self._has_locked or start is None or self._now - start < self._pattern.period:
            return
        events = self._events()
        self._acquire(start)
        whole_cycles = list(self._follow())
        yield from whole_cycles
        if self._clock and not whole_cycles:
            numbers = self._clock.first_step_after(start) + np.arange(len(self._pattern) + 1)
            starts = self._clock.start_of(numbers)
            if starts[-1] <= self._now and self._polarity_matches(events, numbers, starts):
                self.why_unlocked = None
                yield Cycle(events, starts, int(numbers[0]) % len(self._pattern))

    def _acquire(self, start: Nanoseconds) -> None:
        """Look for the pattern in the events since `start`."""
        events = self._events()
        try:
            clock = self._clock_from_triggers() or search(self._pattern, events, start, self._now)
            first = clock.first_step_after(start + self._window)
            last = clock.first_step_after(self._now - self._window)
            self._onsets = self._longest_run(self._measure_onsets(clock, events, range(first, last)))
            self._clock = self._refit(clock)
            self._next_step = min(self._onsets)
        except NoLock as reason:
            # The next search comes a quarter of a period later.
            self._lose_lock(str(reason), resume_at=self._now - self._search_length + self._pattern.period // 4)

    def _longest_run(self, onsets: dict[int, Nanoseconds | None]) -> dict[int, Nanoseconds]:
        """The light may have come on or gone off within the search. An unbroken cycle of onsets must remain."""
        runs: list[dict[int, Nanoseconds]] = [{}]
        for number, t in onsets.items():
            if t is None:
                runs.append({})
            else:
                runs[-1][number] = t
        longest = max(runs, key=len)
        needed = self._rising_steps if len(runs) == 1 else self._rising_steps + 1
        if len(longest) < needed:
            raise NoLock(_NO_FLASHES)
        return longest

    def _follow(self) -> Iterator[Cycle]:
        """A cycle runs from one rising step to the same one again, which shows that the light lasted throughout."""
        steps = len(self._pattern)
        while self._clock and self._clock.start_of(self._next_step + steps) + 2 * self._window <= self._now:
            events = self._events()
            numbers = self._next_step + np.arange(steps + 1)
            try:
                for number, t in self._measure_onsets(self._clock, events, numbers[1:].tolist()).items():
                    if t is None:
                        raise NoLock(_NO_FLASHES)
                    self._onsets[number] = t
                self._clock = self._refit(self._clock)
                cycle = self._cut_cycle(self._clock, events, numbers)
            except NoLock as reason:
                self._lose_lock(str(reason), resume_at=int(self._clock.start_of(self._next_step + 1)))
                return
            self._next_step += steps
            self.why_unlocked = None
            self._has_locked = True
            oldest = self._next_step - max(2 * steps, _ONSETS_IN_FIT * steps // self._rising_steps)
            self._onsets = {number: t for number, t in self._onsets.items() if number >= oldest}
            self._drop_events(until=int(cycle.starts[-1]) - 2 * self._window)
            yield cycle

    def _cut_cycle(self, clock: LightClock, events: Events, numbers: NDArray[np.int64]) -> Cycle:
        measured = np.array(sorted(self._onsets))
        residuals = np.array([self._onsets[number] for number in measured]) - clock.start_of(measured)
        jitter = float(residuals.std())
        starts = clock.start_of(numbers)
        if jitter > _STEADY_JITTER * self._window:
            starts += np.interp(numbers, measured, residuals).astype(np.int64)

        lead = None
        wired_clock = self._clock_from_triggers()
        if wired_clock is not None:
            pulsed_step = numbers[numbers % len(self._pattern) == 0][0]
            seen_at = int(clock.start_of(pulsed_step))
            pulse = min(self._triggers, key=lambda t: abs(seen_at - t))
            if abs(seen_at - pulse) <= self._window:
                lead = seen_at - pulse
            if lead is not None and self._trigger_lead is not None:
                exact = LightClock(self._pattern, pulse + self._trigger_lead, wired_clock.clock_ratio)
                starts = exact.start_of(numbers - pulsed_step)

        if not self._polarity_matches(events, numbers, starts):
            raise NoLock("the events do not rise and fall as the pattern does")
        return Cycle(events, starts, int(numbers[0]) % len(self._pattern), jitter, lead)

    def _measure_onsets(
        self, clock: LightClock, events: Events, numbers: Iterable[int]
    ) -> dict[int, Nanoseconds | None]:
        """For each rising step among these, when it began, or None if no burst shows."""
        rising = [number for number in numbers if self._pattern.rising[number % len(self._pattern)]]
        return {number: self._measure_onset(clock, events, number) for number in rising}

    def _measure_onset(self, clock: LightClock, events: Events, number: int) -> Nanoseconds | None:
        """A blue scene hardly notices the step from blue to white. The step before then has the burst."""
        expected = int(clock.start_of(number))
        measured = onset(events, expected, self._window)
        if measured is not None or self._pattern.falling[(number - 1) % len(self._pattern)]:
            return measured
        expected_before = int(clock.start_of(number - 1))
        measured_before = onset(events, expected_before, self._window)
        return None if measured_before is None else measured_before + expected - expected_before

    def _refit(self, clock: LightClock) -> LightClock:
        clock = clock.fitted_to(self._onsets)
        if abs(clock.clock_ratio - 1) > MAX_CLOCK_ERROR:
            raise NoLock(f"the light's period is {clock.clock_ratio - 1:+.1%} off the pattern's")
        return clock

    def _clock_from_triggers(self) -> LightClock | None:
        if len(self._triggers) < 2 or self._now - self._triggers[-1] > 2 * self._pattern.period:
            return None
        ratio = (self._triggers[-1] - self._triggers[-2]) / self._pattern.period
        return LightClock(self._pattern, self._triggers[-1], ratio) if abs(ratio - 1) <= MAX_CLOCK_ERROR else None

    def _polarity_matches(self, events: Events, numbers: NDArray[np.int64], starts: NDArray[np.int64]) -> bool:
        return bool(polarity_matches(self._pattern, numbers[:-1] % len(self._pattern), step_counts(events, starts)))

    def _lose_lock(self, reason: str, resume_at: Nanoseconds) -> None:
        self.why_unlocked = reason
        self._clock = None
        self._search_start = resume_at
        self._drop_events(until=resume_at)

    def _drop_events(self, until: Nanoseconds) -> None:
        self._packets = [self._events().split(until)[1]]

    def _events(self) -> Events:
        if len(self._packets) != 1:
            self._packets = [Events.join(self._packets).in_order()]
        return self._packets[0]
