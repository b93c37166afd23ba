"""The contrast threshold, exposure and lag, by ridge regression over pairs of key-frames.

An event camera reports steps of log intensity, so between two key-frames, at each pixel,

    log I(after) - log I(before) = sum over k of w[k] * bin[k] + exposure change

where the bins are the first REGRESSION_BINS of `representation`. The ON threshold is w[net] + w[total] and the OFF
threshold w[net] - w[total]. The other weights account for the exposure time and for events that come late.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.synthesis.events.representation import NET_BIN, REGRESSION_BINS
from evcolor_ros.synthesis.models.image_ops import CLIPPING_LEVEL, downsample

TYPICAL_THRESHOLD = 0.2
SENSOR_FEATURES = REGRESSION_BINS + 3

FIT_BLOCK = 4
"""Fitting on blocks of so many pixels a side averages out quantisation and slight misalignment."""
_PAIRS_REMEMBERED = 5
_MIN_POWER = 2e-4
"""A mean squared event count below this says nothing about the sensor."""
_THRESHOLD_RANGE = (0.01, 1.0)

# The ridge penalty on a weight, as shares of its own bin's power and of the net bin's.
_OWN_RIDGE = 0.02
_NET_RIDGE = 0.002

# The range of the sensor features that the network saw in training.
_MAX_RELATIVE_WEIGHT = 2
_MAX_LOG_EVIDENCE = 8
_MIN_LOG_THRESHOLD_RATIO = -1.9


class ThresholdFit(NamedTuple):
    threshold: Tensor
    """The typical change in log intensity per event, (B, 1)."""
    weights: Tensor
    """w, (B, REGRESSION_BINS)."""
    explained: Tensor
    """The share of the change's variance that the events explain, (B, 1)."""
    event_power: Tensor
    """The variance of the net bin, summed over the pairs remembered, (B, 1)."""

    @property
    def sensor_features(self) -> Tensor:
        """The fit as the network takes it, (B, SENSOR_FEATURES)."""
        relative_weights = (self.weights / self.threshold).clamp(-_MAX_RELATIVE_WEIGHT, _MAX_RELATIVE_WEIGHT)
        evidence = (self.event_power / _MIN_POWER).log1p().clamp(max=_MAX_LOG_EVIDENCE) / _MAX_LOG_EVIDENCE
        log_ratio = (self.threshold / TYPICAL_THRESHOLD).log().clamp(min=_MIN_LOG_THRESHOLD_RATIO)
        return torch.cat([relative_weights, self.explained, evidence, log_ratio], dim=1)


@dataclass(frozen=True)
class ThresholdEstimator:
    """The regression's sufficient statistics, for a batch of sensors."""

    covariance: Tensor
    """Of the bins and, last, the change in log intensity: (B, REGRESSION_BINS + 1, REGRESSION_BINS + 1)."""

    @classmethod
    def empty(cls, like: Tensor) -> "ThresholdEstimator":
        return cls(like.new_zeros(len(like), REGRESSION_BINS + 1, REGRESSION_BINS + 1))

    @classmethod
    def of_pair(
        cls, before: Tensor, after: Tensor, event_bins: Tensor, valid_mask: Tensor, activity: Tensor | float = 1.0
    ) -> "ThresholdEstimator":
        """From the lumas of two key-frames (B, 1, H, W), and the bins that lead from one to the other.

        `activity` (B, 1, H / 4, W / 4) keeps out the places where the events are only noise.
        """
        events = downsample(event_bins[:, :REGRESSION_BINS] * valid_mask, FIT_BLOCK)
        log_change = downsample((after / before).log(), FIT_BLOCK)
        samples = torch.cat([events, log_change], dim=1).flatten(2)

        # A bright block is less noisy and counts for more. One with a clipped pixel does not count.
        is_unclipped = downsample((before.maximum(after) < CLIPPING_LEVEL).float(), FIT_BLOCK) == 1
        weight = (downsample(before + after, FIT_BLOCK) * is_unclipped * activity).flatten(2) + 1e-6
        weight = weight / weight.sum(2, keepdim=True)

        # Centring removes a change of exposure, which no event reports.
        samples = samples - (samples * weight).sum(2, keepdim=True)
        return cls((samples * weight) @ samples.mT)

    def merged(self, newer: "ThresholdEstimator") -> "ThresholdEstimator":
        """Old evidence is forgotten only as fast as new evidence comes, so a long stillness erases nothing."""
        old_power = self.covariance[:, NET_BIN, NET_BIN, None, None]
        new_power = newer.covariance[:, NET_BIN, NET_BIN, None, None]
        forgetting = (new_power / (old_power + 1e-12)).clamp(max=1 / _PAIRS_REMEMBERED)
        return ThresholdEstimator(self.covariance * (1 - forgetting) + newer.covariance)

    def fit(self, prior_threshold: float = TYPICAL_THRESHOLD, ridge_scale: float = 1.0) -> ThresholdFit:
        """With no evidence, this is plain integration with `prior_threshold`."""
        of_events = self.covariance[:, :-1, :-1]
        with_change = self.covariance[:, :-1, -1]
        change_power = self.covariance[:, -1, -1:]
        event_power = of_events[:, NET_BIN, NET_BIN, None]
        ratio = (change_power + _MIN_POWER * prior_threshold**2) / (event_power + _MIN_POWER)
        threshold = ratio.sqrt().clamp(*_THRESHOLD_RANGE)

        prior = torch.zeros_like(with_change)
        prior[:, NET_BIN] = threshold[:, 0]
        own_power = of_events.diagonal(dim1=1, dim2=2)
        ridge = ridge_scale * (_OWN_RIDGE * own_power + _NET_RIDGE * event_power) + _MIN_POWER
        weights = torch.linalg.solve(of_events + ridge.diag_embed(), with_change + ridge * prior)

        explained = (weights * with_change).sum(1, keepdim=True) / (change_power + 1e-8)
        return ThresholdFit(threshold, weights, explained.clamp(0, 1), event_power)
