"""Events summed into frames, as both estimators of Cohen et al. take them."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern

FRAMES_PER_FLASH = 32
_FRAME_RATE = 600


def flashes(pattern: Pattern) -> list[int]:
    return [step for step, colour in enumerate(pattern.colours) if any(colour)]


def frame_length(pattern: Pattern) -> Nanoseconds:
    """The paper's, unless a step is too short for all its frames."""
    return min(SECOND // _FRAME_RATE, min(pattern.durations) // FRAMES_PER_FLASH)


def pseudo_frames(
    events: Events, size: tuple[int, int], start: Nanoseconds, length: Nanoseconds, frames: int
) -> NDArray[np.float32]:
    """Sums of polarities, with shape (frames, height, width)."""
    marks = events.t.searchsorted(start + length * np.arange(frames + 1))
    return np.stack([net_events(events[first:last], size) for first, last in zip(marks, marks[1:], strict=False)])
