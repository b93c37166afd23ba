"""How many events a sensor can put out, and which patterns leave it time to."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.pattern import Pattern

SATURATED = 0.8
"""A step that keeps the readout busy for this share of its length has lost events."""

_UNLIMITED = 1e12
_RATES = {(240, 180): 12e6, (346, 260): 12e6, (320, 240): 100e6, (640, 480): 165e6}
_TYPICAL_AMBIENT = 0.03


def readout_rate(size: tuple[int, int], stated: float) -> float:
    """Events per second: as stated or, for 0, that of the iniVation camera of this size. Others have no limit."""
    return stated or _RATES.get(size, _UNLIMITED)


def loads(pattern: Pattern, size: tuple[int, int], rate: float, threshold: float) -> NDArray[np.float64]:
    """For each step, the share of its length that a grey scene's events would keep the readout busy."""
    levels = np.log(np.mean(pattern.colours, axis=1) + _TYPICAL_AMBIENT)
    # A pixel comes to rest short of its next event, on the way up and on the way down.
    events = size[0] * size[1] * (np.abs(levels - np.roll(levels, 1)) / threshold - 1).clip(0)
    return events / rate / np.array(pattern.durations) * SECOND
