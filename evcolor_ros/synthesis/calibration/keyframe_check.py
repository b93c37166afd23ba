"""Whether a key-frame shows the scene at all."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.stream import Floats, Image

THUMBNAIL_BLOCK = 4
"""Pixels a side."""

# A patch goes from seen to blind between these mean levels of 0 to 255.
_DARK_LEVELS = (12, 5)
_BRIGHT_LEVELS = (250, 254)
_MAX_BLIND_SHARE = 0.95
_MIN_SMOOTH_SHARE = 0.12
"""The share of an image's variance that survives in its thumbnail. For white noise it is 1 / 16."""
_MIN_NOISE_LEVELS = 16
"""An image whose standard deviation is lower is a plain surface, however noisy."""


class KeyframeFault(Enum):
    BLIND = "The key-frames are black or white. Check the lens cap and the frame camera's exposure."
    GARBAGE = "The key-frames show only noise. Check the frame camera's link and the image encoding."
    FROZEN = "The key-frames stay the same while the events show motion. The frame camera or its driver has frozen."


@dataclass(frozen=True, eq=False)
class KeyframeCheck:
    luma: Floats
    """A thumbnail, from 0 to 255: (H / 4, W / 4)."""
    blindness: Floats
    """The same size. 1 where the key-frame is black or clipped."""
    fault: KeyframeFault | None

    @classmethod
    def of(cls, image: Image) -> "KeyframeCheck":
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        luma = thumbnail(np.asarray(grey, np.float32))
        patches = np.asarray(cv2.blur(luma, (3, 3)), np.float32)  # A thin black line hides nothing.
        blindness = np.maximum(_ramp(patches, *_DARK_LEVELS), _ramp(patches, *_BRIGHT_LEVELS))
        spread = cv2.meanStdDev(grey)[1].item()

        fault = None
        if blindness.mean() > _MAX_BLIND_SHARE:
            fault = KeyframeFault.BLIND
        elif spread > _MIN_NOISE_LEVELS and luma.var() < _MIN_SMOOTH_SHARE * spread**2:
            fault = KeyframeFault.GARBAGE
        return cls(luma, blindness, fault)

    @property
    def log_luma(self) -> Floats:
        return np.asarray(np.log(self.luma / 255 + BLACK_LEVEL), np.float32)


def thumbnail(plane: Floats) -> Floats:
    """The mean of each whole block."""
    columns = max(plane.shape[1] // THUMBNAIL_BLOCK, 1)
    rows = max(plane.shape[0] // THUMBNAIL_BLOCK, 1)
    whole_blocks = plane[: rows * THUMBNAIL_BLOCK, : columns * THUMBNAIL_BLOCK]
    return np.asarray(cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)


def _ramp(levels: Floats, seen: float, blind: float) -> Floats:
    return np.asarray(((levels - seen) / (blind - seen)).clip(0, 1), np.float32)
