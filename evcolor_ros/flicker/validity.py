"""Reasons not to trust a cycle's colours. Each guard returns its reason, or None."""

import math

import numpy as np

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate
from evcolor_ros.flicker.estimators.conditions import MAX_AMBIENT
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import SATURATED

_MAX_SENSITIVITY = 0.125
_MAX_LATENESS_MS = 1.2
_MAX_GAIN = 0.3
_BEYOND_WHITE = 1.06
_THUMBNAIL = (32, 24)


def saturation(features: Features) -> str | None:
    step = int(features.busy.argmax())
    if features.busy[step] < SATURATED:
        return None
    return f"Step {step + 1} saturates the sensor's readout. Use a slower pattern, or raise the contrast thresholds."


def out_of_range(estimate: ColourEstimate, view: Floats) -> str | None:
    """`view` is the thumbnail of the calibration's scene."""
    seen, conditions = thumbnail(estimate.colours), estimate.conditions
    if conditions and abs(conditions.log_threshold_ratio) > _MAX_SENSITIVITY:
        cause = f"the contrast thresholds seem {'higher' if conditions.log_threshold_ratio > 0 else 'lower'}"
    elif conditions and conditions.ambient > MAX_AMBIENT:
        cause = "the room is too bright"
    elif conditions and abs(conditions.phase_error_ms) > _MAX_LATENESS_MS:
        cause = "the pixels answer at another pace"
    elif np.mean(seen.max(2) > _BEYOND_WHITE) > 0.015:
        cause = "the scene is brighter than white was"
    elif abs(gain := _gain(view, seen)) > _MAX_GAIN:
        cause = f"the light has become {'brighter' if gain > 0 else 'dimmer'}"
    else:
        return None
    return f"The response has left the calibrated range: {cause}. Recalibrate."


def thumbnail(colours: Floats) -> Floats:
    return resized(colours, _THUMBNAIL)


def _gain(before: Floats, now: Floats) -> float:
    """The logarithm of the change in light, if much of the scene is as it was. Else 0.

    In a new scene, half the light cannot be told from surfaces half as bright.
    """
    then, later = (np.log(to_linear(view).clip(0) + 0.01).reshape(-1, 3) for view in (before, now))
    lit = then.mean(1) > math.log(0.06)
    if lit.sum() < 20:
        return 0.0
    ratios = (later - then)[lit]
    gain = float(np.median(ratios))
    unchanged = np.abs(ratios - gain).max(1) < 0.3
    return gain if unchanged.mean() > 0.5 and then[lit][unchanged].std(0).mean() > 0.35 else 0.0
