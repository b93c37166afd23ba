"""Footage is what the simulator films: frames, and pictures of the scene between them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from evcolor_ros.core.image.resample import MIN_FLOW_SIDE, optical_flow, pixel_grid, sample
from evcolor_ros.core.stream import Frame, Image, Reset, as_rgb
from evcolor_ros.core.units import Nanoseconds

_PIXELS_PER_SUBFRAME = 1.5
"""How far the fastest 1% of the picture may move from one subframe to the next."""
_MAX_STEPS_PER_FRAME = 24


@dataclass(frozen=True)
class Subframe:
    """The scene at an instant between two frames. Only the event pixels see it."""

    t: Nanoseconds
    image: Image


Footage = Iterable[Frame | Subframe | Reset]


def interpolated(footage: Footage) -> Iterator[Frame | Subframe | Reset]:
    """Add subframes along the optical flow between frames, so that edges sweep instead of fading.

    Footage that has its own subframes passes through.
    """
    previous = None
    for view in footage:
        if isinstance(previous, Frame) and isinstance(view, Frame):
            yield from _subframes(previous, view)
        yield view
        previous = view


def _subframes(start: Frame, end: Frame) -> Iterator[Subframe]:
    if start.image.shape != end.image.shape or min(start.size) < MIN_FLOW_SIDE:
        return
    first, last = (cv2.cvtColor(as_rgb(frame.image), cv2.COLOR_RGB2GRAY) for frame in (start, end))
    forward = optical_flow(first, last)
    backward = optical_flow(last, first)
    steps = min(math.ceil(np.quantile(np.abs(forward), 0.99) / _PIXELS_PER_SUBFRAME), _MAX_STEPS_PER_FRAME)
    grid = pixel_grid(start.size).astype(np.float32)
    for step in range(1, steps):
        share = step / steps
        motion = (1 - share) * forward - share * backward
        from_start = sample(start.image, grid - share * motion, extend=True)
        from_end = sample(end.image, grid + (1 - share) * motion, extend=True)
        image = np.asarray(cv2.addWeighted(from_start, 1 - share, from_end, share, 0), np.uint8)
        yield Subframe(start.t + (end.t - start.t) * step // steps, image)
