"""What the network computes at each pixel on its own, between its convolutions.

Each function takes whole tensors or single pixels (see `elementwise`). An intensity runs from BLACK_LEVEL to
WHITE_LEVEL, and a `log_` argument is the natural logarithm of a luma. The constants are part of the trained network:
changing one means training again.
"""

import math

import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models.elementwise import Value, clamp, exp, lerp, log, sigmoid

WHITE_LEVEL = 1 + BLACK_LEVEL

# A prediction may overshoot black and white a little, so that training has a gradient there.
_MIN_LOG_LUMA = np.float32(math.log(BLACK_LEVEL) - 0.2)
_MAX_LOG_LUMA = np.float32(math.log(WHITE_LEVEL) + 0.2)

# These bring the convolutions' inputs to about zero mean and unit spread.
_TYPICAL_LOG_LUMA = np.float32(-1.2)
_DIFFERENCE_SCALE = np.float32(3)
_MAX_EVENT_BIN = np.float32(5)
_MAX_EVENT_FEATURE = np.float32(4)

# These scale the blend head's outputs.
_LOGIT_SCALE = np.float32(2)
_LOG_GAIN_SCALE = np.float32(0.5)
_TYPICAL_LOG_ERROR = np.float32(-4)
_SATURATION_HEADROOM = np.float32(2.2)  # Lets colour stay whole without the sigmoid having to saturate.

_ZERO = np.float32(0)
_ONE = np.float32(1)
_MAX_LEVEL = np.float32(255)
_LEVEL_OFFSET = np.float32(0.5 - 255 * BLACK_LEVEL)  # The half makes truncation round.


def to_level(intensity: Value) -> Value:
    """From 0 to 255, ready to be truncated to uint8."""
    return clamp(_MAX_LEVEL * intensity + _LEVEL_OFFSET, _ZERO, _MAX_LEVEL)


def limit_log_change(log_change: Value, log_keyframe: Value) -> Value:
    """As much of the change as the frame camera could show."""
    return clamp(log_keyframe + log_change, _MIN_LOG_LUMA, _MAX_LOG_LUMA) - log_keyframe


def event_bin_input(count: Value, contrast_threshold: Value) -> Value:
    return clamp(count * contrast_threshold, -_MAX_EVENT_BIN, _MAX_EVENT_BIN)


def event_feature_input(feature: Value) -> Value:
    return clamp(feature, -_MAX_EVENT_FEATURE, _MAX_EVENT_FEATURE)


def generator_input(log_keyframe: Value, log_warped: Value, log_change: Value) -> tuple[Value, ...]:
    """The key-frame, the change that the flow so far predicts, the change that the events report, and the rest."""
    predicted = log_warped - log_keyframe
    return log_keyframe - _TYPICAL_LOG_LUMA, predicted, log_change, log_change - predicted


def refiner_input(
    log_keyframe: Value, log_warped: Value, log_background: Value, log_change: Value
) -> tuple[Value, ...]:
    """The change that the warped key-frame and the background each predict, and how far that is from the events'."""
    by_warping = log_warped - log_keyframe
    by_uncovering = log_background - log_keyframe
    return by_warping, by_warping - log_change, by_uncovering, by_uncovering - log_change


def blend_input(log_keyframe: Value, warped_luma: Value, log_background: Value, log_change: Value) -> tuple[Value, ...]:
    """The key-frame, and how each other candidate differs from it."""
    return (
        log_keyframe - _TYPICAL_LOG_LUMA,
        _DIFFERENCE_SCALE * (log(warped_luma) - log_keyframe),
        _DIFFERENCE_SCALE * (log_background - log_keyframe),
        _DIFFERENCE_SCALE * log_change,
    )


def blend_images(
    keyframe: Value, warped: Value, background: Value, warped_logit: Value, background_logit: Value
) -> Value:
    """One colour channel, mixed from the three candidate images."""
    warped_weight = sigmoid(_LOGIT_SCALE * warped_logit)
    background_weight = sigmoid(_LOGIT_SCALE * background_logit)
    foreground = lerp(keyframe, warped, warped_weight)
    return lerp(foreground, background, background_weight * background_weight)


def blend_events(blended_luma: Value, log_integrated: Value, events_logit: Value, log_gain: Value) -> Value:
    """The output's luma: that of the blended images, mixed with the key-frame plus its integrated events."""
    log_luma = lerp(log(blended_luma), log_integrated, sigmoid(_LOGIT_SCALE * events_logit))
    return exp(clamp(log_luma + _LOG_GAIN_SCALE * log_gain, _MIN_LOG_LUMA, _MAX_LOG_LUMA))


def add_colour(output_luma: Value, blended: Value, blended_luma: Value, saturation_logit: Value) -> Value:
    """One colour channel of the output, with the hue of the blended images."""
    saturation = clamp(_SATURATION_HEADROOM * sigmoid(_LOGIT_SCALE * saturation_logit), _ZERO, _ONE)
    return output_luma + (blended - blended_luma) * (saturation * output_luma / blended_luma)


def log_error(error_output: Value) -> Value:
    return error_output + _TYPICAL_LOG_ERROR
