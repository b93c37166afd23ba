"""The finer points of self-calibration: the response curve, each pixel's gain, exposure steps and exactness."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from evcolor_ros.core.colour import BLACK_LEVEL
from evcolor_ros.synthesis.light import WHITE_LEVEL

TONES = 4
_MEMORY = 0.9
_PIXEL_MEMORY = 0.98
_PIXEL_PRIOR = 3.0
"""The squared change in log brightness after which a pixel's own gain counts for half."""
_TONE_PRIOR = 1e-3
_EXACT, _INEXACT = 0.015, 0.03
"""Errors of plain integration, in log brightness. No real sensor gets below the second, or has so fine a threshold."""


@dataclass(frozen=True)
class Response:
    """Sums of products of what the events predicted and what the key-frames then showed, for one sensor."""

    by_tone: Tensor
    by_pixel: Tensor
    plain: Tensor
    """Of net events and change, at each pixel on its own: three second moments, and the active pixels."""
    exposure_step: float = 0.0
    """The change in log brightness, from the last key-frame but one, that no event reported."""

    @classmethod
    def blank(cls, picture: Tensor, contrast: float) -> "Response":
        plain = 1e-3 * picture.new_tensor([1, contrast, 1.25 * contrast**2, 1])
        return cls(picture.new_zeros(2, TONES), picture.new_zeros(2, *picture.shape[2:]), plain)

    def updated(self, before: Tensor, after: Tensor, net: Tensor, predicted: Tensor) -> "Response":
        """From two log lumas, the net events between them, and the change that the calibration makes of those."""
        before, after, net, predicted = (planes[0, 0] for planes in (before, after, net, predicted))
        change, unclipped = after - before, torch.maximum(before, after) < math.log(WHITE_LEVEL - 0.01)
        some = (..., slice(None, None, 3), slice(None, None, 3))
        unexplained = (change - predicted)[some][unclipped[some]]
        step = float(unexplained.median()) if len(unexplained) else 0.0

        predicted = torch.where(unclipped, predicted, 0)
        products = torch.stack([change - predicted - step, predicted]).mul_(predicted)
        tones = _tone((before[some] + after[some]) / 2).round().long().flatten()
        by_tone = self.by_tone.new_zeros(2, TONES).index_add_(1, tones, products[some].flatten(1)) / len(tones)
        net, change = net[some], change[some]
        plain = torch.stack([net.square(), net * change, change.square(), net != 0]).mean((1, 2))
        return Response(
            by_tone.add_(self.by_tone, alpha=_MEMORY),
            products.add_(self.by_pixel, alpha=_PIXEL_MEMORY),
            plain.add_(self.plain, alpha=_MEMORY),
            step,
        )

    @property
    def tone_gains(self) -> Tensor:
        """What an event is worth from dark to bright, over what it is worth on average."""
        return 1 + (self.by_tone[0] - self._bias * self.by_tone[1]) / (self.by_tone[1] + _TONE_PRIOR)

    @property
    def pixel_gains(self) -> Tensor:
        return 1 + (self.by_pixel[0] - self._bias * self.by_pixel[1]) / (self.by_pixel[1] + _PIXEL_PRIOR)

    @property
    def exactness(self) -> tuple[float, float]:
        """From 0 to 1, how far plain integration gives the brightness, as with ideal events. And its threshold."""
        power, cross, change, active = self.plain.tolist()
        error = math.sqrt(max(change - cross**2 / (power + 1e-12), 0) / (active + 1e-12))
        return min(max((_INEXACT - error) / (_INEXACT - _EXACT), 0), 1) * (
            0.035 * power > cross > 0.004 * power > 1e-7
        ), cross / (power + 1e-12)

    @property
    def _bias(self) -> Tensor:
        """Noise makes single pixels understate all gains alike."""
        return self.by_tone[0].sum() / (self.by_tone[1].sum() + 1e-9)


def _tone(log_luma: Tensor) -> Tensor:
    darkest = math.log(BLACK_LEVEL)
    return ((log_luma - darkest) * ((TONES - 1) / (math.log(WHITE_LEVEL) - darkest))).clamp_(0, TONES - 1)
