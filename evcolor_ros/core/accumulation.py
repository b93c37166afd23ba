"""Events summed into images."""

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events, Image

_RUN = 2048


def count_events(events: Events, counts: NDArray[np.int32]) -> None:
    """Add each event to `counts`, of shape (height, width, 2): ON first, then OFF. Events off it are ignored."""
    _count(events.x, events.y, events.polarity, counts)


def net_events(events: Events, size: tuple[int, int]) -> NDArray[np.float32]:
    """The sum of the polarities at each pixel."""
    counts = np.zeros((size[1], size[0], 2), np.int32)
    count_events(events, counts)
    return np.subtract(counts[..., 0], counts[..., 1], dtype=np.float32)


def draw_counts(counts: NDArray[np.int32]) -> Image:
    """An RGB picture of counts: white where nothing happened, red where it got brighter, blue where darker."""
    return _PALETTE.take(np.clip(counts[..., 0] - counts[..., 1], -4, 4) + 4, axis=0)


_PALETTE = np.linspace([(30, 70, 220), (255, 255, 255)], [(255, 255, 255), (220, 40, 30)], 5).astype(np.uint8)
_PALETTE = np.concatenate([_PALETTE[:, 0], _PALETTE[1:, 1]])


@numba.njit(cache=True, nogil=True)
def _count(x: NDArray[np.uint16], y: NDArray[np.uint16], on: NDArray[np.bool_], counts: NDArray[np.int32]) -> None:
    (height, width, _), flat, places = counts.shape, counts.reshape(-1), np.empty(_RUN, np.uint32)
    for start in range(0, len(x), _RUN):
        # The places are worked out in a loop of their own, which vectorises.
        xs, ys, ons = x[start : start + _RUN], y[start : start + _RUN], on[start : start + _RUN]
        for i in range(len(xs)):
            place = np.uint32(2 * (np.uint32(ys[i]) * np.uint32(width) + xs[i]) + (not ons[i]))
            places[i] = place if (xs[i] < np.uint16(width)) & (ys[i] < np.uint16(height)) else np.uint32(len(flat))
        for i in range(len(xs)):
            if places[i] < len(flat):
                flat[places[i]] += 1
