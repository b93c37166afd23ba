"""Tells, for each block of pixels, whether the events show real change or only noise.

An edge makes neighbouring pixels fire with the same polarity. Noise does not, however much of it there is. With s the
sign of a pixel's net events in this step, less the block's mean, the test statistic is

    z = (sum of s * s[neighbour] - its value by chance) / its standard deviation

Both sums carry over from step to step, as in a CUSUM test, so that a slow edge is found too.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.representation import NET_BIN, STEP_BINS

BLOCK = 16
"""Pixels a side."""

# Activity rises from 0 to 1 between these values of z.
_Z_INACTIVE = 2.0
_Z_ACTIVE = 8 / 3
_RETENTION = 0.9
"""The share of the evidence that is kept for the next step."""

# Noise is stronger in the dark, which makes neighbours a little alike, and more so the more of them fire.
_CHANCE_CORRELATION = 0.12
_CHANCE_PER_DENSITY = 0.3

# A change of light has no edges, but fires all pixels far more evenly than chance would.
_MIN_LIGHT_CHANGE_EVENTS = 0.6
_MAX_LIGHT_CHANGE_DISPERSION = 0.5

_CAMERA_MOTION_SHARE = 0.5
"""If more of the blocks are active, the camera itself is moving, and the areas without texture move along."""
_NEIGHBOUR_BLOCKS = np.ones((3, 3), np.uint8)


class ActivityMask(NamedTuple):
    """Each array has one value for each block."""

    since_keyframe: Floats
    """From 0 to 1: whether the block has changed since the key-frame."""
    in_step: Floats
    evidence: Floats
    """The running sum of the neighbours' correlation beyond chance. It starts afresh whenever it falls to zero."""
    variance: Floats
    noise_density: float = 0.0
    """The share of the pixels that fired in this step, in the inactive blocks."""

    @classmethod
    def constant(cls, padded_shape: tuple[int, int], activity: float) -> "ActivityMask":
        zeros = np.zeros((padded_shape[0] // BLOCK, padded_shape[1] // BLOCK), np.float32)
        return cls(zeros + activity, zeros + activity, evidence=zeros, variance=zeros)

    def updated(self, event_bins: Floats) -> "ActivityMask":
        """After one more step, whose bins are (EVENT_BINS, H, W)."""
        sums = _block_sums(event_bins[STEP_BINS], event_bins[NET_BIN])
        correlation, correlation_variance, power, net, net_squared = sums

        chance = 2 * power * (_CHANCE_CORRELATION + _CHANCE_PER_DENSITY * power / BLOCK**2)
        evidence = _RETENTION * self.evidence + correlation - chance
        variance = (_RETENTION**2 * self.variance + correlation_variance) * (evidence > 0)
        z = evidence / np.sqrt(variance + 1)
        activity = np.clip((z - _Z_INACTIVE) / (_Z_ACTIVE - _Z_INACTIVE), 0, 1)

        mean = np.abs(net) / BLOCK**2
        is_even = net_squared / BLOCK**2 - mean**2 < _MAX_LIGHT_CHANGE_DISPERSION * mean
        activity[is_even & (mean > _MIN_LIGHT_CHANGE_EVENTS)] = 1

        activity = np.asarray(cv2.dilate(activity, _NEIGHBOUR_BLOCKS), np.float32)
        if activity.mean() > _CAMERA_MOTION_SHARE:
            activity[:] = 1
        inactive = 1 - activity
        noise_density = float((power * inactive).sum() / (BLOCK**2 * inactive.sum() + 1e-6))
        since_keyframe = np.maximum(self.since_keyframe, activity)
        return ActivityMask(since_keyframe, activity, np.maximum(evidence, 0), variance, noise_density)


def to_pixels(blocks: Floats) -> Floats:
    """Interpolated to (H, W)."""
    return np.asarray(cv2.resize(blocks, None, fx=BLOCK, fy=BLOCK, interpolation=cv2.INTER_LINEAR), np.float32)


@kernel(fastmath=True, error_model="numpy")
def _block_sums(step_bins: Floats, net_bin: Floats) -> Floats:
    """(5, H / BLOCK, W / BLOCK): the sums of s * s[neighbour], of its square, of s * s, of net and of net * net."""
    height, width = net_bin.shape
    one = np.float32(1)
    out = np.zeros((5, height // BLOCK, width // BLOCK), np.float32)
    signs = np.zeros((BLOCK, width + 1), np.float32)
    # A row of blocks is summed down its columns first, which vectorises.
    columns = np.empty((6, width), np.float32)
    correlation, variance, power = columns[0], columns[1], columns[2]
    net, net_squared, mean_sign = columns[3], columns[4], columns[5]
    for row in range(height // BLOCK):
        columns.fill(0)
        for y in range(BLOCK):
            at = row * BLOCK + y
            for x in range(width):
                signs[y, x] = min(max(step_bins[0, at, x] + step_bins[1, at, x] + step_bins[2, at, x], -one), one)
                mean_sign[x] += signs[y, x]
            for x in range(width):
                net[x] += net_bin[at, x]
                net_squared[x] += net_bin[at, x] * net_bin[at, x]
        for left in range(0, width, BLOCK):
            mean_sign[left : left + BLOCK] = mean_sign[left : left + BLOCK].sum() / BLOCK**2

        # The last row and column of a block have no neighbour within it.
        for y in range(BLOCK - 1):
            for x in range(width):
                here = signs[y, x] - mean_sign[x]
                with_right = here * (signs[y, x + 1] - mean_sign[x])
                with_below = here * (signs[y + 1, x] - mean_sign[x])
                correlation[x] += with_right + with_below
                variance[x] += with_right * with_right + with_below * with_below
                power[x] += here * here
        for x in range(width):
            for index in range(3 if x % BLOCK == BLOCK - 1 else 0, 5):
                out[index, row, x // BLOCK] += columns[index, x]
    return out
