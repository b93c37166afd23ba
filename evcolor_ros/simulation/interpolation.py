"""Ordinary frames made smooth enough for event pixels to watch."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from evcolor_ros.core.image.resample import MIN_FLOW_SIDE, optical_flow, pixel_grid, sample
from evcolor_ros.core.stream import Frame, as_rgb
from evcolor_ros.simulation.video_to_events import Footage, Subframe

_PIXELS_PER_GLIMPSE = 1.5
_MAX_GLIMPSES = 24


def interpolated(frames: Footage) -> Footage:
    """Follow the optical flow from each frame to the next, so that edges sweep instead of fading.

    Footage that has its own glimpses passes through.
    """
    previous = None
    for frame in frames:
        if isinstance(previous, Frame) and isinstance(frame, Frame):
            yield from _between(previous, frame)
        yield (previous := frame)


def _between(start: Frame, end: Frame) -> Iterator[Subframe]:
    if start.image.shape != end.image.shape or min(start.image.shape[:2]) < MIN_FLOW_SIDE:
        return
    first, last = (cv2.cvtColor(as_rgb(frame.image), cv2.COLOR_RGB2GRAY) for frame in (start, end))
    forward, backward = optical_flow(first, last), optical_flow(last, first)
    steps = min(math.ceil(np.quantile(np.abs(forward), 0.99) / _PIXELS_PER_GLIMPSE), _MAX_GLIMPSES)
    grid = pixel_grid(start.size).astype(np.float32)
    for step in range(1, steps):
        share = step / steps
        motion = (1 - share) * forward - share * backward
        early, late = (
            sample(frame.image, grid + along * motion, extend=True)
            for frame, along in ((start, -share), (end, 1 - share))
        )
        image = np.asarray(cv2.addWeighted(early, 1 - share, late, share, 0), np.uint8)
        yield Subframe(start.t + (end.t - start.t) * step // steps, image)
