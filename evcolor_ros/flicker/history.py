"""Earlier cycles, averaged into the newest, so that a still or tracked scene gets cleaner with time.

For each pixel, after moving the mean along the flow:

    n = min(n + 1, MAX_CYCLES), or 1 where the new colour differs from the mean by more than noise
    mean += (colour - mean) / n
"""

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate
from evcolor_ros.flicker.motion import Motion

_MAX_CYCLES = 10
_MAX_MOVING_CYCLES = 4  # Each warp blurs a little, and errors of the flow add up.
_WINDOW = (5, 5)
# A change counts from this many standard deviations of the noise: in one pixel, or in the mean of a window.
_PIXEL_CHANGE = 5
_WINDOW_CHANGE = 1.3
_MIN_NOISE_SHARE = 0.15  # Of the variance. Less would take every tiny change for a new scene.
_MEDIAN_OF_CHI_SQUARED = 2.37  # With three degrees of freedom.
_SUM_OF_CHANNELS = np.ones((1, 3))


class History:
    def __init__(self) -> None:
        self._state: Floats | None = None  # (height, width, 4): the mean colour, and the number of cycles in it.

    def clear(self) -> None:
        self._state = None

    def fuse(self, estimate: ColourEstimate, motion: Motion) -> ColourEstimate:
        """The estimate, averaged with the earlier ones."""
        if estimate.log_sigma is None:
            return estimate
        if self._state is None or motion.periods_back is None:
            self._state = np.dstack([estimate.colours, np.ones(motion.is_moving.shape, np.float32)])
            return estimate
        *channels, count = cv2.split(motion.warp(self._state))
        count = np.maximum(count, 0)  # Cubic interpolation overshoots.
        difference = estimate.colours - cv2.merge(channels)

        # Part of sigma is the same in every cycle, such as a pixel's own threshold. Only the rest averages out.
        in_sigmas = difference * cv2.exp(-estimate.log_sigma)
        expected = 1 + 1 / np.maximum(count, 1)
        surprise = _squared_norm(in_sigmas) / expected
        noise_share = float(np.clip(np.median(surprise[::4, ::4]) / _MEDIAN_OF_CHI_SQUARED, _MIN_NOISE_SHARE, 1))

        window_surprise = _squared_norm(np.asarray(cv2.blur(in_sigmas, _WINDOW))) / expected
        window_changed = cv2.dilate(window_surprise, np.ones((3, 3))) > noise_share * _WINDOW_CHANGE**2
        has_changed = window_changed | (surprise > noise_share * _PIXEL_CHANGE**2) | (count < 0.9)
        limit = np.where(motion.is_moving, np.float32(_MAX_MOVING_CYCLES), np.float32(_MAX_CYCLES))
        count = np.where(has_changed, np.float32(1), np.minimum(count + 1, limit))

        colours = estimate.colours - difference * cv2.merge([1 - 1 / count] * 3)
        self._state = np.asarray(cv2.merge([*cv2.split(colours), count]))
        variance_left = 1 - noise_share + noise_share / count
        log_sigma = estimate.log_sigma + cv2.merge([0.5 * np.log(variance_left)] * 3)
        return estimate._replace(colours=colours, log_sigma=log_sigma)


def _squared_norm(image: Floats) -> Floats:
    return np.asarray(cv2.transform(image * image, _SUM_OF_CHANNELS))
