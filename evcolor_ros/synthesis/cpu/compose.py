"""Composes the full-size frame of a rig in one pass. Images are HxW uint32, with R, G and B in the low three bytes."""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.cpu.resample import bilinear, fetch_neighbours, sample_positions, source_rows, widen
from evcolor_ros.synthesis.cpu.scalar_math import INLINE
from evcolor_ros.synthesis.models.elementwise import clamp, lerp

Packed = NDArray[np.uint32]

_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_MAX_LEVEL = np.float32(255)


@register_jitable(**INLINE)
def _level(pixel: np.uint32, channel: int) -> np.float32:
    return np.float32(np.int32((pixel >> np.uint32(8 * channel)) & np.uint32(255)))


def _compose_band(band: int, keyframe: Packed, grid: Floats, step: int, box: NDArray[np.int64], out: Image) -> None:
    """The rows of the box (top, left, height, width) that lie between the grid's rows `band` - 1 and `band`.

    `grid` has a point every `step` pixels: (7, rows, columns), with the planes of `_compose_row`. `out` is (H, 3 * W).
    """
    top, left, height, width = box
    planes, rows, columns = grid.shape
    above = np.empty((planes, columns * step), np.float32)
    below = np.empty((planes, columns * step), np.float32)
    for index in range(planes):
        widen(grid[index, max(band - 1, 0)], step, above[index])
        widen(grid[index, min(band, rows - 1)], step, below[index])

    values = np.empty((planes, width), np.float32)
    first = (band - 1) * step + step // 2
    for y in range(max(first, 0), min(first + step, height)):
        _, _, between = source_rows(y, step, rows)
        for index in range(planes):
            for x in range(width):
                values[index, x] = lerp(above[index, x], below[index, x], between)
        _compose_row(top + y, left, keyframe, values, out)


@register_jitable(**INLINE)
def _compose_row(y: int, left: int, keyframe: Packed, values: Floats, out: Image) -> None:
    """out = held weight * key-frame + moved weight * key-frame(x + shift) + residual

    `values` is (7, width): the shift's x and y, the two weights, and the residual's RGB.
    """
    corners, across, down = sample_positions(y, left, values, np.float32(1), keyframe.shape)
    upper, lower = fetch_neighbours(keyframe, corners)
    held = keyframe[y, left:]
    row = out[y, 3 * left :]
    for x in range(values.shape[1]):
        for channel in range(3):
            moved = bilinear(
                _level(upper[2 * x], channel),
                _level(upper[2 * x + 1], channel),
                _level(lower[2 * x], channel),
                _level(lower[2 * x + 1], channel),
                across[x],
                down[x],
            )
            level = values[2, x] * _level(held[x], channel) + values[3, x] * moved + values[4 + channel, x]
            row[3 * x + channel] = np.int32(clamp(level + _HALF, _ZERO, _MAX_LEVEL))


compose = for_each_row(_compose_band)
