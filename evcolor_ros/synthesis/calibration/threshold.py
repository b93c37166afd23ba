"""Self-calibration: each pair of key-frames shows what the events between them were worth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from evcolor_ros.synthesis.events.representation import ACTIVITY, LINEAR, NET
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.image_ops import UNCLIPPED, luma, shrink

TYPICAL_THRESHOLD = 0.2
TRAITS = LINEAR + 3

_PAIRS_REMEMBERED = 5
_FAINT = 2e-4  # Mean squared event counts below this say nothing about the sensor.


@dataclass(frozen=True)
class ThresholdEstimator:
    """The evidence so far about a batch of sensors."""

    moments: Tensor
    """Second moments of the linear planes and, last, the change in log brightness."""
    excess: Tensor
    """How many more events each pixel has lately fired than its neighbours can account for."""

    @classmethod
    def blank(cls, picture: Tensor) -> "ThresholdEstimator":
        return cls(picture.new_zeros(len(picture), LINEAR + 1, LINEAR + 1), torch.zeros_like(picture[:, :1]))

    def updated(self, before: Tensor, after: Tensor, counts: Tensor, stirred: bool = True) -> "ThresholdEstimator":
        """Learn from two key-frames and the event planes that lead from one to the other.

        Unless something `stirred`, they show hot pixels alone: noise would seem to show that events are worthless.
        """
        activity = counts[:, ACTIVITY, None]
        district = interpolate(shrink(activity, 16), scale_factor=16)
        excess = per_pixel(_excess, self.excess, activity, _sum_3x3(activity), district)
        if not stirred:
            return ThresholdEstimator(self.moments, excess)

        # Fitting on 4x4 blocks averages out quantisation and slight misalignment.
        blocks = shrink(per_pixel(_evidence, counts[:, :LINEAR], excess, before, after), 4).flatten(2)
        rows, brightness, unclipped = blocks.split([LINEAR + 1, 1, 1], dim=1)
        weight = brightness * (unclipped == 1) + 1e-6
        weight = weight / weight.sum(2, keepdim=True)
        # Centring makes a change of exposure, which no event reports, drop out.
        rows = rows - (rows * weight).sum(2, keepdim=True)
        moments = (rows * weight) @ rows.mT

        # Only new evidence displaces old, so a long stillness erases nothing.
        news = moments[:, :1, :1] / (self.moments[:, :1, :1] + 1e-12)
        return ThresholdEstimator(self.moments * (1 - news.clamp(max=1 / _PAIRS_REMEMBERED)) + moments, excess)

    @property
    def healthy(self) -> Tensor:
        """0 at hot pixels, 1 elsewhere."""
        return per_pixel(_healthy, self.excess)

    def solve(self, assumed: float, stiffness: float = 1.0) -> tuple[Tensor, Tensor, Tensor]:
        """A ridge regression: the typical worth of an event, each plane's weight, and the share explained."""
        events, cross, change = self.moments[:, :-1, :-1], self.moments[:, :-1, -1], self.moments[:, -1, -1:]
        power = events[:, NET, NET, None]
        scale = ((change + _FAINT * assumed**2) / (power + _FAINT)).sqrt().clamp(0.01, 1.0)

        prior = torch.zeros_like(cross)
        prior[:, NET] = scale[:, 0]
        ridge = stiffness * (0.02 * events.diagonal(dim1=1, dim2=2) + 0.002 * power) + _FAINT
        weights = torch.linalg.solve(events + ridge.diag_embed(), cross + ridge * prior)
        return scale, weights, ((weights * cross).sum(1, keepdim=True) / (change + 1e-8)).clamp(0, 1)

    def fit(self, assumed: float = TYPICAL_THRESHOLD) -> "ThresholdFit":
        scale, weights, explained = self.solve(assumed)
        evidence = (self.moments[:, NET, NET, None] / _FAINT).log1p().clamp(max=8) / 8
        relative = (weights / scale).clamp(-2, 2)
        traits = torch.cat([relative, explained, evidence, (scale / TYPICAL_THRESHOLD).log().clamp(min=-1.9)], dim=1)
        return ThresholdFit(scale[..., None, None] * self.healthy, traits)


@dataclass(frozen=True)
class ThresholdFit:
    """What the evidence says, in the form the network takes."""

    worth: Tensor
    """The typical change in log brightness that one event stands for, at each pixel."""
    traits: Tensor
    """Each linear plane's least-squares weight over `worth`, then the fit's quality, evidence and scale."""


def _excess(earlier: Tensor, activity: Tensor, sum_3x3: Tensor, district: Tensor) -> list[Tensor]:
    neighbours = (sum_3x3 - activity) / 8
    # In a cluster, hot pixels vouch for each other. Only a wider view shows them up.
    return [(0.8 * earlier + activity - (6 * neighbours + 1).minimum(8 * district + 30)).clamp(0, 100)]


def _healthy(excess: Tensor) -> list[Tensor]:
    return [1.0 * (excess < 8)]


def _evidence(counts: Tensor, excess: Tensor, before: Tensor, after: Tensor) -> list[Tensor]:
    before, after = luma(before), luma(after)
    unclipped = 1.0 * (before.maximum(after) < UNCLIPPED)
    return [counts * _healthy(excess)[0], (after / before).log(), before + after, unclipped]


def _sum_3x3(plane: Tensor) -> Tensor:
    padded = pad(plane, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
