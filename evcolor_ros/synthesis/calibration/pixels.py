"""The finer points of self-calibration: the response curve, each pixel's gain, exposure steps and exactness."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.image_ops import UNCLIPPED, WHITE_LEVEL

TONES = 4
_MEMORY = 0.9
_PIXEL_MEMORY = 0.98
_PIXEL_PRIOR = 3.0
"""The squared change in log brightness after which a pixel's own gain counts for half."""
_TONE_PRIOR = 1e-3
_EXACT, _INEXACT = 0.015, 0.03
"""Errors of plain integration, in log brightness. No real sensor gets below the second, or has so fine a threshold."""


@dataclass(frozen=True)
class PixelGains:
    """Sums of products of what the events predicted and what the key-frames then showed, for one sensor."""

    by_tone: Tensor
    by_pixel: Tensor
    plain: Tensor
    """Of net events and change, at each pixel on its own: three second moments, and the active pixels."""
    exposure_step: float = 0.0
    """The change in log brightness, from the last key-frame but one, that no event reported."""

    @classmethod
    def blank(cls, picture: Tensor, contrast: float) -> "PixelGains":
        plain = 1e-3 * picture.new_tensor([1, contrast, 1.25 * contrast**2, 1])
        return cls(picture.new_zeros(2, TONES), picture.new_zeros(1, 2, *picture.shape[2:]), plain)

    def updated(self, before: Tensor, after: Tensor, net: Tensor, predicted: Tensor) -> "PixelGains":
        """From two log lumas, the net events between them, and the change that the calibration makes of those."""
        some = torch.cat([planes[..., ::3, ::3] for planes in (before, after, net, predicted)], dim=1)
        unexplained, unclipped, tones, *moments = per_pixel(_sample, some)[0].flatten(1)
        unexplained = unexplained[unclipped > 0]
        step = unexplained.median() if len(unexplained) else unexplained.sum()

        products = per_pixel(_products, before, after, predicted, step.view(1, 1, 1, 1))
        tones = tones.round().long()
        by_tone = torch.stack([tones.bincount(p.flatten(), TONES) for p in products[0, :, ::3, ::3]]) / len(tones)
        return PixelGains(
            by_tone.add_(self.by_tone, alpha=_MEMORY),
            products.add_(self.by_pixel, alpha=_PIXEL_MEMORY),
            torch.stack(moments).mean(1).add_(self.plain, alpha=_MEMORY),
            float(step),
        )

    @property
    def tone_gains(self) -> Tensor:
        """What an event is worth from dark to bright, over what it is worth on average."""
        return _gains(self.by_tone[None], self._bias, _TONE_PRIOR)[0].flatten()

    @property
    def pixel_gains(self) -> Tensor:
        return per_pixel(_gains, self.by_pixel, self._bias.view(1, 1, 1, 1))

    @property
    def exactness(self) -> tuple[float, float]:
        """From 0 to 1, how far plain integration gives the brightness, as with ideal events. And its threshold."""
        power, cross, change, active = self.plain.tolist()
        error = math.sqrt(max(change - cross**2 / (power + 1e-12), 0) / (active + 1e-12))
        is_fine = 0.035 * power > cross > 0.004 * power > 1e-7
        return is_fine * min(max((_INEXACT - error) / (_INEXACT - _EXACT), 0), 1), cross / (power + 1e-12)

    @property
    def _bias(self) -> Tensor:
        """Noise makes single pixels understate all gains alike."""
        return self.by_tone[0].sum() / (self.by_tone[1].sum() + 1e-9)


def _sample(some: Tensor) -> list[Tensor]:
    before, after, net, predicted = some.split(1, dim=1)
    change, darkest = after - before, math.log(BLACK_LEVEL)
    tone = (((before + after) / 2 - darkest) * ((TONES - 1) / (math.log(WHITE_LEVEL) - darkest))).clamp(0, TONES - 1)
    moments = net * net, net * change, change * change, (net * net).clamp(max=1)
    return [change - predicted, _unclipped(before, after), tone, *moments]


def _products(before: Tensor, after: Tensor, predicted: Tensor, exposure_step: Tensor) -> list[Tensor]:
    predicted = predicted * _unclipped(before, after)
    return [(after - before - predicted - exposure_step) * predicted, predicted * predicted]


def _unclipped(before: Tensor, after: Tensor) -> Tensor:
    return 1.0 * (before.maximum(after) < math.log(UNCLIPPED))


def _gains(sums: Tensor, bias: Tensor, prior: float = _PIXEL_PRIOR) -> list[Tensor]:
    error, power = sums.split(1, dim=1)
    return [1 + (error - bias * power) / (power + prior)]
