"""Events summed into frames, as both estimators of Cohen et al. take them (their section 3.3)."""

import numpy as np

from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern

FRAMES_PER_FLASH = 32
_FRAME_RATE_HZ = 600


def flashes(pattern: Pattern) -> list[int]:
    """The steps in which the light is on."""
    return [step for step, colour in enumerate(pattern.colours) if any(colour)]


def frame_length(pattern: Pattern) -> Nanoseconds:
    """The paper's, unless a step is too short for all its frames."""
    return min(SECOND // _FRAME_RATE_HZ, min(pattern.durations) // FRAMES_PER_FLASH)


def event_frames(events: Events, size: tuple[int, int], start: Nanoseconds, length: Nanoseconds, count: int) -> Floats:
    """Sums of polarities in consecutive windows, with shape (count, height, width)."""
    bounds = events.t.searchsorted(start + length * np.arange(count + 1))
    return np.stack([net_events(events[first:last], size) for first, last in zip(bounds, bounds[1:], strict=False)])
