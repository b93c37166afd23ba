"""A sensor's drifting clock, mapped to the host's."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Progress, Trigger
from evcolor_ros.core.units import SECOND, Nanoseconds

Stamped = TypeVar("Stamped", bound=Events | Frame | Progress | Trigger)

_WINDOW = SECOND
_MAX_SLEW = 0.02


class ClockMap:
    """Data can arrive late but never early, so the least delay seen lately is the best guess of the offset."""

    def __init__(self, *, monotonic: bool) -> None:
        """If the host's clock steps back, a `monotonic` map follows by running slow. Any other steps back too."""
        self._monotonic = monotonic
        self._offset = 0
        self._sensor_t: Nanoseconds | None = None
        self._least: dict[int, Nanoseconds] = {}
        self._floor = 0

    def observe(self, sensor_t: Nanoseconds, host_t: Nanoseconds) -> None:
        """Note that data stamped up to `sensor_t` was at hand at `host_t`."""
        restarted = self._sensor_t is None or sensor_t < self._sensor_t - _WINDOW // 10
        elapsed = 0 if self._sensor_t is None else max(sensor_t - self._sensor_t, 0)
        self._sensor_t, window, delay = sensor_t, sensor_t // _WINDOW, host_t - sensor_t
        self._least = {} if restarted else {w: least for w, least in self._least.items() if w >= window - 1}
        self._least[window] = min(delay, self._least.get(window, delay))

        error = min(self._least.values()) - self._offset
        if restarted or error > _WINDOW or (error < -_WINDOW // 10 and not self._monotonic):
            self._offset += error
            self._floor = self._floor if self._monotonic else 0
        else:
            limit = round(_MAX_SLEW * elapsed)
            self._offset += min(max(error, -limit), limit)

    def restart(self) -> None:
        """The sensor's clock has started afresh."""
        self._sensor_t = None

    def map(self, item: Stamped) -> Stamped:
        """`item` on the host's clock. No event is put before one that was mapped earlier."""
        t: Any = item.t + self._offset
        if isinstance(item, Events) and len(item):
            t = np.maximum(t, self._floor)
            self._floor = int(t[-1])
        return replace(item, t=t)
