"""Net event counts over any intervals, per pixel or per square cell."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.events.buffer import EventBuffer

CELL = 4
"""Pixels a side."""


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
    counts = np.zeros((rows // CELL, columns // CELL), np.float32)
    for codes in events.codes_between(start, end):
        _add_to_cells(codes, counts)
    return counts


@kernel
def _add_to_pixels(codes: NDArray[np.uint32], counts: Floats) -> None:
    for code in codes:
        counts[np.uint64(code >> 1)] += np.float32(2) * np.float32(code & 1) - np.float32(1)


@kernel(error_model="numpy")
def _add_to_cells(codes: NDArray[np.uint32], counts: Floats) -> None:
    row_length = np.uint32(counts.shape[1] * CELL)
    for code in codes:
        pixel = np.uint32(code >> 1)
        y = np.uint32(pixel // row_length)
        x = np.uint32(pixel - y * row_length)
        counts[np.uint64(y // CELL), np.uint64(x // CELL)] += np.float32(2) * np.float32(code & 1) - np.float32(1)
