"""What the demo's drive does to its frame camera: a rough stretch that blurs it, a tunnel, and the glare beyond."""

import math

import numpy as np

from evcolor_ros.core.stream import Frame
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.simulation.frame_failures import DARK_GAIN, READ_NOISE, Exposure

# Each from its start to its end, in seconds of the drive.
ROUGH_ROAD = (2.0, 4.2)
TUNNEL = (5.0, 7.5)
GLARE = (7.5, 9.2)

_BLUR_EXPOSURE = 45 * MILLISECOND
_GLARE_GAIN = 6.0
_DIMMING_S = 0.3
"""How long the light takes to fall at the tunnel's entrance."""
_RECOVERY_S = 0.6
"""How long auto-exposure takes to bring the glare down, once it has begun to."""
_SHAKE_RAD = 0.03
_SHAKE_HZ = 1.8


def hazard_at(seconds: float) -> str | None:
    """What is wrong with the frames at this time, as a caption."""
    for name, (start, end) in {"motion blur": ROUGH_ROAD, "dark tunnel": TUNNEL, "glare": GLARE}.items():
        if start <= seconds < end:
            return name
    return None


def hazard_plan(_: Frame, seconds: float) -> Exposure:
    if ROUGH_ROAD[0] <= seconds < ROUGH_ROAD[1]:
        return Exposure(duration=_BLUR_EXPOSURE)
    if TUNNEL[0] <= seconds < TUNNEL[1]:
        darkness = min((seconds - TUNNEL[0]) / _DIMMING_S, 1)
        return Exposure(gain=DARK_GAIN**darkness, read_noise=READ_NOISE)
    if GLARE[0] <= seconds < GLARE[1]:
        return Exposure(gain=_GLARE_GAIN ** min((GLARE[1] - seconds) / _RECOVERY_S, 1))
    return Exposure()


def shake(seconds: float) -> tuple[float, float]:
    """The camera's extra yaw and pitch on the rough road, in radians."""
    start, end = ROUGH_ROAD
    amplitude = _SHAKE_RAD * float(np.interp(seconds, [start, start + 0.3, end - 0.3, end], [0, 1, 1, 0]))
    phase = 2 * math.pi * _SHAKE_HZ * seconds
    return amplitude * math.sin(phase), 0.5 * amplitude * math.cos(phase)
