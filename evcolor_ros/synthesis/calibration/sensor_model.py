"""All that the key-frames have taught about one sensor, for the network to use and for users to read."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.synthesis.calibration.pixels import PixelGains
from evcolor_ros.synthesis.calibration.threshold import ThresholdEstimator, ThresholdFit
from evcolor_ros.synthesis.events.representation import ACTIVITY, AROUND_KEY, LINEAR, NET
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.base import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import log_lumas


@dataclass(frozen=True)
class SensorReport:
    keyframe_pairs: int
    explained: float
    """The share of the change between key-frames that the events explain. Below a half, doubt all the rest."""
    on_threshold: float
    off_threshold: float
    lag_ms: float
    """How much later the events are stamped than the frames. That includes a pixel's own wait for its threshold."""
    response: tuple[float, ...]
    """What an event is worth from black to white, in four even steps of log brightness, over its average."""
    exposure_step: float
    """The last change of exposure, in stops."""
    gain_spread: float
    hot_pixels: int


@dataclass(frozen=True)
class SensorModel:
    calibration: ThresholdEstimator
    fit: ThresholdFit
    response: PixelGains
    contrast: float
    """What one event is taken to be worth, until there is evidence."""
    binned: int
    """How many of the sensor's pixels are counted as one."""
    pairs: int = 0

    @classmethod
    def blank(cls, key: Tensor, contrast: float, binned: int) -> "SensorModel":
        calibration, contrast = ThresholdEstimator.blank(key), contrast / binned
        return cls(calibration, calibration.fit(contrast), PixelGains.blank(key, contrast), contrast, binned)

    def updated(self, before: KeyframeContext, after: Tensor, counts: Tensor, stirred: bool) -> "SensorModel":
        calibration = self.calibration.updated(before.key, after, counts, stirred)
        fit = calibration.fit(self.contrast)
        if not stirred:
            return replace(self, calibration=calibration, fit=fit)
        predicted = per_pixel(_predicted, counts[:, :LINEAR], fit.traits[:, :LINEAR, None, None], fit.worth)
        response = self.response.updated(before.log_key, per_pixel(log_lumas, after), counts[:, NET, None], predicted)
        return replace(self, calibration=calibration, fit=fit, response=response, pairs=self.pairs + 1)

    def anchor(self, key: Tensor, backdrop: Tensor) -> KeyframeContext:
        # Applying the response curve as well made real recordings worse, so that is only reported.
        return KeyframeContext.of(
            key, backdrop, self.fit.worth * self.response.pixel_gains.clamp(0.5, 2), self.fit.traits
        )

    @cached_property
    def exactness(self) -> tuple[float, float]:
        return self.response.exactness if self.binned == 1 else (0.0, 0.0)

    def report(self) -> SensorReport:
        weights, explained = (part[0].tolist() for part in self.calibration.solve(self.contrast, stiffness=0.1)[1:])
        around = sum(weight * span for weight, span in zip(weights[ACTIVITY + 1 :], 2 * AROUND_KEY, strict=False))
        return SensorReport(
            keyframe_pairs=self.pairs,
            explained=round(explained[0], 2),
            on_threshold=round(self.binned * (weights[NET] + weights[ACTIVITY]), 3),
            off_threshold=round(self.binned * (weights[NET] - weights[ACTIVITY]), 3),
            lag_ms=round(-around / (weights[NET] or math.inf) / MILLISECOND, 1),
            response=tuple(round(gain, 2) for gain in self.response.tone_gains.tolist()),
            exposure_step=round(self.response.exposure_step / math.log(2), 2),
            gain_spread=round(float(self.response.pixel_gains.std()), 3),
            hot_pixels=int((self.calibration.healthy == 0).sum()),
        )


def _predicted(counts: Tensor, weights: Tensor, worth: Tensor) -> list[Tensor]:
    return [worth * (counts * weights).sum(1, keepdim=True)]
