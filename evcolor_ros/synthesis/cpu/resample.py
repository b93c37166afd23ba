"""Warping and halving, which torch is slow at on a CPU. Images are contiguous float32 (C, H, W)."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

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
def source_rows(y: int, factor: int, rows: int) -> tuple[int, int, np.float32]:
    """For row `y` of an image enlarged by `factor`: the two of its `rows` to interpolate, and the way between them."""
    position = min(max((y + 0.5) / factor - 0.5, 0.0), rows - 1.0)
    above = int(position)
    return above, min(above + 1, rows - 1), np.float32(position - above)


@register_jitable(**INLINE)
def _upsample_row(y: int, coarse: Floats, factor: int, out: Floats) -> None:
    """Row `y` of the plane `coarse`, enlarged bilinearly."""
    rows, columns = coarse.shape
    above, below, down = source_rows(y, factor, rows)
    row = np.empty(columns, np.float32)
    for column in range(columns):
        row[column] = lerp(coarse[above, column], coarse[below, column], down)
    widen(row, factor, out)


@register_jitable(**INLINE)
def widen(row: Floats, factor: int, out: Floats) -> None:
    """Interpolate `row` to `factor` times its length."""
    columns = len(row)
    line = np.empty(columns + 2, np.float32)  # With each end repeated.
    for column in range(columns):
        line[column + 1] = row[column]
    line[0] = line[1]
    line[columns + 1] = line[columns]

    for phase in range(factor):
        position = (phase + 0.5) / factor + 0.5
        left = line[int(position) :]
        across = np.float32(position - int(position))
        for column in range(columns):
            out[np.uintp(column * factor + phase)] = lerp(left[column], left[column + 1], across)


@register_jitable(**INLINE)
def sample_positions(
    y: int, first_x: int, shift: Floats, scale: np.float32, shape: tuple[int, int]
) -> tuple[NDArray[np.uint32], Floats, Floats]:
    """For a run of pixels that are moved by `scale * shift[:2]`, in an image of `shape`, whose border is continued.

    Returns the flat index of the top left of each one's four neighbours, and the way across and down from there.
    """
    height, width = shape
    length = shift.shape[1]
    corners = np.empty(length, np.uint32)
    across = np.empty(length, np.float32)
    down = np.empty(length, np.float32)
    for x in range(length):
        u = clamp(np.float32(np.int32(first_x + x)) + scale * shift[0, x], _ZERO, np.float32(width - 1))
        v = clamp(np.float32(y) + scale * shift[1, x], _ZERO, np.float32(height - 1))
        left = min(np.floor(u), np.float32(width - 2))
        top = min(np.floor(v), np.float32(height - 2))
        across[x] = u - left
        down[x] = v - top
        # Clamped again as an integer, so that not even a NaN can lead outside the image.
        corner = np.int32(np.int32(top) * np.int32(width) + np.int32(left))
        corners[x] = min(max(corner, np.int32(0)), np.int32((height - 1) * width - 2))
    return corners, across, down


@register_jitable(**INLINE)
def fetch_neighbours(plane: NDArray[Any], corners: NDArray[np.uint32]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The upper pair of pixels at each corner, and the lower pair. In a loop of its own, so that others vectorise."""
    pixels = plane.ravel()
    one = np.uintp(1)
    upper = np.empty(2 * len(corners), plane.dtype)
    lower = np.empty(2 * len(corners), plane.dtype)
    for x in range(len(corners)):
        corner = np.uintp(corners[x])
        below = corner + np.uintp(plane.shape[1])
        upper[2 * x], upper[2 * x + 1] = pixels[corner], pixels[corner + one]
        lower[2 * x], lower[2 * x + 1] = pixels[below], pixels[below + one]
    return upper, lower


@register_jitable(**INLINE)
def bilinear(
    upper_left: np.float32,
    upper_right: np.float32,
    lower_left: np.float32,
    lower_right: np.float32,
    across: np.float32,
    down: np.float32,
) -> np.float32:
    return lerp(lerp(upper_left, lower_left, down), lerp(upper_right, lower_right, down), across)


def _warp_row(y: int, image: Floats, flow: Floats, scale: np.float32, out: Floats) -> None:
    channels, height, width = image.shape
    shift = np.empty((2, width), np.float32)
    for axis in range(2):
        _upsample_row(y, flow[axis], width // flow.shape[2], shift[axis])
    corners, across, down = sample_positions(y, 0, shift, scale, (height, width))
    for channel in range(channels):
        upper, lower = fetch_neighbours(image[channel], corners)
        for x in range(width):
            value = bilinear(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1], across[x], down[x])
            out[channel, y, x] = value


halve = for_each_row(_halve_row)
warp = for_each_row(_warp_row)
