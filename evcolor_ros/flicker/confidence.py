"""How far each pixel's colour can be trusted, from 0 to 1.

    confidence = evidence (1 - unknown) / (1 + (error / TOLERANCE)^4)
    error^2    = sigma^2 + (change * (a + b mismatch))^2

`sigma` is the estimator's own prediction of its error. `change` is how much the pixel's brightness changed during the
cycle, which mixes the colours of different surfaces, and far more so where the flow leaves a `mismatch`. `unknown`
marks pixels that barely answer the light, and `evidence` falls for those with only an event or two.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.motion import Motion

_WINDOW = (3, 3)
_TOLERANCE = 0.2  # The predicted error, as a distance in sRGB from 0 to 1, at which confidence is a half.
_CHANGE_GAIN = 0.5
_REGION = (15, 15)
_LOST_TRACK_GAIN = 10
_TRACKED_MISMATCH = 0.15  # As `Motion.mismatch`. Noise leaves about this much.
_STILL_MISMATCH_RATIO = 3  # Against the view's median.
_CHANGE_NOISE = 0.06  # As `brightness_change`. Still pixels show up to this much.
_FEW_EVENTS = (1.0, 3.5)  # Over which `evidence` rises from 0 to 1. One or two events cannot give three channels.
_QUIET_EVENTS = 4  # Added to a pixel's count, so that one stray event in a quiet pixel is no great change.
# Shares of the view's typical response. Below the first a pixel is unknown, and above the second it is not.
_SILENT_SHARES = (0.04, 0.15)

_NEUTRAL_GREY = 0.5
_RIM = np.ones((5, 5), np.uint8)
_FULL_RESPONSE = 0.35  # Of the typical one.
_ABRUPT_RIM_SHARE = 0.8
# The mean probability of a steady light from which an area is filled: with an abrupt rim, and without.
_LIKELY = 0.5
_NEARLY_SURE = 0.8
_MIN_FILL_AREA = 30  # In pixels.


def brightness_change(features: Features, motion: Motion) -> Floats:
    """The share of each pixel's events that do not cancel over the cycle."""
    net, total = _net_and_total(features)
    imbalance = net.sum() / (total.sum() + 1)  # From unequal ON and OFF thresholds.
    excess = net - imbalance * total
    beyond_rounding = excess - excess.clip(-1, 1)
    change = np.abs(cv2.blur(beyond_rounding / (total + _QUIET_EVENTS), _WINDOW))

    # A busy readout loses the same events in every cycle. Where the image has stayed as it was, nothing changed.
    mismatch = np.broadcast_to(motion.mismatch, change.shape)
    looks_different = mismatch > min(_STILL_MISMATCH_RATIO * np.median(mismatch[::4, ::4]), _TRACKED_MISMATCH)
    return change * (motion.is_moving | looks_different)


def has_changed(change: Floats) -> NDArray[np.bool_]:
    return change > 2 * _CHANGE_NOISE


class Response(NamedTuple):
    """How well each pixel answers the light. All are (height, width)."""

    events: Floats
    """Its events in the cycle."""
    strength: Floats
    """Its events, as a share of the view's typical number."""
    steady_light: Floats
    """The probability that a lamp or the sun drowns the flicker."""

    @classmethod
    def of(cls, features: Features, estimate: ColourEstimate) -> "Response":
        _, total = _net_and_total(features)
        events = np.asarray(cv2.blur(total, _WINDOW), np.float32)
        strength = events / np.float32(np.quantile(events[::4, ::4], 0.9) + 1e-6)
        if estimate.steady_light is None:
            return cls(events, strength, np.zeros_like(strength))
        log_odds = np.asarray(cv2.blur(estimate.steady_light, _WINDOW), np.float32).clip(-20, 20)
        return cls(events, strength, 1 / (1 + np.exp(-log_odds)))

    def unknown(self) -> Floats:
        """From 0 to 1. It reaches one pixel further, as the neighbours have been smoothed with the unknown pixels."""
        silence = ((_SILENT_SHARES[1] - self.strength) / (_SILENT_SHARES[1] - _SILENT_SHARES[0])).clip(0, 1)
        return np.asarray(cv2.dilate(np.maximum(silence, self.steady_light), np.ones(_WINDOW)), np.float32)


def confidence_of(
    estimate: ColourEstimate, response: Response, change: Floats, motion: Motion, default_sigma: float
) -> Floats:
    """`default_sigma` serves for an estimator that predicts none."""
    variance = np.full(change.shape, 3 * default_sigma**2, np.float32)
    if estimate.log_sigma is not None:
        variance = np.asarray(cv2.blur(cv2.transform(cv2.exp(2 * estimate.log_sigma), np.ones((1, 3))), _WINDOW))
    excess_change = np.maximum(cv2.dilate(change, np.ones(_WINDOW)) - _CHANGE_NOISE, 0)
    regional_change = cv2.blur(excess_change, _REGION)
    lost_track = _LOST_TRACK_GAIN * regional_change * np.maximum(motion.mismatch - _TRACKED_MISMATCH, 0)
    lost_track += lost_track.mean()  # If the camera is too fast to follow, even flat areas have changed surface.
    squared_error = (variance + np.square(_CHANGE_GAIN * excess_change + lost_track)) / _TOLERANCE**2
    evidence = ((response.events - _FEW_EVENTS[0]) / (_FEW_EVENTS[1] - _FEW_EVENTS[0])).clip(0, 1)
    return np.asarray(evidence * (1 - response.unknown()) / (1 + np.square(squared_error)), np.float32)


def fill_unknown(srgb: Floats, response: Response) -> Floats:
    """Unknown areas become grey, so that a lamp does not show as a black hole.

    On a slow or insensitive rig, dark surfaces are silent too. An area that is more likely one of those stays dark.
    """
    is_unknown = response.unknown() > 0.5
    if not is_unknown.any():
        return srgb
    count, label_image = cv2.connectedComponents(is_unknown.astype(np.uint8))
    labels = np.asarray(label_image, np.intp)
    rim_labels = cv2.dilate(labels.astype(np.float32), _RIM).astype(np.intp) * ~is_unknown

    def mean_of_each(areas: NDArray[np.integer], values: NDArray[Any]) -> NDArray[np.float64]:
        inside = areas > 0
        return np.bincount(areas[inside], values[inside], count) / np.bincount(areas[inside], None, count).clip(1)

    is_abrupt = mean_of_each(rim_labels, response.strength > _FULL_RESPONSE) > _ABRUPT_RIM_SHARE
    steady_light = mean_of_each(labels, response.steady_light)
    is_steady_light = steady_light > np.where(is_abrupt, _LIKELY, _NEARLY_SURE)
    is_large = np.bincount(labels.ravel()) >= _MIN_FILL_AREA
    is_filled = (is_steady_light & is_large)[labels]
    filled = srgb.copy()
    filled[is_filled] = _NEUTRAL_GREY
    return filled


def _net_and_total(features: Features) -> tuple[Floats, Floats]:
    """The sums over the steps of each pixel's signed counts, and of their magnitudes."""
    ones = np.ones(features.counts.shape[2], np.float32)
    counts = features.counts.reshape(-1, len(ones))
    shape = features.counts.shape[:2]
    return (counts @ ones).reshape(shape), (np.abs(counts) @ ones).reshape(shape)
