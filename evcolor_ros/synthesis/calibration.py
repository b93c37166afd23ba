"""Self-calibration: each pair of key-frames shows what the events between them were worth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from evcolor_ros.core.tensors import halve, pool
from evcolor_ros.synthesis.light import WHITE_LEVEL, luma
from evcolor_ros.synthesis.windows import ACTIVITY, LINEAR, NET

TYPICAL_THRESHOLD = 0.2
TRAITS = LINEAR + 3

_PAIRS_REMEMBERED = 5
_FAINT = 2e-4  # Mean squared event counts below this say nothing about the sensor.


@dataclass(frozen=True)
class Calibration:
    """The evidence so far about a batch of sensors."""

    moments: Tensor
    """Second moments of the linear planes and, last, the change in log brightness."""
    excess: Tensor
    """How many more events each pixel has lately fired than its neighbours can account for."""

    @classmethod
    def blank(cls, picture: Tensor) -> "Calibration":
        return cls(picture.new_zeros(len(picture), LINEAR + 1, LINEAR + 1), torch.zeros_like(picture[:, :1]))

    def updated(self, before: Tensor, after: Tensor, counts: Tensor, stirred: bool = True) -> "Calibration":
        """Learn from two key-frames and the event planes that lead from one to the other.

        Unless something `stirred`, they show hot pixels alone: noise would seem to show that events are worthless.
        """
        before, after = luma(before), luma(after)
        activity = counts[:, ACTIVITY, None]
        neighbours = (_sum_3x3(activity) - activity) / 8
        # In a cluster, hot pixels vouch for each other. Only a wider view shows them up.
        district = interpolate(avg_pool2d(activity, 16), scale_factor=16)
        surplus = activity - torch.minimum(6 * neighbours + 1, 8 * district + 30)
        excess = (0.8 * self.excess + surplus).clamp(0, 100)
        if not stirred:
            return Calibration(self.moments, excess)
        healthy = Calibration(self.moments, excess).healthy

        columns = counts[:, :LINEAR] * healthy, (after / before).log()
        # Fitting on 4x4 blocks averages out quantisation and slight misalignment.
        rows = torch.cat([halve(halve(planes)) for planes in columns], dim=1).flatten(2)
        unclipped = pool(pool(torch.maximum(before, after), torch.maximum), torch.maximum) < WHITE_LEVEL - 0.01
        weight = (halve(halve(before + after)) * unclipped).flatten(2) + 1e-6
        weight = weight / weight.sum(2, keepdim=True)
        # Centring makes a change of exposure, which no event reports, drop out.
        rows = rows - (rows * weight).sum(2, keepdim=True)
        moments = (rows * weight) @ rows.mT

        # Only new evidence displaces old, so a long stillness erases nothing.
        news = moments[:, :1, :1] / (self.moments[:, :1, :1] + 1e-12)
        return Calibration(self.moments * (1 - news.clamp(max=1 / _PAIRS_REMEMBERED)) + moments, excess)

    @property
    def healthy(self) -> Tensor:
        """0 at hot pixels, 1 elsewhere."""
        return (self.excess < 8).float()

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

    def fit(self, assumed: float = TYPICAL_THRESHOLD) -> "Fit":
        scale, weights, explained = self.solve(assumed)
        evidence = (self.moments[:, NET, NET, None] / _FAINT).log1p().clamp(max=8) / 8
        relative = (weights / scale).clamp(-2, 2)
        traits = torch.cat([relative, explained, evidence, (scale / TYPICAL_THRESHOLD).log().clamp(min=-1.9)], dim=1)
        return Fit(scale[..., None, None] * self.healthy, traits)


@dataclass(frozen=True)
class Fit:
    """What the evidence says, in the form the network takes."""

    worth: Tensor
    """The typical change in log brightness that one event stands for, at each pixel."""
    traits: Tensor
    """Each linear plane's least-squares weight over `worth`, then the fit's quality, evidence and scale."""


def _sum_3x3(plane: Tensor) -> Tensor:
    padded = pad(plane, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
