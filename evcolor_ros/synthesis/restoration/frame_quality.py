"""Judges whether a key-frame is clipped or lost in noise, and how its levels map to the restored picture's range."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.synthesis.restoration.event_counts import CELL

CLIPPED_LEVEL = 248
"""Fixed-pattern noise keeps some saturated pixels below 255."""

# Glare. Shares are of the picture's area.
_CLIPPED_SHARES = (0.04, 0.1)
"""Restoration fades in between these. Lamps and reflections clip in any good frame."""
_MOSTLY_CLIPPED = 0.33
_MAX_HIGHLIGHT_RANGE = 0.65
"""The share of the output range that the clipped part gets if it fills the picture."""
_HIGHLIGHT_EXPONENT = 0.6
"""Below 1, so that a small clipped part, such as a tunnel's exit, gets enough range to be seen."""

# Darkness. Levels are 8-bit.
_DARK_LEVELS = (64, 40)
"""Restoration fades in as the brightest parts of the frame fall from the first to the second."""
_DARK_CONTRASTS = (22, 10)
"""The same for the frame's contrast, in standard deviations of its noise or in levels, whichever is less."""
_BLOCK = 8
"""Pixels a side that are averaged, to see the contrast beneath the noise."""
_PERCENTILES = (2, 98)
_NOISE_CONTRAST = 4.1 / _BLOCK
"""The contrast that noise of unit deviation has between those percentiles."""
_MIN_CONTRAST = 0.55
"""In standard deviations of the noise. No frame is amplified further than one of this contrast."""
_QUANTISATION_NOISE = 0.3
_DARK_RANGE = (0.12, 0.88)
"""Where the percentiles of a dark frame land in the restored picture."""
_ADAPTATION = 0.25
"""How far the range moves towards each new dark frame's."""
_LIGHT_CHANGE = 1.6

# Events.
_EDGE_EVENTS = 4
"""So many net events in a cell are an edge that moves, and not noise."""
_MIN_EDGE_SHARE = 0.003
_MIN_HIDDEN_EDGES = 0.1
"""The share of the moving edges that must lie deep in the clipped part, unless that is much of the picture."""


@dataclass(frozen=True)
class FrameQuality:
    """A level l of the frame stands for `gain * l + offset` in the restored picture, where white is 1."""

    gain: float = 1 / 255
    offset: float = 0.0
    noise: float = 0.0
    """Its standard deviation, in the restored picture's range."""
    clipped_share: float = 0.0
    """Zero unless it is large enough to restore."""
    darkness: float = 0.0
    """From 0 to 1: how far the frame is to be replaced by the restored picture, for want of light."""
    is_blank: bool = False
    """It shows nothing but noise, or nothing but white."""
    is_provisional: bool = False
    """It is the first, so the events have had no time to show what it hides. The next one is judged afresh."""

    @property
    def is_good(self) -> bool:
        return self.clipped_share == 0 and self.darkness == 0

    @property
    def is_lost(self) -> bool:
        """Too little is left for it to serve as a key-frame, even when filled in."""
        return self.darkness == 1 or self.clipped_share > _MOSTLY_CLIPPED

    def steadied(self, earlier: "FrameQuality") -> "FrameQuality":
        """A dark frame's range is measured through noise, so it follows the last one's unless the light has changed."""
        has_same_light = 1 / _LIGHT_CHANGE < self.gain / earlier.gain < _LIGHT_CHANGE
        if not (self.darkness and earlier.darkness and has_same_light):
            return self
        gain = earlier.gain + _ADAPTATION * (self.gain - earlier.gain)
        offset = earlier.offset + _ADAPTATION * (self.offset - earlier.offset)
        return replace(self, gain=gain, offset=offset, noise=self.noise * gain / self.gain)


GOOD = FrameQuality()
BLANK = FrameQuality(darkness=1.0, is_blank=True)


def assess(image: Image, thumbnail: Floats) -> FrameQuality:
    """`thumbnail` is the mean luma of each cell, from 0 to 255."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    clipped_share = float(np.count_nonzero(grey >= CLIPPED_LEVEL) / grey.size)
    if clipped_share > _CLIPPED_SHARES[0]:
        highlight_range = _MAX_HIGHLIGHT_RANGE * clipped_share**_HIGHLIGHT_EXPONENT
        highlight_range *= _ramp(clipped_share, *_CLIPPED_SHARES)
        gain = (1 - highlight_range) / 255
        return FrameQuality(gain, noise=gain, clipped_share=clipped_share, is_blank=clipped_share == 1)

    if min(grey.shape) < 2 * _BLOCK or thumbnail.mean() >= _DARK_LEVELS[0]:
        return GOOD
    blocks = cv2.resize(thumbnail, None, fx=CELL / _BLOCK, fy=CELL / _BLOCK, interpolation=cv2.INTER_AREA)
    darkest, brightest = np.percentile(np.asarray(blocks, np.float32), _PERCENTILES)
    if brightest >= _DARK_LEVELS[0]:
        return GOOD

    noise = _noise_level(grey.astype(np.float32))
    contrast = np.sqrt(max((brightest - darkest) ** 2 - (_NOISE_CONTRAST * noise) ** 2, 0))
    darkness = _ramp(brightest, *_DARK_LEVELS) * _ramp(contrast / max(noise, 1), *_DARK_CONTRASTS)
    if darkness == 0:
        return GOOD
    gain = (_DARK_RANGE[1] - _DARK_RANGE[0]) / max(contrast, _MIN_CONTRAST * max(noise, 1))
    offset = np.mean(_DARK_RANGE) - gain * (darkest + brightest) / 2
    is_blank = bool(contrast < _NOISE_CONTRAST * noise / 2)
    return FrameQuality(float(gain), float(offset), float(gain * noise), darkness=darkness, is_blank=is_blank)


def moving_edges(net_per_cell: Floats) -> NDArray[np.bool_]:
    return np.abs(net_per_cell) >= _EDGE_EVENTS


def hides_motion(quality: FrameQuality, thumbnail: Floats, edges: NDArray[np.bool_]) -> bool:
    """Whether some `moving_edges` do not show in the frame. A white sky hides none, and is best left as it is."""
    rows, columns = thumbnail.shape
    edges = edges[:rows, :columns]
    hidden = edges
    if quality.clipped_share:
        # The margin of one cell leaves out the outlines of what moves in front of the clipped part.
        hidden = edges & (cv2.erode(thumbnail, np.ones((3, 3), np.uint8)) >= CLIPPED_LEVEL)
    least = _MIN_EDGE_SHARE if quality.is_lost else max(_MIN_EDGE_SHARE, _MIN_HIDDEN_EDGES * edges.mean())
    return bool(hidden.mean() > least)


def _noise_level(levels: Floats) -> float:
    """Immerkaer's estimate: this mask cancels smooth shading, and multiplies the deviation of white noise by 6."""
    second_difference = np.array([1, -2, 1], np.float32)
    residual = cv2.sepFilter2D(levels, -1, second_difference, second_difference)
    return max(float(np.abs(residual).mean() * np.sqrt(np.pi / 2) / 6), _QUANTISATION_NOISE)


def _ramp(value: float, zero_at: float, one_at: float) -> float:
    return float(np.clip((value - zero_at) / (one_at - zero_at), 0, 1))
