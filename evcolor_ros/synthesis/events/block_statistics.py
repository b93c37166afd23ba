"""Sums over blocks of pixels, from which `activity` tells change from noise.

Each function takes net event counts (H, W) and returns planes of (H / BLOCK, W / BLOCK). A row of blocks is summed down
its columns first, which vectorises.
"""

import numpy as np

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats

BLOCK = 16
"""Pixels a side."""
CELL = 4

_ONE = np.float32(1)


@kernel(fastmath=True, error_model="numpy")
def neighbour_products(net: Floats) -> Floats:
    """With s a pixel's polarity less the block's mean: the sums of s * s[neighbour], of its square, and of s * s."""
    height, width = net.shape
    out = np.zeros((3, height // BLOCK, width // BLOCK), np.float32)
    signs = np.zeros((BLOCK, width + 1), np.float32)
    columns = np.empty((4, width), np.float32)
    products, squared_products, power, mean_sign = columns[0], columns[1], columns[2], columns[3]
    for row in range(height // BLOCK):
        columns.fill(0)
        for y in range(BLOCK):
            line = net[row * BLOCK + y]
            for x in range(width):
                signs[y, x] = min(max(line[x], -_ONE), _ONE)
                mean_sign[x] += signs[y, x]
        for left in range(0, width, BLOCK):
            block = mean_sign[left : left + BLOCK]
            block.fill(block.sum() / BLOCK**2)

        # The last row and column of a block have no neighbour within it.
        for y in range(BLOCK - 1):
            for x in range(width):
                here = signs[y, x] - mean_sign[x]
                with_right = here * (signs[y, x + 1] - mean_sign[x])
                with_below = here * (signs[y + 1, x] - mean_sign[x])
                products[x] += with_right + with_below
                squared_products[x] += with_right * with_right + with_below * with_below
                power[x] += here * here
        for index in range(3):
            for column in range(width // BLOCK):
                for x in range(BLOCK - 1):
                    out[index, row, column] += columns[index, column * BLOCK + x]
    return out


@kernel(fastmath=True, error_model="numpy")
def moments_and_peak(net: Floats) -> Floats:
    """The mean and the mean square of `net`, the share of the pixels at which it is not zero, and its peak.

    The peak is the largest magnitude of a 2x2 sum. That leaves out the largest of the four, which may be a hot pixel.
    """
    height, width = net.shape
    out = np.zeros((4, height // BLOCK, width // BLOCK), np.float32)
    columns = np.empty((4, width), np.float32)
    total, squared, fired, peak = columns[0], columns[1], columns[2], columns[3]
    for row in range(height // BLOCK):
        columns.fill(0)
        for y in range(row * BLOCK, (row + 1) * BLOCK):
            line = net[y]
            for x in range(width):
                total[x] += line[x]
                squared[x] += line[x] * line[x]
                fired[x] += min(abs(line[x]), _ONE)
            below = net[y + 1 if y + 1 < height else y - 1]
            for x in range(width - 1):
                largest = max(abs(line[x]), abs(line[x + 1]), abs(below[x]), abs(below[x + 1]))
                peak[x] = max(peak[x], abs(line[x] + line[x + 1] + below[x] + below[x + 1]) - largest)
        for column in range(width // BLOCK):
            for x in range(column * BLOCK, (column + 1) * BLOCK):
                for index in range(3):
                    out[index, row, column] += columns[index, x] / np.float32(BLOCK**2)
                out[3, row, column] = max(out[3, row, column], peak[x])
    return out


@kernel(fastmath=True, error_model="numpy")
def cell_counts(net: Floats) -> Floats:
    """For each cell, (H / CELL, W / CELL): the sum of its pixels' polarities, and how many of them have one."""
    height, width = net.shape
    out = np.empty((2, height // CELL, width // CELL), np.float32)
    columns = np.empty((2, width), np.float32)
    for row in range(height // CELL):
        columns.fill(0)
        for y in range(row * CELL, (row + 1) * CELL):
            line = net[y]
            for x in range(width):
                polarity = min(max(line[x], -_ONE), _ONE)
                columns[0, x] += polarity
                columns[1, x] += abs(polarity)
        for index in range(2):
            for column in range(width // CELL):
                total = np.float32(0)
                for x in range(CELL):
                    total += columns[index, column * CELL + x]
                out[index, row, column] = total
    return out
