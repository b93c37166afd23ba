"""A stream of events cut into whole cycles of the light, for as long as the light can be followed."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events, Item, Progress, Reset, Trigger
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.sync.phase_search import (
    MAX_CLOCK_ERROR,
    LightClock,
    NoLock,
    onset,
    search,
    search_window,
    step_counts,
)

_NO_FLASHES = "the events do not show the pattern's flashes: is the light on, and the room dim?"


@dataclass(frozen=True, eq=False)
class Cycle:
    """One period of events. It may begin with any step."""

    events: Events
    starts: NDArray[np.int64]
    """When each step began, in the order they came, and last when the cycle ended."""
    first_step: int
    jitter: float = 0.0
    """How far the steps stray from an even beat, in nanoseconds."""
    trigger_lead: Nanoseconds | None = None
    """How long before the events' first step the sync pulse came, if one did."""

    @property
    def t(self) -> Nanoseconds:
        """The middle, as with a camera's exposure."""
        return int(self.starts[0] + self.starts[-1]) // 2

    def span(self, step: int) -> tuple[Nanoseconds, Nanoseconds]:
        """When that step of the pattern began and ended."""
        index = (step - self.first_step) % (len(self.starts) - 1)
        return int(self.starts[index]), int(self.starts[index + 1])


class CycleTracker:
    def __init__(self, pattern: Pattern, trigger_lead: Nanoseconds | None = None) -> None:
        """With a known `trigger_lead`, sync pulses alone time the steps. Without, they only say where to look."""
        self._pattern, self._trigger_lead, self._search_window = pattern, trigger_lead, search_window(pattern)
        self._needed = round(pattern.period * (1 + 2 / pattern.rising.sum()))
        self._restart()

    def _restart(self) -> None:
        self.why_unlocked: str | None = "there is not yet a whole cycle of events"
        self._packets: list[Events] = []
        self._triggers: deque[Nanoseconds] = deque(maxlen=3)
        self._since: Nanoseconds | None = None
        self._clock: LightClock | None = None
        self._onsets: dict[int, Nanoseconds] = {}
        self._now = self._next = 0
        self._ever_locked = False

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
            self._since = int(item.t[0]) if self._since is None else self._since
        elif isinstance(item, Trigger) and item.rising:
            self._triggers.append(item.t)
        elif isinstance(item, Progress) and self._since is not None:
            self._now = item.t
            if self._clock is None and self._now - self._since >= self._needed:
                self._acquire()
            yield from self._follow()
        elif isinstance(item, Reset):
            self._restart()

    def _finish(self) -> Iterator[Cycle]:
        """The stream is over. If it was too short for the usual lock, make do with any one period of it."""
        if self._ever_locked or self._since is None or self._now - self._since < self._pattern.period:
            return
        since, events = self._since, self._events()
        self._acquire()
        whole = list(self._follow())
        yield from whole
        if self._clock and not whole:
            numbers = self._clock.first_step_after(since) + np.arange(len(self._pattern) + 1)
            starts = self._clock.start_of(numbers)
            if starts[-1] <= self._now and self._polarity_matches(events, numbers, starts):
                self.why_unlocked = None
                yield Cycle(events, starts, int(numbers[0]) % len(self._pattern))

    def _acquire(self) -> None:
        assert self._since is not None
        pattern, events = self._pattern, self._events()
        self._since = max(self._since, self._now - 2 * self._needed)
        try:
            clock = self._clock_from_triggers() or search(pattern, events, self._since, self._now)
            numbers = range(
                *(
                    clock.first_step_after(t)
                    for t in (self._since + self._search_window, self._now - self._search_window)
                )
            )
            # The light may have come on or gone off within these events.
            runs: list[dict[int, Nanoseconds]] = [{}]
            for number, t in self._measure(clock, events, numbers):
                runs[-1:] = [runs[-1], {}] if t is None else [runs[-1] | {number: t}]
            self._onsets = max(runs, key=len)
            if len(self._onsets) < pattern.rising.sum() + (len(runs) > 1):
                raise NoLock(_NO_FLASHES)
            self._clock, self._next = self._refit(clock), min(self._onsets)
        except NoLock as why:
            self._lose(str(why), resume_at=self._now - self._needed + pattern.period // 4)

    def _follow(self) -> Iterator[Cycle]:
        pattern = self._pattern
        # A cycle runs from one rising step to the same one again, which shows that the light lasted throughout.
        while self._clock and self._clock.start_of(self._next + len(pattern)) + 2 * self._search_window <= self._now:
            events, numbers = self._events(), self._next + np.arange(len(pattern) + 1)
            try:
                for number, t in self._measure(self._clock, events, range(self._next + 1, numbers[-1] + 1)):
                    if t is None:
                        raise NoLock(_NO_FLASHES)
                    self._onsets[number] = t
                self._clock = self._refit(self._clock)
                cycle = self._cycle(self._clock, events, numbers)
            except NoLock as why:
                self._lose(str(why), resume_at=int(self._clock.start_of(self._next + 1)))
                return
            self._next, self.why_unlocked, self._ever_locked = int(numbers[-1]), None, True
            kept = max(2 * len(pattern), 6 * len(pattern) // int(pattern.rising.sum()))
            self._onsets = {number: t for number, t in self._onsets.items() if number >= self._next - kept}
            self._forget(int(cycle.starts[-1]) - 2 * self._search_window)
            yield cycle

    def _cycle(self, clock: LightClock, events: Events, numbers: NDArray[np.int64]) -> Cycle:
        measured, times = map(np.array, zip(*sorted(self._onsets.items()), strict=True))
        strays = times - clock.start_of(measured)
        starts, jitter, lead = clock.start_of(numbers), float(strays.std()), None
        if jitter > self._search_window / 20:  # A steadier light is trusted over the measurement of any one step.
            starts += np.interp(numbers, measured, strays).astype(np.int64)
        if (wired := self._clock_from_triggers()) is not None:
            zero = numbers[numbers % len(self._pattern) == 0][0]
            lead = min((int(clock.start_of(zero)) - t for t in self._triggers), key=abs)
            if abs(lead) > self._search_window:
                lead = None
            elif self._trigger_lead is not None:
                pulse = int(clock.start_of(zero)) - lead
                starts = LightClock(self._pattern, pulse + self._trigger_lead, wired.clock_ratio).start_of(
                    numbers - zero
                )
        if not self._polarity_matches(events, numbers, starts):
            raise NoLock("the events do not rise and fall as the pattern does")
        return Cycle(events, starts, int(numbers[0]) % len(self._pattern), jitter, lead)

    def _measure(self, clock: LightClock, events: Events, numbers: range) -> Iterator[tuple[int, Nanoseconds | None]]:
        for number in numbers:
            if self._pattern.rising[number % len(self._pattern)]:
                yield number, onset(events, int(clock.start_of(number)), self._search_window)

    def _refit(self, clock: LightClock) -> LightClock:
        clock = clock.through(np.array(list(self._onsets)), np.array(list(self._onsets.values())))
        if abs(clock.clock_ratio - 1) > MAX_CLOCK_ERROR:
            raise NoLock(f"the light's period is {clock.clock_ratio - 1:+.1%} off the pattern's")
        return clock

    def _clock_from_triggers(self) -> LightClock | None:
        if len(self._triggers) < 2 or self._now - self._triggers[-1] > 2 * self._pattern.period:
            return None
        clock_ratio = (self._triggers[-1] - self._triggers[-2]) / self._pattern.period
        return (
            LightClock(self._pattern, self._triggers[-1], clock_ratio)
            if abs(clock_ratio - 1) <= MAX_CLOCK_ERROR
            else None
        )

    def _polarity_matches(self, events: Events, numbers: NDArray[np.int64], starts: NDArray[np.int64]) -> bool:
        """Mains flicker and motion fire ON and OFF alike. The pattern's steps do not."""
        counts, steps = step_counts(events, starts), numbers[:-1] % len(self._pattern)
        rise, fall = counts[self._pattern.rising[steps]].sum(0), counts[self._pattern.falling[steps]].sum(0)
        return bool(rise[0] > 2 * rise[1] and fall[1] >= 2 * fall[0])

    def _lose(self, why: str, resume_at: Nanoseconds) -> None:
        self.why_unlocked, self._clock, self._since = why, None, resume_at
        self._forget(resume_at)

    def _forget(self, until: Nanoseconds) -> None:
        self._packets = [self._events().split(until)[1]]

    def _events(self) -> Events:
        if len(self._packets) != 1:
            self._packets = [Events.join(self._packets).in_order()]
        return self._packets[0]
