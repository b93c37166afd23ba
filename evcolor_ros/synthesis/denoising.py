"""Averages away a fixed camera's noise over its key-frames, with a Kalman filter for each pixel.

    variance += motion + drift            in units of the frames' noise variance
    gain      = variance / (variance + 1)
    mean     += gain * (key-frame - mean)

`motion` is by how much the local difference from the mean exceeds what noise would give, so that whatever has changed
is taken from the new key-frame at once.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats, Image

_WINDOW = (5, 5)
_NOISE_MARGIN = 1.5
_DRIFT = 0.03
"""This limits the average to about six key-frames."""
_MAX_NOISE_LEVELS = 8
"""A larger typical difference is not noise, but a change of exposure or of the whole scene."""
_SAMPLE_STRIDE = 7


class TemporalAverage(NamedTuple):
    image: Image
    variance: Floats | float = 1.0
    """(H, W)."""

    def updated(self, keyframe: Image) -> "TemporalAverage":
        if keyframe.shape != self.image.shape:
            return TemporalAverage(keyframe)
        difference = cv2.absdiff(keyframe, self.image)
        if difference.ndim == 3:
            difference = cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY)
        power = np.asarray(cv2.sqrBoxFilter(difference, cv2.CV_32F, _WINDOW), np.float32)
        relative_power = power / (1 + self.variance)
        noise = float(np.median(relative_power[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]))
        if not 0 < noise < _MAX_NOISE_LEVELS**2:
            return TemporalAverage(keyframe)

        motion = (relative_power / noise - _NOISE_MARGIN).clip(0) * (1 + self.variance)
        variance = self.variance + motion + _DRIFT
        gain = np.asarray(variance / (variance + 1), np.float32)
        return TemporalAverage(np.asarray(cv2.blendLinear(keyframe, self.image, gain, 1 - gain), np.uint8), gain)
