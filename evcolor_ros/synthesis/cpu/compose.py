"""Composes the full-size frame of a rig in one pass. Images are HxW uint32, with R, G and B in the low three bytes."""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.cpu.resample import bilinear, fetch_neighbours, sample_positions, source_rows
from evcolor_ros.synthesis.cpu.scalar_math import INLINE
from evcolor_ros.synthesis.models.elementwise import clamp, lerp

Packed = NDArray[np.uint32]

_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_MAX_LEVEL = np.float32(255)


@register_jitable(**INLINE)
def _level(pixel: np.uint32, channel: int) -> np.float32:
    return np.float32(np.int32((pixel >> np.uint32(8 * channel)) & np.uint32(255)))


def _compose_row(y: int, keyframe: Packed, planes: Floats, factor: int, top: int, left: int, out: Image) -> None:
    """out = held weight * key-frame + moved weight * key-frame(x + shift) + residual, in a box at (top, left).

    `planes` is (7, box height / factor, box width): the shift's x and y, the two weights, and the residual's RGB.
    `out` is (H, 3 * W).
    """
    width = planes.shape[2]
    above, below, between = source_rows(y, factor, planes.shape[1])
    values = np.empty((len(planes), width), np.float32)
    for index in range(len(planes)):
        for x in range(width):
            values[index, x] = lerp(planes[index, above, x], planes[index, below, x], between)

    corners, across, down = sample_positions(top + y, left, values, np.float32(1), keyframe.shape)
    upper, lower = fetch_neighbours(keyframe, corners)
    held = keyframe[top + y, left:]
    row = out[top + y, 3 * left :]
    for x in range(width):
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


compose = for_each_row(_compose_row)
