"""Stamps that count from a sensor's own start, mapped to the host's clock.

    host time = sensor time + offset,    offset = min(arrival time - sensor time) over the last second or two

Data can arrive late but never early, so the least delay is the best estimate of the offset.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Progress, Trigger
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

Stamped = TypeVar("Stamped", bound=Events | Frame | Progress | Trigger)

_WINDOW = SECOND  # The least delay is taken over the current window and the one before.
_MAX_SLEW = 0.02  # The offset moves by at most this share of the time that passes, so that stamps stay smooth.
_STEP_BACK = 100 * MILLISECOND  # A clock that falls by more has been restarted or set.
_STEP_FORWARD = SECOND  # An error this large would take too long to slew away.


class ClockSync:
    def __init__(self, *, monotonic: bool) -> None:
        """If the host's clock steps back, a `monotonic` mapping follows by running slow. If not, it steps back too."""
        self._monotonic = monotonic
        self.offset = 0
        """What is added to the sensor's stamps."""
        self._last_sensor_t: Nanoseconds | None = None
        self._least_delays: dict[int, Nanoseconds] = {}  # By the number of the window.
        self._last_event_t = 0  # On the host's clock.

    def observe(self, sensor_t: Nanoseconds, host_t: Nanoseconds) -> None:
        """Note that data stamped up to `sensor_t` was at hand at `host_t`."""
        elapsed = 0 if self._last_sensor_t is None else sensor_t - self._last_sensor_t
        restarted = self._last_sensor_t is None or elapsed < -_STEP_BACK
        self._last_sensor_t = sensor_t
        if restarted:
            self._least_delays = {}
        error = self._least_delay(sensor_t, host_t - sensor_t) - self.offset

        host_stepped_back = error < -_STEP_BACK and not self._monotonic
        if restarted or host_stepped_back or error > _STEP_FORWARD:
            self.offset += error
            if not self._monotonic:
                self._last_event_t = 0
        else:
            self.offset += slew(error, _MAX_SLEW * elapsed)

    def restart(self) -> None:
        """The sensor's clock has started afresh."""
        self._last_sensor_t = None

    def map(self, item: Stamped) -> Stamped:
        """`item` on the host's clock. No event is put before one that was mapped earlier."""
        t: Any = item.t + self.offset
        if isinstance(item, Events) and len(item):
            t = np.maximum(t, self._last_event_t)
            self._last_event_t = int(t[-1])
        return replace(item, t=t)

    def _least_delay(self, sensor_t: Nanoseconds, delay: Nanoseconds) -> Nanoseconds:
        window = sensor_t // _WINDOW
        self._least_delays = {number: least for number, least in self._least_delays.items() if number >= window - 1}
        self._least_delays[window] = min(delay, self._least_delays.get(window, delay))
        return min(self._least_delays.values())


def slew(error: Nanoseconds, limit: float) -> Nanoseconds:
    """As much of `error` as `limit` allows, in either direction."""
    largest = max(round(limit), 0)
    return min(max(error, -largest), largest)
