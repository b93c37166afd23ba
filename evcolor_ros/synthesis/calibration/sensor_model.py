"""All that the key-frames have shown of one sensor: for the network to use, and for users to read."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.synthesis.calibration.agreement import Agreement, Verdict
from evcolor_ros.synthesis.calibration.pixels import HotPixels, PixelGains
from evcolor_ros.synthesis.calibration.threshold import ThresholdEstimator, ThresholdFit
from evcolor_ros.synthesis.events.representation import (
    AROUND_KEYFRAME_BINS,
    AROUND_KEYFRAME_LENGTHS,
    NET_BIN,
    REGRESSION_BINS,
    TOTAL_BIN,
)

_UNKNOWN = Agreement()
_GAIN_RANGE = (0.5, 2.0)
_REPORT_RIDGE_SCALE = 0.1
"""The network is better off with a cautious fit, and a report with an unbiased one."""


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
    """The threshold from black to white, in four even steps of log intensity, over its average."""
    exposure_step: float
    """The last change of exposure, in stops."""
    gain_spread: float
    """The standard deviation of the pixels' own gains."""
    hot_pixels: int
    correlation: float
    """Of the events with the change between key-frames. Near 0 they are unrelated, and below it inverted."""
    inverted_polarity: bool


@dataclass(frozen=True)
class SensorModel:
    estimator: ThresholdEstimator
    fit: ThresholdFit
    hot_pixels: HotPixels
    gains: PixelGains
    contrast_threshold: Tensor
    """At each pixel, (1, 1, H, W). It follows from the three fields above."""
    prior_threshold: float
    """The threshold to assume until there is evidence."""
    pixels_per_bin: int
    """How many of the sensor's pixels are counted as one."""
    keyframe_pairs: int = 0
    agreement: Agreement = _UNKNOWN

    @classmethod
    def uncalibrated(cls, like: Tensor, contrast_threshold: float, pixels_per_bin: int = 1) -> "SensorModel":
        """`like` is any image (1, C, H, W) of the right size and device."""
        estimator = ThresholdEstimator.empty(like)
        prior_threshold = contrast_threshold / pixels_per_bin
        fit = estimator.fit(prior_threshold)
        hot_pixels = HotPixels.empty(like)
        gains = PixelGains.empty(like)
        thresholds = _pixel_thresholds(fit, hot_pixels, gains)
        return cls(estimator, fit, hot_pixels, gains, thresholds, prior_threshold, pixels_per_bin)

    def with_event_count(self, event_count: Tensor) -> "SensorModel":
        """Look for hot pixels in the ON and OFF events between two key-frames, (1, 1, H, W)."""
        hot_pixels = self.hot_pixels.updated(event_count)
        thresholds = _pixel_thresholds(self.fit, hot_pixels, self.gains)
        return replace(self, hot_pixels=hot_pixels, contrast_threshold=thresholds)

    def updated(self, before: Tensor, after: Tensor, event_bins: Tensor, activity: Tensor) -> "SensorModel":
        """Fit the thresholds and gains to the lumas of two key-frames (1, 1, H, W), and the bins between them."""
        valid_mask = self.hot_pixels.valid_mask
        estimator = self.estimator.merged(ThresholdEstimator.of_pair(before, after, event_bins, valid_mask, activity))
        fit = estimator.fit(self.prior_threshold)

        weights = fit.threshold * fit.sensor_features[:, :REGRESSION_BINS]
        predicted = torch.tensordot(weights[0], event_bins[0, :REGRESSION_BINS], dims=1) * valid_mask[0, 0]
        gains = self.gains.updated(before[0, 0].log(), after[0, 0].log(), predicted)
        return replace(
            self,
            estimator=estimator,
            fit=fit,
            gains=gains,
            contrast_threshold=_pixel_thresholds(fit, self.hot_pixels, gains),
            keyframe_pairs=self.keyframe_pairs + 1,
        )

    def report(self) -> SensorReport:
        fit = self.estimator.fit(self.prior_threshold, _REPORT_RIDGE_SCALE)
        weights = fit.weights[0].tolist()
        net, total = weights[NET_BIN], weights[TOTAL_BIN]
        # Events that come late make the bins around the key-frame count against the net bin.
        lag = -float(AROUND_KEYFRAME_LENGTHS @ weights[AROUND_KEYFRAME_BINS]) / (net or math.inf)
        return SensorReport(
            keyframe_pairs=self.keyframe_pairs,
            explained=round(float(fit.explained), 2),
            on_threshold=round(self.pixels_per_bin * (net + total), 3),
            off_threshold=round(self.pixels_per_bin * (net - total), 3),
            lag_ms=round(lag / MILLISECOND, 1),
            response=tuple(round(gain, 2) for gain in self.gains.tone_gains.tolist()),
            exposure_step=round(self.gains.exposure_change / math.log(2), 2),
            gain_spread=round(float(self.gains.pixel_gains.std()), 3),
            hot_pixels=int((self.hot_pixels.valid_mask == 0).sum()),
            correlation=round(self.agreement.correlation or 0.0, 2),
            inverted_polarity=self.agreement.verdict is Verdict.INVERTED,
        )


def _pixel_thresholds(fit: ThresholdFit, hot_pixels: HotPixels, gains: PixelGains) -> Tensor:
    """The gains by tone are left out: they make real recordings worse."""
    return fit.threshold * hot_pixels.valid_mask * gains.pixel_gains.clamp(*_GAIN_RANGE)
