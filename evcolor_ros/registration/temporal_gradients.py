"""The change in log intensity between pairs of frames, as the frame camera and the event camera each saw it.

For frames at t0 and t1, and a frame camera whose stamps are `delay` late,

    log I(t1) - log I(t0)  is proportional to  the sum of the polarities in (t0 - delay, t1 - delay].

Registration looks for the alignment and the delay under which the two sides agree.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.accumulation import count_events, net_events
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Floats, Frame, Image, Item, Reset, as_rgb
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.registration.registration import Camera

_PAIRS = 24
"""How many pairs of frames are compared."""
_MIN_FRAME_GAP = 18 * MILLISECOND
"""Closer frames are skipped, as too little changes between them."""
_MIN_FRAMES = 4
_BLACK_LEVEL = np.float32(13)
"""In 8-bit levels. Added before the logarithm, so that noise in the shadows does not dominate."""

# Reading stops at the first of these limits, which bound the time and the memory.
_MAX_DURATION = 30 * SECOND
_MAX_EVENTS = 40_000_000
_MAX_FRAMES = 400

# A pixel is hot if it fires more than this many times as often as its neighbourhood, plus a margin in events.
_HOT_RATIO = 5
_HOT_MARGIN = 20


class TemporalGradients:
    """Taken from the start of a stream, up to its first clock jump."""

    frame_camera: Camera
    frame_shrink: float
    """The frames are kept at this share of their size: at most twice as wide as the event sensor."""

    def __init__(self, items: Iterable[Item], event_camera: Camera) -> None:
        self.event_camera = event_camera
        times, greys, self._events = self._read(items)
        require(
            len(times) >= _MIN_FRAMES, f"Registration needs at least {_MIN_FRAMES} frames, and there are {len(times)}."
        )

        pair_starts = _most_changed_pairs(greys)
        self._spans = np.array([times[first : first + 2] for first in pair_starts])
        self.frame_changes: Floats = np.stack([_log_change(greys[first], greys[first + 1]) for first in pair_starts])
        """(pairs, height, width), at `frame_shrink` times the frames' size."""
        self._valid_mask = _not_hot(self._events, event_camera.size)

    def event_changes(self, frame_delay: Nanoseconds, every: int = 1) -> Floats:
        """The sum of the polarities over each pair, or one pair in `every`: (pairs, height, width)."""
        cuts = self._events.t.searchsorted(self._spans[::every] - frame_delay, "right")
        sums = np.stack([net_events(self._events[start:end], self.event_camera.size) for start, end in cuts])
        sums *= self._valid_mask
        return sums

    def _read(self, items: Iterable[Item]) -> tuple[list[Nanoseconds], list[Image], Events]:
        times: list[Nanoseconds] = []
        greys: list[Image] = []
        packets = []
        event_count = 0
        for item in items:
            if isinstance(item, Events):
                packets.append(item)
                event_count += len(item)
            elif isinstance(item, Frame) and (not times or item.t - times[-1] >= _MIN_FRAME_GAP):
                self.frame_camera = Camera(item.size, item.intrinsics)
                shrink = min(1.0, 2 * self.event_camera.size[0] / item.size[0])
                self.frame_shrink = shrink
                grey = cv2.cvtColor(as_rgb(item.image), cv2.COLOR_RGB2GRAY)
                grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
                greys.append(np.asarray(grey, np.uint8))
                times.append(item.t)
            if event_count > _MAX_EVENTS or len(times) >= _MAX_FRAMES:
                break
            if times and (isinstance(item, Reset) or times[-1] - times[0] > _MAX_DURATION):
                break
        return times, greys, Events.join(packets).in_order()


def band_pass(planes: Floats, sigma: float) -> Floats:
    """Keep the structure of about `sigma` pixels, which both cameras resolve and flicker does not touch."""
    side = 2 * round(4 * sigma) + 1
    return np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) - cv2.blur(plane, (side, side)) for plane in planes])


def _most_changed_pairs(greys: list[Image]) -> list[int]:
    """From each stretch of the recording, the index of the frame that differs most from the next."""
    differences = np.array([cv2.norm(a, b, cv2.NORM_L2) for a, b in zip(greys, greys[1:], strict=False)])
    stretches = np.array_split(np.arange(len(differences)), min(_PAIRS, len(differences)))
    return [stretch[differences[stretch].argmax()] for stretch in stretches]


def _log_change(before: Image, after: Image) -> Floats:
    """Taking off the median removes a change of exposure, which no event reports."""
    change = np.log(_BLACK_LEVEL + after) - np.log(_BLACK_LEVEL + before)
    return change - np.median(change)


def _not_hot(events: Events, size: tuple[int, int]) -> NDArray[np.bool_]:
    counts = np.zeros((size[1], size[0], 2), np.int32)
    count_events(events, counts)
    totals = counts.sum(axis=2).astype(np.float32)
    return totals <= _HOT_MARGIN + _HOT_RATIO * cv2.blur(totals, (5, 5))
