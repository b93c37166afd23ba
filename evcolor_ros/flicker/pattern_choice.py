"""Choosing the fastest pattern that the sensor's readout can carry.

A step of the light fires all pixels at once, and the readout needs a while to send their events:

    load = time for which the readout is busy / duration of the step

The candidates have the same colours and differ only in their durations. So the busy time is about the same for all of
them, and the load measured under one gives the load under each.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.rig import SATURATED

CANDIDATES = ("fast", "medium", "slow")
"""Fastest first."""

_HEADROOM = 1.5  # A calibration fixes the pattern, and a colourful scene can load the readout more than a chart.
_TYPICAL_AMBIENT = 0.03  # The room's light, as a share of the RGB light's white.


class PatternChooser:
    def __init__(self, candidates: Sequence[Pattern]) -> None:
        """`candidates` are those of CANDIDATES that the light can play."""
        self._candidates = candidates
        self.choice: Pattern | None = None
        """None until a load has been measured."""

    def predict(self, size: tuple[int, int], readout_rate: float, threshold: float) -> Pattern:
        """The pattern to begin with: the fastest that a grey scene would fit, at this contrast threshold."""
        grey_levels = np.mean(self._candidates[0].colours, axis=1) + _TYPICAL_AMBIENT
        log_changes = np.abs(np.log(grey_levels / np.roll(grey_levels, 1)))
        # A pixel comes to rest short of its next event, on the way up and on the way down.
        events_per_pixel = (log_changes / threshold - 1).clip(0)
        width, height = size
        return self._fastest_for(events_per_pixel * width * height / readout_rate * SECOND)

    def measure(self, playing: Pattern, loads: ArrayLike) -> Pattern:
        """Take the load that each step of `playing` was seen to cause, and return the pattern to play from now on.

        After the first measurement only saturation changes the choice, and only to a slower pattern. So the choice
        cannot oscillate, and stays the same from one calibration scene to the next.
        """
        if self.choice is None or np.max(loads) >= SATURATED:
            busy_times = np.multiply(loads, playing.durations)
            self.choice = self._fastest_for(_HEADROOM * busy_times)
        return self.choice

    def _fastest_for(self, busy_times: NDArray[np.float64]) -> Pattern:
        """`busy_times` has each step's, in nanoseconds. If no candidate fits, this is the slowest."""
        for pattern in self._candidates:
            if np.max(busy_times / pattern.durations) < SATURATED:
                return pattern
        return self._candidates[-1]
