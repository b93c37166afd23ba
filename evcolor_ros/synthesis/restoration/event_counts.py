"""Net event counts over any intervals, per pixel or per square cell."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.keyframe_check import THUMBNAIL_BLOCK
from evcolor_ros.synthesis.events.buffer import EventBuffer

CELL = THUMBNAIL_BLOCK
"""Pixels a side. Counts per cell are compared with a key-frame's thumbnail."""


def net_per_pixel(events: EventBuffer, edges: Sequence[Nanoseconds]) -> Floats:
    """ON minus OFF events from each of the N + 1 ascending `edges` to the next: (N, rows, columns)."""
    counts = np.zeros((len(edges) - 1, *events.padded_shape), np.float32)
    for index, plane in enumerate(counts):
        for codes in events.codes_between(edges[index], edges[index + 1]):
            _add_to_pixels(codes, plane.reshape(-1))
    return counts


def net_per_cell(events: EventBuffer, start: Nanoseconds, end: Nanoseconds) -> Floats:
    """ON minus OFF events in (start, end]: (rows / CELL, columns / CELL)."""
    rows, columns = events.padded_shape
    counts = np.zeros((rows // CELL, columns // CELL, 2), np.float32)
    add_per_cell(events, start, end, counts)
    return counts[..., 0] + counts[..., 1]


def add_per_cell(events: EventBuffer, start: Nanoseconds, end: Nanoseconds, counts: Floats) -> None:
    """`counts` is (rows / n, columns / n, 2), for a power of two n.

    It keeps a cell's pixels apart like the black and white squares of a chessboard.
    """
    cell = events.padded_shape[0] // len(counts)
    for codes in events.codes_between(start, end):
        _add_to_cells(codes, cell.bit_length() - 1, counts)


@kernel
def _add_to_pixels(codes: NDArray[np.uint32], counts: Floats) -> None:
    for code in codes:
        counts[np.uint64(code >> 1)] += np.float32(2) * np.float32(code & 1) - np.float32(1)


@kernel(error_model="numpy")
def _add_to_cells(codes: NDArray[np.uint32], shift: int, counts: Floats) -> None:
    row_length = np.uint32(counts.shape[1] << shift)
    for code in codes:
        pixel = np.uint32(code >> 1)
        y = np.uint32(pixel // row_length)
        x = np.uint32(pixel - y * row_length)
        polarity = np.float32(2) * np.float32(code & 1) - np.float32(1)
        counts[np.uint64(y >> shift), np.uint64(x >> shift), np.uint64((x ^ y) & 1)] += polarity
