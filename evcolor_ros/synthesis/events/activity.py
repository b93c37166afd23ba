"""Tells, for each block of pixels, whether the events show real change or only noise.

Noise events are independent from pixel to pixel, however many there are. A block is active if any of four tests
rejects that:

| Test | Finds |
|---|---|
| Neighbouring pixels fire with the same polarity | Edges |
| The cells of the block differ in polarity | Edges, where many pixels are dead or the events were resampled |
| Some 2x2 pixels have fired far more than the rest | Objects of a few pixels |
| All pixels have fired about equally often | A change of light |
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.block_statistics import BLOCK, CELL, cell_counts, moments_and_peak, neighbour_products

# Activity rises from 0 to 1 over these ranges. Noise reaches them less than once a minute on a whole sensor.
_CORRELATION_Z = (2.0, 8 / 3)
_CHI_SQUARED = {4: (55.0, 65.0), 2: (28.0, 34.0)}  # By the number of cells along a block's side.
_PEAK_SURPRISE = (18.0, 20.0)

_RETENTION = 0.9
"""The share of the neighbours' correlation that is kept for the next step, so that a slow edge is found too."""
# Noise is stronger in the dark, which makes neighbours a little alike, and more so the more of them fire.
_CHANCE_CORRELATION = 0.12
_CHANCE_PER_DENSITY = 0.3

_MIN_POLARITY_VARIANCE = 0.5
"""Where nearly all events have one polarity, a single one of the other would otherwise seem significant."""
_MIN_NOISE_EVENTS = 0.01
"""Per pixel. Even a quiet sensor has bursts."""

_MIN_LIGHT_CHANGE_EVENTS = 0.6
_MAX_LIGHT_CHANGE_DISPERSION = 0.5

_CAMERA_MOTION_SHARE = 0.5
"""If more of the blocks are active, the camera itself is moving, and the areas without texture move along."""
_NEIGHBOUR_BLOCKS = np.ones((3, 3), np.uint8)


class ActivityMask(NamedTuple):
    """Each array is (H / BLOCK, W / BLOCK)."""

    since_keyframe: Floats
    """From 0 to 1: whether the block has changed since the key-frame."""
    in_step: Floats
    evidence: Floats
    """The neighbours' correlation beyond chance, as a CUSUM: it starts afresh whenever it falls to zero."""
    variance: Floats
    noise_density: float = 0.0
    """The share of the pixels that fired in this step, in the inactive blocks."""

    @classmethod
    def constant(cls, padded_shape: tuple[int, int], activity: float) -> "ActivityMask":
        zeros = np.zeros((padded_shape[0] // BLOCK, padded_shape[1] // BLOCK), np.float32)
        return cls(zeros + activity, zeros + activity, evidence=zeros, variance=zeros)

    def updated(self, net_in_step: Floats, net_since_keyframe: Floats) -> "ActivityMask":
        """After one more step. Both arguments hold ON minus OFF events, (H, W)."""
        products, squared_products, power = neighbour_products(net_in_step)
        chance = 2 * power * (_CHANCE_CORRELATION + _CHANCE_PER_DENSITY * power / BLOCK**2)
        evidence = _RETENTION * self.evidence + products - chance
        variance = (_RETENTION**2 * self.variance + squared_products) * (evidence > 0)
        has_edges = _ramp(evidence / np.sqrt(variance + 1), *_CORRELATION_Z)
        activity = _with_neighbours(has_edges)

        if activity.min() < 1:
            in_step = moments_and_peak(net_in_step)
            since_keyframe = moments_and_peak(net_since_keyframe)
            others = _cells_differ(net_in_step), _has_peak(in_step), _has_peak(since_keyframe), _is_even(since_keyframe)
            activity = _with_neighbours(np.maximum.reduce([has_edges, *others]))

        inactive = 1 - activity
        return ActivityMask(
            since_keyframe=np.maximum(self.since_keyframe, activity),
            in_step=activity,
            evidence=np.maximum(evidence, 0),
            variance=variance,
            noise_density=float((power * inactive).sum() / (BLOCK**2 * inactive.sum() + 1e-6)),
        )


def to_pixels(blocks: Floats) -> Floats:
    """Interpolated to (H, W)."""
    return np.asarray(cv2.resize(blocks, None, fx=BLOCK, fy=BLOCK, interpolation=cv2.INTER_LINEAR), np.float32)


def _cells_differ(net: Floats) -> Floats:
    """Pearson's chi-squared test of whether a pixel's polarity depends on its cell, for small cells and large ones."""
    small_polarities, small_fired = cell_counts(net)
    balance = _pool(small_polarities, BLOCK // CELL) / np.maximum(_pool(small_fired, BLOCK // CELL), 1)
    variance = np.maximum(1 - balance**2, _MIN_POLARITY_VARIANCE)
    activity = np.zeros(balance.shape, np.float32)
    for cells, limits in _CHI_SQUARED.items():
        polarities = _pool(small_polarities, BLOCK // CELL // cells)
        fired = _pool(small_fired, BLOCK // CELL // cells)
        expected = fired * balance.repeat(cells, axis=0).repeat(cells, axis=1)
        chi_squared = _pool((polarities - expected) ** 2 / np.maximum(fired, 1), cells) / variance
        activity = np.maximum(activity, _ramp(chi_squared, *limits))
    return activity


def _has_peak(statistics: Floats) -> Floats:
    """The surprise is -log P(three pixels of noise sum to the peak), by Chernoff's bound on a Skellam distribution."""
    mean, mean_square, fired, peak = statistics
    # The object's own events would inflate the block's mean square, so that is taken from a typical block.
    typical = np.sort(mean_square + np.abs(mean), axis=None)[mean.size // 2]
    noise = 3 * np.maximum(-np.log1p(1e-3 - fired), max(typical, _MIN_NOISE_EVENTS))
    surprise = peak * np.arcsinh(peak / noise) - np.hypot(peak, noise) + noise
    return _ramp(surprise, *_PEAK_SURPRISE)


def _is_even(statistics: Floats) -> Floats:
    """Noise has a variance as large as its mean, and a change of light a far smaller one."""
    mean = np.abs(statistics[0])
    variance = statistics[1] - mean**2
    return np.asarray((mean > _MIN_LIGHT_CHANGE_EVENTS) & (variance < _MAX_LIGHT_CHANGE_DISPERSION * mean), np.float32)


def _with_neighbours(activity: Floats) -> Floats:
    if activity.mean() <= _CAMERA_MOTION_SHARE:
        activity = np.asarray(cv2.dilate(activity, _NEIGHBOUR_BLOCKS), np.float32)
    return np.ones_like(activity) if activity.mean() > _CAMERA_MOTION_SHARE else activity


def _pool(cells: NDArray[np.floating], side: int) -> Floats:
    """The sum of each square of `side` cells."""
    means = cv2.resize(cells, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    return np.asarray(side**2 * means, np.float32)


def _ramp(statistic: NDArray[np.floating], low: float, high: float) -> Floats:
    return np.asarray(((statistic - low) / (high - low)).clip(0, 1), np.float32)
