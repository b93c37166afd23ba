"""Earlier cycles, averaged into the newest, so that a still or tracked scene gets cleaner with time.

For each pixel, after moving the mean along the flow:

    n = min(n + 1, MAX_CYCLES), or 1 where the new colour differs from the mean by more than noise
    mean += (colour - mean) / n
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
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
_COUNT = 3  # The plane of the state after the colour.
_SUM_OF_CHANNELS = np.ones((1, 3))


class TemporalAverage:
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
        state = motion.warp(self._state)
        sigma = np.exp(estimate.log_sigma)
        in_sigmas = _difference_in_sigmas(estimate.colours, sigma, state)

        # Part of sigma is the same in every cycle, such as a pixel's own threshold. Only the rest averages out.
        chi_squared = _squared_norm(in_sigmas)
        noise_share = float(np.clip(np.median(chi_squared[::4, ::4]) / _MEDIAN_OF_CHI_SQUARED, _MIN_NOISE_SHARE, 1))
        window_chi_squared = cv2.dilate(_squared_norm(np.asarray(cv2.blur(in_sigmas, _WINDOW))), np.ones((3, 3)))
        has_changed = (chi_squared > noise_share * _PIXEL_CHANGE**2) | (
            window_chi_squared > noise_share * _WINDOW_CHANGE**2
        )

        colours = np.empty_like(estimate.colours)
        _update(state, estimate.colours, has_changed, motion.is_moving, colours)
        self._state = state
        log_shrink = 0.5 * np.log(1 - noise_share + noise_share / state[..., _COUNT])
        return estimate._replace(colours=colours, log_sigma=estimate.log_sigma + cv2.merge([log_shrink] * 3))


def _squared_norm(image: Floats) -> Floats:
    return np.asarray(cv2.transform(image * image, _SUM_OF_CHANNELS))


@kernel(fastmath=True, error_model="numpy")
def _difference_in_sigmas(colours: Floats, sigma: Floats, state: Floats) -> Floats:
    """The new colours less the mean, in standard deviations of that difference."""
    in_sigmas = np.empty_like(colours)
    for y in range(colours.shape[0]):
        for x in range(colours.shape[1]):
            widening = np.sqrt(1 + 1 / max(state[y, x, _COUNT], 1))
            for channel in range(3):
                difference = colours[y, x, channel] - state[y, x, channel]
                in_sigmas[y, x, channel] = difference / (widening * sigma[y, x, channel])
    return in_sigmas


@kernel(fastmath=True, error_model="numpy")
def _update(
    state: Floats, colours: Floats, has_changed: NDArray[np.bool_], is_moving: NDArray[np.bool_], means: Floats
) -> None:
    """Add the colours to the state, and copy its new means out."""
    for y in range(colours.shape[0]):
        for x in range(colours.shape[1]):
            is_new_in_view = state[y, x, _COUNT] < 0.9
            count = min(state[y, x, _COUNT] + 1, _MAX_MOVING_CYCLES if is_moving[y, x] else _MAX_CYCLES)
            if has_changed[y, x] or is_new_in_view:
                count = 1
            state[y, x, _COUNT] = count
            for channel in range(3):
                state[y, x, channel] += (colours[y, x, channel] - state[y, x, channel]) / count
                means[y, x, channel] = state[y, x, channel]
