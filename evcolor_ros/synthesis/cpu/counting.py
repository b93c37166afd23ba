"""Counts events into the time bins. Each bin is cleared and filled in one go, while it is in the cache."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.events.representation import TOTAL_BIN


def _count_bin(
    index: int, codes: NDArray[np.uint32], spans: NDArray[np.intp], start: Floats, begins: bool, bins: Floats
) -> None:
    """Add the events `codes[first:end]` of this bin's span to its image in `bins`, (N, rows, columns).

    If the count `begins` here, the image is first set to that in `start`, or to zero where `start` has none.
    """
    counts = bins[index].ravel()
    if begins and index < len(start):
        earlier = start[index].ravel()
        for pixel in range(len(counts)):
            counts[pixel] = earlier[pixel]
    elif begins:
        for pixel in range(len(counts)):
            counts[pixel] = 0
    off_increment = np.float32(1 if index == TOTAL_BIN else -1)
    on_less_off = np.float32(1) - off_increment
    for code in codes[spans[index, 0] : spans[index, 1]]:
        counts[np.uint64(code >> 1)] += off_increment + on_less_off * np.float32(code & 1)


count_into_bins = for_each_row(_count_bin)
