"""Output times: the multiples of 1/rate, or a list."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction

from evcolor_ros.core.errors import require
from evcolor_ros.core.units import SECOND, Nanoseconds

MIN_RATE = 0.001  # Hz
MAX_RATE = 10_000  # Hz


def require_rate(rate: float) -> None:
    require(MIN_RATE <= rate <= MAX_RATE, f"A rate of {rate:g} Hz is out of range: use {MIN_RATE} to {MAX_RATE}.")


class Ticks:
    """The multiples of 1/rate, each given once."""

    def __init__(self, rate: float) -> None:
        require_rate(rate)
        self._period = SECOND / Fraction(str(rate))  # Exact: floats resolve only 0.2 µs at today's epoch.
        self._index: int | None = None  # The next tick, in periods since time zero.

    @property
    def started(self) -> bool:
        return self._index is not None

    def start(self, t: Nanoseconds) -> None:
        """Go on from the first tick at or after `t`."""
        self._index = math.ceil(t / self._period)

    def due(self, t: Nanoseconds) -> Iterator[Nanoseconds]:
        """The ticks up to `t` that have not been given yet. There are none before `start`."""
        while self._index is not None:
            tick = math.floor(self._index * self._period)
            if tick > t:
                return
            self._index += 1
            yield tick


class Times:
    """Like `Ticks`, for a list of times. Each is given once, in the order in which they were added."""

    def __init__(self, times: Iterable[Nanoseconds] = ()) -> None:
        self.waiting = deque(times)

    def due(self, t: Nanoseconds) -> Iterator[Nanoseconds]:
        while self.waiting and self.waiting[0] <= t:
            yield self.waiting.popleft()


class Playhead:
    """Turns stamps into a time that runs on when they jump, for pacing playback and ordering files."""

    def __init__(self) -> None:
        self._shift = 0
        self._now: Nanoseconds | None = None
        self._jumped = False

    def jump(self) -> None:
        """The next stamp does not continue the last."""
        self._jumped = True

    def at_rising(self, stamp: Nanoseconds, period: Nanoseconds) -> Nanoseconds:
        """The time to play `stamp` at, where any fall of the stamps is a jump. A jump takes one `period`."""
        if self._now is not None and stamp + self._shift < self._now:
            self._shift = self._now + period - stamp
        return self.at(stamp)

    def at(self, stamp: Nanoseconds) -> Nanoseconds:
        """The time to play `stamp` at, where the stamps are only roughly in order and `jump` announces each jump."""
        if self._jumped and self._now is not None:
            self._shift = self._now + 1 - stamp
        self._jumped = False
        shifted = stamp + self._shift
        self._now = shifted if self._now is None else max(self._now, shifted)
        return self._now
