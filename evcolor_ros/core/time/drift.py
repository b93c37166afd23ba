"""Events kept in step with a frame camera that is stamped by the host.

Most drivers read the host's clock once, at their start, and add the sensor's own time to it. The sensor's crystal is
off by up to 100 ppm, or 360 ms an hour. The delay from stamp to arrival changes by the same amount, so

    drift = the least (arrival time - stamp) of the last window - that of the first window

The least delay is used because data can arrive late but never early. The constant part of the delay cancels.
"""

from dataclasses import replace

import numpy as np

from evcolor_ros.core.stream import Events
from evcolor_ros.core.time.clock_sync import slew
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

_WINDOW = 2 * SECOND  # Long enough to hold a punctual message, and short enough to lag by under 0.5 ms.
_MAX_SLEW = 300e-6  # More than any crystal drifts, and little enough that a passing backlog does no harm.
_MAX_STEP = 50 * MILLISECOND  # A larger change in one window is a pause, a loop or a replay at another speed.


class DriftCorrector:
    def __init__(self, earlier_drift: Nanoseconds = 0) -> None:
        """`earlier_drift` is what had built up before the first message, if that is known."""
        self._earlier_drift = earlier_drift
        self._events = _DriftEstimate()
        self._frames = _DriftEstimate()
        self._correction = 0
        self._last_sensor_t: Nanoseconds | None = None
        self._last_corrected_t = 0

    def observe_events(self, stamp: Nanoseconds, arrival: Nanoseconds) -> None:
        self._events.observe(stamp, arrival)

    def observe_frame(self, stamp: Nanoseconds, arrival: Nanoseconds) -> None:
        self._frames.observe(stamp, arrival)

    def correct(self, events: Events) -> Events:
        """The events, of which there must be some, on the frames' clock."""
        first, last = int(events.t[0]), int(events.t[-1])
        previous = self._last_sensor_t
        if previous is not None:
            self._correction += slew(self._wanted_correction() - self._correction, _MAX_SLEW * (last - previous))
        t = events.t + (self._earlier_drift + self._correction)
        if previous is not None and first >= previous:
            t = np.maximum(t, self._last_corrected_t)  # A falling correction must not put packets out of order.
        self._last_sensor_t = last
        self._last_corrected_t = int(t[-1])
        return replace(events, t=t)

    def _wanted_correction(self) -> Nanoseconds:
        """In a rig that is wired together, the frames are on the sensor's clock and drift with the events."""
        share_a_clock = abs(self._frames.drift - self._events.drift) < abs(self._frames.drift)
        return 0 if share_a_clock else self._events.drift


class _DriftEstimate:
    def __init__(self) -> None:
        self.drift = 0
        self._first_delay: Nanoseconds | None = None
        self._window_start: Nanoseconds | None = None
        self._least_delay = 0

    def observe(self, stamp: Nanoseconds, arrival: Nanoseconds) -> None:
        delay = arrival - stamp
        if self._window_start is not None and abs(stamp - self._window_start) < _WINDOW:
            self._least_delay = min(self._least_delay, delay)
            return
        if self._window_start is not None:
            self._finish_window()
        self._window_start = stamp
        self._least_delay = delay

    def _finish_window(self) -> None:
        if self._first_delay is None or abs(self._least_delay - self._first_delay - self.drift) > _MAX_STEP:
            self._first_delay = self._least_delay - self.drift
        self.drift = self._least_delay - self._first_delay
