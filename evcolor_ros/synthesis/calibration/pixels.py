"""What differs from pixel to pixel: which ones are hot, and each one's gain.

A pixel's gain is fitted by ridge regression towards 1, from the change that the thresholds predict and the residual:

    gain = 1 + sum(residual * predicted) / (sum(predicted ** 2) + prior)
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models.formulas import WHITE_LEVEL
from evcolor_ros.synthesis.models.image_ops import CLIPPING_LEVEL, downsample

# A pixel may fire so many times as often as its eight neighbours, plus so many events, between two key-frames.
_NEIGHBOUR_FACTOR = 6
_NEIGHBOUR_MARGIN = 1
# In a cluster, hot pixels vouch for each other. So there is a second limit, from a wider block.
_BLOCK = 16
_BLOCK_FACTOR = 8
_BLOCK_MARGIN = 30
_HOT_SCORE_RETENTION = 0.8
_HOT_SCORE_LIMIT = 8
_MAX_HOT_SCORE = 100

_TONES = 4
_SAMPLE_STRIDE = 3
"""What is estimated for the whole sensor needs only every third row and column."""
_TONE_RETENTION = 0.9
_PIXEL_RETENTION = 0.98
_TONE_PRIOR = 1e-3
_PIXEL_PRIOR = 3.0
"""The squared change in log intensity after which a pixel's own gain counts for half."""


@dataclass(frozen=True)
class HotPixels:
    hot_score: Tensor
    """How many more events each pixel has lately fired than its surroundings account for, (B, 1, H, W)."""

    @classmethod
    def empty(cls, like: Tensor) -> "HotPixels":
        return cls(torch.zeros_like(like[:, :1]))

    def updated(self, event_count: Tensor) -> "HotPixels":
        """`event_count` is of the ON and OFF events between two key-frames, (B, 1, H, W)."""
        neighbour_mean = (_sum_3x3(event_count) - event_count) / 8
        by_neighbours = _NEIGHBOUR_FACTOR * neighbour_mean + _NEIGHBOUR_MARGIN
        by_block = _BLOCK_FACTOR * downsample(event_count, _BLOCK) + _BLOCK_MARGIN
        surplus = event_count - by_neighbours.minimum(interpolate(by_block, scale_factor=_BLOCK))
        return HotPixels((_HOT_SCORE_RETENTION * self.hot_score + surplus).clamp(0, _MAX_HOT_SCORE))

    @property
    def valid_mask(self) -> Tensor:
        """0 at hot pixels and 1 elsewhere."""
        return (self.hot_score < _HOT_SCORE_LIMIT).float()


@dataclass(frozen=True)
class PixelGains:
    """Running sums of `residual * predicted` and of `predicted ** 2`, for one sensor."""

    by_pixel: Tensor
    """(2, H, W)."""
    by_tone: Tensor
    """(2, 4), from dark to bright."""
    exposure_change: float = 0.0
    """The change in log intensity between the last two key-frames that no event reported."""

    @classmethod
    def empty(cls, like: Tensor) -> "PixelGains":
        return cls(like.new_zeros(2, *like.shape[2:]), like.new_zeros(2, _TONES))

    def updated(self, log_before: Tensor, log_after: Tensor, predicted: Tensor) -> "PixelGains":
        """From two key-frames' log lumas and the change that the thresholds predict, each (H, W)."""
        sampled = (..., slice(None, None, _SAMPLE_STRIDE), slice(None, None, _SAMPLE_STRIDE))
        is_unclipped = log_before.maximum(log_after) < math.log(CLIPPING_LEVEL)
        residual = log_after - log_before - predicted
        exposure_change = float(residual[sampled][is_unclipped[sampled]].median().nan_to_num())

        predicted = predicted * is_unclipped
        products = torch.stack([(residual - exposure_change) * predicted, predicted * predicted])
        tones = _tone_index((log_before[sampled] + log_after[sampled]) / 2).flatten()
        by_tone = torch.stack([tones.bincount(plane.flatten(), _TONES) for plane in products[sampled]]) / len(tones)
        return PixelGains(
            by_pixel=products.add_(self.by_pixel, alpha=_PIXEL_RETENTION),
            by_tone=by_tone.add_(self.by_tone, alpha=_TONE_RETENTION),
            exposure_change=exposure_change,
        )

    @property
    def pixel_gains(self) -> Tensor:
        """(H, W)."""
        return self._gains(self.by_pixel, _PIXEL_PRIOR)

    @property
    def tone_gains(self) -> Tensor:
        """The threshold from dark to bright, over its average."""
        return self._gains(self.by_tone, _TONE_PRIOR)

    def _gains(self, sums: Tensor, prior: float) -> Tensor:
        # Noise in the counts makes all gains seem too low alike.
        bias = self.by_tone[0].sum() / (self.by_tone[1].sum() + 1e-9)
        correlation, power = sums
        return 1 + (correlation - bias * power) / (power + prior)


def _tone_index(log_luma: Tensor) -> Tensor:
    share = (log_luma - math.log(BLACK_LEVEL)) / math.log(WHITE_LEVEL / BLACK_LEVEL)
    return (share.clamp(0, 1) * (_TONES - 1)).round().long()


def _sum_3x3(image: Tensor) -> Tensor:
    padded = pad(image, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
