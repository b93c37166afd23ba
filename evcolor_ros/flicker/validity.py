"""Faults of the rig, for which a cycle gives no picture. Each check returns the fault in one line, or None.

A check speaks only where the view holds evidence about the rig. An odd scene is never a reason to refuse.
"""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import MAX_AMBIENT, Conditions
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import SATURATED

THUMBNAIL_SIZE = (32, 24)

_CHANNELS = ("red", "green", "blue")
_WELL_LIT = 0.3  # In sRGB. Darker surfaces say little about the rig.
_MIN_WELL_LIT_SHARE = 0.25
_THRESHOLD_RANGE = (-0.19, 0.14)  # As log ratios. A rise reads smaller than it is, as a brighter room looks alike.

_ABSENT = 0.035  # In linear light, against the strongest channel. Almost any view has something that reflects more.
_PRESENT = 0.4
_MIN_CONTRAST = 0.06  # The standard deviation, in sRGB, below which a view is one flat surface.

_MIN_CORRELATION = 0.85  # From which a view counts as the calibration's chart.
_SWAP_GAIN = 0.3  # Swapped channels must leave at most this share of the unexplained variance.
_MAX_LED_CHANGE = 0.28  # As log ratios: of one LED against the other two, and of the whole light.
_MAX_LIGHT_CHANGE = 0.3
_DEAD_STRENGTH = 0.1


def thumbnail(srgb: Floats) -> Floats:
    return resized(srgb, THUMBNAIL_SIZE)


def is_saturated(features: Features) -> bool:
    return bool(features.busy.max() >= SATURATED)


def saturation(features: Features) -> str | None:
    if not is_saturated(features):
        return None
    step = int(features.busy.argmax()) + 1
    return f"Step {step} saturates the sensor's readout. Use a slower pattern, or raise the contrast thresholds."


def dead_led(view: Floats, comparison: "ChartComparison | None") -> str | None:
    """A colour is gone from the chart or, in a view with some contrast, shows nowhere while the other two do."""
    if comparison and comparison.dead_channel is not None:
        return _dead_led_message(comparison.dead_channel)
    lit = view[view.max(2) > _WELL_LIT]
    if len(lit) < _MIN_WELL_LIT_SHARE * view[..., 0].size or view.std((0, 1)).max() < _MIN_CONTRAST:
        return None
    linear = to_linear(lit.clip(0))
    shares = np.quantile(linear / linear.max(1, keepdims=True), 0.98, axis=0)
    weakest, middle, _ = shares.argsort()
    if shares[weakest] > _ABSENT or shares[middle] < _PRESENT:
        return None
    return _dead_led_message(weakest)


def _dead_led_message(channel: int) -> str:
    return f"The {_CHANNELS[channel]} LED seems dead: nothing in view answers it. Check the LED and its wiring."


def changed_conditions(conditions: Conditions | None, view: Floats) -> str | None:
    """The thresholds and the room, judged only if enough of the view is well lit. `view` is a thumbnail."""
    if conditions is None or np.mean(view.max(2) > _WELL_LIT) < _MIN_WELL_LIT_SHARE:
        return None
    if not _THRESHOLD_RANGE[0] < conditions.log_threshold_ratio < _THRESHOLD_RANGE[1]:
        direction = "higher" if conditions.log_threshold_ratio > 0 else "lower"
        return f"The contrast thresholds seem {direction} than at calibration. Restore the biases, or recalibrate."
    if conditions.ambient > MAX_AMBIENT:
        return (
            f"The room is too bright: it gives over {MAX_AMBIENT:.0%} of the light. Dim it, or bring the light closer."
        )
    return None


class ChartComparison(NamedTuple):
    """The calibration's chart as it looks now, against how it looked then."""

    sources: tuple[int, ...]
    """For each channel now, the channel that it was."""
    log_gains: Floats
    """For each channel now, the logarithm of its light over what it was."""

    @classmethod
    def of(cls, then: Floats, now: Floats) -> "ChartComparison | None":
        """From the sRGB of the same points, (points, 3). None unless they show the same thing."""
        if min(then.std(0).min(), now.std(0).max()) < _MIN_CONTRAST:
            return None
        standard_then, standard_now = ((x - x.mean(0)) / (x.std(0) + 1e-3) for x in (then, now))
        correlations = standard_now.T @ standard_then / len(now)

        def unexplained(sources: tuple[int, ...]) -> float:
            return float(np.mean(1 - correlations[(0, 1, 2), sources] ** 2))

        sources = min(permutations(range(3)), key=unexplained)
        if unexplained(sources) >= _SWAP_GAIN * unexplained((0, 1, 2)):
            sources = (0, 1, 2)
        if np.median(correlations[(0, 1, 2), sources]) < _MIN_CORRELATION:  # The median forgives one dead LED.
            return None

        log_gains = []
        for channel, source in enumerate(sources):
            is_bright = then[:, source] >= np.median(then[:, source])
            ratios = to_linear(now[is_bright, channel].clip(0.02)) / to_linear(then[is_bright, source].clip(0.02))
            log_gains.append(np.log(np.median(ratios)))
        return cls(sources, np.array(log_gains, np.float32))

    @property
    def dead_channel(self) -> int | None:
        strengths = np.exp(self.log_gains - np.median(self.log_gains))
        return int(strengths.argmin()) if strengths.min() < _DEAD_STRENGTH else None

    def fault(self) -> str | None:
        if self.dead_channel is not None:
            return _dead_led_message(self.dead_channel)
        swapped = [_CHANNELS[channel] for channel, source in enumerate(self.sources) if channel != source]
        if swapped:
            return (
                f"The {', '.join(swapped[:-1])} and {swapped[-1]} LEDs are swapped. Restore the wiring, or recalibrate."
            )
        common = float(np.median(self.log_gains))
        odd = int(np.abs(self.log_gains - common).argmax())
        if abs(self.log_gains[odd] - common) > _MAX_LED_CHANGE:
            strength = math.exp(self.log_gains[odd] - common)
            return f"The {_CHANNELS[odd]} LED is at about {strength:.0%} of its strength. Mend it, or recalibrate."
        if abs(common) > _MAX_LIGHT_CHANGE:
            direction = "brighter" if common > 0 else "dimmer"
            return f"The light on the chart has become {direction}, at about {math.exp(common):.0%}. Recalibrate."
        return None


def compare_views(calibration_view: Floats, view: Floats) -> ChartComparison | None:
    """If the calibration's scene is in view, where it was. In any other scene, a weak LED looks like other surfaces."""
    return ChartComparison.of(calibration_view.reshape(-1, 3), view.reshape(-1, 3))
