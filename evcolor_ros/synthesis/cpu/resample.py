"""Warping and halving, which torch is slow at on a CPU. Images are contiguous float32 (C, H, W)."""

import numpy as np
from numba.extending import register_jitable

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.cpu.scalar_math import INLINE
from evcolor_ros.synthesis.models.elementwise import clamp, lerp

_ZERO = np.float32(0)
_QUARTER = np.float32(0.25)


@register_jitable(**INLINE)
def block_mean(image: Floats, channel: int, y: int, x: int) -> np.float32:
    """The mean of the 2x2 block that is pixel (y, x) at half size."""
    upper = image[channel, 2 * y, 2 * x] + image[channel, 2 * y, 2 * x + 1]
    lower = image[channel, 2 * y + 1, 2 * x] + image[channel, 2 * y + 1, 2 * x + 1]
    return _QUARTER * (upper + lower)


def _halve_row(y: int, image: Floats, out: Floats) -> None:
    for channel in range(out.shape[0]):
        for x in range(out.shape[2]):
            out[channel, y, x] = block_mean(image, channel, y, x)


@register_jitable(**INLINE)
def _upsample_row(y: int, coarse: Floats, factor: int, out: Floats) -> None:
    """Row `y` of the plane `coarse`, enlarged bilinearly."""
    rows, columns = coarse.shape
    position = min(max((y + 0.5) / factor - 0.5, 0.0), rows - 1.0)
    above = int(position)
    below = min(above + 1, rows - 1)
    down = np.float32(position - above)
    line = np.empty(columns + 2, np.float32)  # With each end repeated.
    for column in range(columns):
        line[column + 1] = lerp(coarse[above, column], coarse[below, column], down)
    line[0] = line[1]
    line[columns + 1] = line[columns]

    for phase in range(factor):
        position = (phase + 0.5) / factor + 0.5
        left = line[int(position) :]
        across = np.float32(position - int(position))
        for column in range(columns):
            out[np.uintp(column * factor + phase)] = lerp(left[column], left[column + 1], across)


def _warp_row(y: int, image: Floats, flow: Floats, scale: np.float32, out: Floats) -> None:
    channels, height, width = image.shape
    shift = np.empty((2, width), np.float32)
    for axis in range(2):
        _upsample_row(y, flow[axis], width // flow.shape[2], shift[axis])

    # Where to sample: the top left of four pixels, and the way from there.
    corners = np.empty(width, np.uint32)
    across = np.empty(width, np.float32)
    down = np.empty(width, np.float32)
    for x in range(width):
        u = clamp(np.float32(x) + scale * shift[0, x], _ZERO, np.float32(width - 1))
        v = clamp(np.float32(y) + scale * shift[1, x], _ZERO, np.float32(height - 1))
        left = min(np.floor(u), np.float32(width - 2))
        top = min(np.floor(v), np.float32(height - 2))
        across[x] = u - left
        down[x] = v - top
        # Clamped again as an integer, so that not even a NaN can lead outside the image.
        corners[x] = min(max(np.int32(top) * width + np.int32(left), 0), (height - 1) * width - 2)

    # Fetching is a loop of its own, so that the interpolation vectorises.
    upper = np.empty(2 * width, np.float32)
    lower = np.empty(2 * width, np.float32)
    for channel in range(channels):
        pixels = image[channel].reshape(-1)
        for x in range(width):
            corner = np.uintp(corners[x])
            under = corner + np.uintp(width)
            upper[2 * x], upper[2 * x + 1] = pixels[corner], pixels[corner + np.uintp(1)]
            lower[2 * x], lower[2 * x + 1] = pixels[under], pixels[under + np.uintp(1)]
        for x in range(width):
            on_left = lerp(upper[2 * x], lower[2 * x], down[x])
            on_right = lerp(upper[2 * x + 1], lower[2 * x + 1], down[x])
            out[channel, y, x] = lerp(on_left, on_right, across[x])


halve = for_each_row(_halve_row)
warp = for_each_row(_warp_row)
