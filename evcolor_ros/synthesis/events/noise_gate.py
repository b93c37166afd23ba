"""Where the events show real change, and where they are no more than noise.

An edge makes neighbouring pixels fire alike. Noise does not, however much of it there is.
"""

from typing import NamedTuple

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.synthesis.events.representation import LINEAR, NET
from evcolor_ros.synthesis.threads import Team, share_out, team

BLOCK = 16

_CHANCE_LIKENESS = 0.12
"""Noise is stronger in the dark, which makes neighbours a little alike."""
_DOUBTFUL, _CERTAIN = 3.0, 4.0
_REACH = np.ones((3, 3), np.uint8)
_MOSTLY = 0.5

Blocks = NDArray[np.float32]


class ActivityMask(NamedTuple):
    """One value for each block of pixels."""

    evidence: Blocks
    """The running sum of likeness beyond chance, and of its variance. It starts afresh whenever it falls to zero."""
    ever: Blocks
    """From 0 to 1: whether the block has changed since the key-frame."""
    now: Blocks
    noise: float = 0.0
    """The share of the pixels that fired in this step, in the blocks that did not change."""

    @classmethod
    def none(cls, rows: int, columns: int) -> "ActivityMask":
        blocks = np.zeros((rows // BLOCK, columns // BLOCK), np.float32)
        return cls(np.stack([blocks, blocks]), blocks, blocks)

    def after(self, planes: NDArray[np.float32]) -> "ActivityMask":
        evidence, scores, density = self.evidence.copy(), np.empty_like(self.ever), np.empty_like(self.ever)
        _weigh(team(), planes, evidence, scores, density)
        now = np.asarray(cv2.dilate(((scores - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL)).clip(0, 1), _REACH), np.float32)
        # When the camera itself moves, the blank parts of the picture move along.
        now = np.ones_like(now) if now.mean() > _MOSTLY else now
        return ActivityMask(
            evidence, np.maximum(self.ever, now), now, float((density * (1 - now)).sum() / (1 - now + 1e-9).sum())
        )


def spread(blocks: Blocks) -> NDArray[np.float32]:
    """To every pixel, smoothly."""
    return np.asarray(cv2.resize(blocks, None, fx=BLOCK, fy=BLOCK, interpolation=cv2.INTER_LINEAR), np.float32)


@numba.njit(cache=True, nogil=True)
def _weigh(threads: Team, planes: NDArray[np.float32], evidence: Blocks, scores: Blocks, density: Blocks) -> None:
    share_out(threads, _weigh_row, len(scores), (planes, evidence, scores, density))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _weigh_row(row: int, planes: NDArray[np.float32], evidence: Blocks, scores: Blocks, density: Blocks) -> None:
    # A row of blocks is summed down the columns first, which vectorises.
    width, one = planes.shape[2], np.float32(1)
    signs, sums = np.zeros((BLOCK, width + 1), np.float32), np.zeros((6, width), np.float32)
    fired, net, net_squared, likeness, variance, power = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for y in range(BLOCK):
        at, line = row * BLOCK + y, signs[y]
        a, b, c, total = planes[LINEAR, at], planes[LINEAR + 1, at], planes[LINEAR + 2, at], planes[NET, at]
        for x in range(width):
            line[x] = min(max(a[x] + b[x] + c[x], -one), one)
            fired[x] += line[x]
        for x in range(width):
            net[x] += total[x]
            net_squared[x] += total[x] * total[x]
    for left in range(0, width, BLOCK):
        fired[left : left + BLOCK] = fired[left : left + BLOCK].sum() / BLOCK**2
    for y in range(BLOCK - 1):
        line, beside, under = signs[y], signs[y, 1:], signs[y + 1]
        for x in range(width):
            here = line[x] - fired[x]
            right, below = here * (beside[x] - fired[x]), here * (under[x] - fired[x])
            likeness[x] += right + below
            variance[x] += right * right + below * below
            power[x] += here * here

    for column in range(scores.shape[1]):
        left, inner = column * BLOCK, slice(column * BLOCK, (column + 1) * BLOCK - 1)
        share = density[row, column] = power[inner].sum() / BLOCK**2
        chance = 2 * share * BLOCK**2 * (_CHANCE_LIKENESS + 0.3 * share)
        excess = 0.9 * evidence[0, row, column] + likeness[inner].sum() - chance
        evidence[0, row, column] = max(excess, 0)
        evidence[1, row, column] = (0.81 * evidence[1, row, column] + variance[inner].sum()) * (excess > 0)
        scores[row, column] = 1.5 * excess / np.sqrt(evidence[1, row, column] + 1)
        # A change of light has no edges, but it fires all pixels far more evenly than chance would.
        mean = net[left : left + BLOCK].sum() / BLOCK**2
        if abs(mean) > 0.6 and net_squared[left : left + BLOCK].sum() / BLOCK**2 - mean**2 < 0.5 * abs(mean):
            scores[row, column] = _CERTAIN
