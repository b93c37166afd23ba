"""Events summed into images."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Image

_BLOCK_EVENTS = 2048  # Few enough for their indices to stay in the CPU's first-level cache.

_FULL_COLOUR_COUNT = 4  # The net count that is drawn in pure red or blue.
_BLUE = (30, 70, 220)
_WHITE = (255, 255, 255)
_RED = (220, 40, 30)
_PALETTE = np.concatenate(
    [
        np.linspace(_BLUE, _WHITE, _FULL_COLOUR_COUNT, endpoint=False),
        np.linspace(_WHITE, _RED, _FULL_COLOUR_COUNT + 1),
    ]
).astype(np.uint8)


def count_events(events: Events, counts: NDArray[np.int32]) -> None:
    """Add each event to `counts`, of shape (height, width, 2): ON first, then OFF. Events off it are ignored."""
    _count(events.x, events.y, events.polarity, counts)


def net_events(events: Events, size: tuple[int, int]) -> NDArray[np.float32]:
    """ON minus OFF events at each pixel, with shape (height, width). `size` is the width and height."""
    width, height = size
    counts = np.zeros((height, width, 2), np.int32)
    count_events(events, counts)
    return np.subtract(counts[..., 0], counts[..., 1], dtype=np.float32)


def draw_counts(counts: NDArray[np.int32]) -> Image:
    """An RGB image of counts: white where nothing happened, red where it got brighter, blue where darker."""
    net = np.clip(counts[..., 0] - counts[..., 1], -_FULL_COLOUR_COUNT, _FULL_COLOUR_COUNT)
    return _PALETTE.take(net + _FULL_COLOUR_COUNT, axis=0)


@kernel
def _count(x: NDArray[np.uint16], y: NDArray[np.uint16], on: NDArray[np.bool_], counts: NDArray[np.int32]) -> None:
    height, width, _ = counts.shape
    flat_counts = counts.reshape(-1)
    outside = np.uint32(len(flat_counts))
    indices = np.empty(_BLOCK_EVENTS, np.uint32)
    for start in range(0, len(x), _BLOCK_EVENTS):
        block_x = x[start : start + _BLOCK_EVENTS]
        block_y = y[start : start + _BLOCK_EVENTS]
        block_on = on[start : start + _BLOCK_EVENTS]
        # The indices are worked out in a loop of their own, which vectorises.
        for i in range(len(block_x)):
            pixel = np.uint32(block_y[i]) * np.uint32(width) + block_x[i]
            index = np.uint32(2 * pixel + (not block_on[i]))
            is_inside = (block_x[i] < np.uint16(width)) & (block_y[i] < np.uint16(height))
            indices[i] = index if is_inside else outside
        for i in range(len(block_x)):
            if indices[i] < outside:
                flat_counts[indices[i]] += 1
