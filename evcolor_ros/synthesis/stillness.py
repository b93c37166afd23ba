"""Where the events show real change, and where they are no more than noise.

An edge makes neighbouring pixels fire alike. Noise does not, however much of it there is.
"""

from typing import NamedTuple

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.synthesis.windows import LINEAR, NET

BLOCK = 16

_CHANCE_LIKENESS = 0.12
"""Noise is stronger in the dark, which makes neighbours a little alike."""
_DOUBTFUL, _CERTAIN = 3.0, 4.0
_REACH = np.ones((3, 3), np.uint8)
_MOSTLY = 0.5

Blocks = NDArray[np.float32]


class Stirring(NamedTuple):
    """One value for each block of pixels."""

    evidence: Blocks
    """The running sum of likeness beyond chance, and of its variance. It starts afresh whenever it falls to zero."""
    ever: Blocks
    """From 0 to 1: whether the block has changed since the key-frame."""
    now: Blocks
    noise: float = 0.0
    """The share of the pixels that fired in this step, in the blocks that did not change."""

    @classmethod
    def none(cls, rows: int, columns: int) -> "Stirring":
        blocks = np.zeros((rows // BLOCK, columns // BLOCK), np.float32)
        return cls(np.stack([blocks, blocks]), blocks, blocks)

    def after(self, planes: NDArray[np.float32]) -> "Stirring":
        evidence, scores, density = self.evidence.copy(), np.empty_like(self.ever), np.empty_like(self.ever)
        _weigh(planes, evidence, scores, density)
        now = np.asarray(cv2.dilate(((scores - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL)).clip(0, 1), _REACH), np.float32)
        # When the camera itself moves, the blank parts of the picture move along.
        now = np.ones_like(now) if now.mean() > _MOSTLY else now
        return Stirring(
            evidence, np.maximum(self.ever, now), now, float((density * (1 - now)).sum() / (1 - now + 1e-9).sum())
        )


def spread(blocks: Blocks) -> NDArray[np.float32]:
    """To every pixel, smoothly."""
    return np.asarray(cv2.resize(blocks, None, fx=BLOCK, fy=BLOCK, interpolation=cv2.INTER_LINEAR), np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weigh(planes: NDArray[np.float32], evidence: Blocks, scores: Blocks, density: Blocks) -> None:
    signs = np.empty((BLOCK, BLOCK), np.float32)
    for row in range(scores.shape[0]):
        for column in range(scores.shape[1]):
            fired = net = net_squared = likeness = variance = power = np.float32(0)
            for y in range(BLOCK):
                part = planes[:, row * BLOCK + y, column * BLOCK : (column + 1) * BLOCK]
                for x in range(BLOCK):
                    signs[y, x] = min(max(part[LINEAR, x] + part[LINEAR + 1, x] + part[LINEAR + 2, x], -1), 1)
                    fired, net, net_squared = fired + signs[y, x], net + part[NET, x], net_squared + part[NET, x] ** 2
            signs -= fired / BLOCK**2
            for y in range(BLOCK - 1):
                for x in range(BLOCK - 1):
                    right, below = signs[y, x] * signs[y, x + 1], signs[y, x] * signs[y + 1, x]
                    likeness, variance = likeness + right + below, variance + right**2 + below**2
                    power += 2 * signs[y, x] ** 2
            density[row, column] = power / (2 * BLOCK**2)
            total = 0.9 * evidence[0, row, column] + likeness - power * (_CHANCE_LIKENESS + 0.3 * density[row, column])
            evidence[0, row, column] = max(total, 0)
            evidence[1, row, column] = (0.81 * evidence[1, row, column] + variance) * (total > 0)
            scores[row, column] = 1.5 * total / np.sqrt(evidence[1, row, column] + 1)
            # A change of light has no edges, but it fires all pixels far more evenly than chance would.
            mean = net / BLOCK**2
            if abs(mean) > 0.6 and net_squared / BLOCK**2 - mean**2 < 0.5 * abs(mean):
                scores[row, column] = _CERTAIN
