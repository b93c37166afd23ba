"""What the restoration networks compute at each pixel on its own, before and after their convolutions.

Each function takes whole tensors or single pixels (see `models.elementwise`). The numbers bring the networks' inputs
and outputs to about zero mean and unit spread. They are part of the trained networks: change one, and train again.
"""

import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models.elementwise import Value, clamp, exp, lerp, log, sigmoid

BLANK_LUMA = np.float32(0.35)
"""What is shown where nothing is known."""
_MAX_LUMA = np.float32(3)
_DARK_LEVEL = np.float32(0.1)
"""Plain integration takes an event to multiply the luma plus this."""
_TYPICAL_THRESHOLD = np.float32(0.15)
_MAX_STEP_EVENTS = np.float32(12)
_MAX_LOG_CHANGE = np.float32(3)
_MIN_LOG_ERROR = np.float32(-6)
_MIN_INTENSITY = np.float32(BLACK_LEVEL / 2)
_MAX_CHROMA_GAIN = np.float32(1.5)
_MAX_LOG_GAIN = np.float32(4)
_MAX_INTEGRATED = np.float32(2)

# These scale the inputs.
_COMPRESSION_EXPONENT = np.float32(-0.5)
_MAX_CHANGE_INPUT = np.float32(2)
_DIFFERENCE_SCALE = np.float32(3)
_OBSERVATION_SCALE = np.float32(2)
_CLIPPED_OFFSET = np.float32(0.5)
_LOG_ERROR_SCALE = np.float32(0.7)
_LOG_CHANGE_SCALE = np.float32(2)
_TYPICAL_LOG_INTENSITY = np.float32(-1.2)
_LOG_INTENSITY_SCALE = np.float32(1.5)
_TYPICAL_INTENSITY = np.float32(0.4)
_INTENSITY_SCALE = np.float32(4)

# These scale the outputs, and give what an output of zero stands for.
_LOGIT_SCALE = np.float32(2)
_RECONSTRUCTION_CORRECTION_SCALE = np.float32(0.2)
_RECONSTRUCTION_LOG_ERROR = np.float32(-2.5)
_DEBLUR_CORRECTION_SCALE = np.float32(0.3)
_DEBLUR_LOG_ERROR = np.float32(-4)
_WARPED_LOGIT = np.float32(-1)
_BACKGROUND_LOGIT = np.float32(-2)
_SHARPENING_GAIN = np.float32(0.7)
_SHARPENING_GAIN_SCALE = np.float32(0.5)

_ZERO = np.float32(0)
_ONE = np.float32(1)
_TWO = np.float32(2)


def compressed(count: Value) -> Value:
    """Linear for a few events, and like a square root for many."""
    return count * (abs(count) + _ONE) ** _COMPRESSION_EXPONENT


def integrated_change(luma: Value, net_events: Value) -> Value:
    """The change of luma that plain integration gives, with a typical threshold."""
    return clamp(net_events, -_MAX_STEP_EVENTS, _MAX_STEP_EVENTS) * (luma + _DARK_LEVEL) * _TYPICAL_THRESHOLD


def reconstruction_input(
    luma: Value, log_error: Value, change: Value, seen: Value, weight: Value, clipped: Value
) -> tuple[Value, ...]:
    """`seen`, `weight` and `clipped` are the fields of an `Observation`."""
    return (
        clamp(change / (_TWO * _TYPICAL_THRESHOLD), -_MAX_CHANGE_INPUT, _MAX_CHANGE_INPUT),
        (luma - BLANK_LUMA) * _DIFFERENCE_SCALE,
        (log_error - _RECONSTRUCTION_LOG_ERROR) * _LOG_ERROR_SCALE,
        (seen - luma) * weight * _DIFFERENCE_SCALE,
        (seen - BLANK_LUMA) * weight * _OBSERVATION_SCALE,
        weight,
        (seen + _CLIPPED_OFFSET) * clipped,
    )


def reconstruction_output(
    outputs: tuple[Value, ...], luma: Value, change: Value, warped: Value, seen: Value, weight: Value
) -> tuple[Value, Value]:
    """The new luma, and its log error."""
    threshold_logit, warped_logit, seen_logit, correction, log_error = outputs
    integrated = luma + change * sigmoid(threshold_logit) * _TWO
    predicted = lerp(integrated, warped, sigmoid(warped_logit * _LOGIT_SCALE))
    observed = lerp(predicted, seen, sigmoid(seen_logit * _LOGIT_SCALE) * weight)
    corrected = observed + correction * _RECONSTRUCTION_CORRECTION_SCALE
    return clamp(corrected, -_DARK_LEVEL, _MAX_LUMA), clamp(
        log_error + _RECONSTRUCTION_LOG_ERROR, _MIN_LOG_ERROR, _ZERO
    )


def earlier_brightness(log_change: Value) -> Value:
    """How bright a pixel was before `log_change`, relative to after."""
    return exp(-clamp(log_change, -_MAX_LOG_CHANGE, _MAX_LOG_CHANGE))


def deblur_change_input(log_change: Value, log_sharpening: Value) -> Value:
    """The log intensity of the key-frame less that at an earlier instant, by the double integral."""
    return (clamp(log_change, -_MAX_LOG_CHANGE, _MAX_LOG_CHANGE) - log_sharpening) * _LOG_CHANGE_SCALE


def deblur_input(keyframe: Value, background: Value, log_sharpening: Value, elapsed: Value) -> tuple[Value, ...]:
    """`keyframe` and `background` are lumas."""
    return (
        log_sharpening * _DIFFERENCE_SCALE,
        (log(keyframe) - _TYPICAL_LOG_INTENSITY) * _LOG_INTENSITY_SCALE,
        (keyframe - _TYPICAL_INTENSITY) * _INTENSITY_SCALE,
        log(background / keyframe) * _DIFFERENCE_SCALE,
        -elapsed + _ONE,
    )


def deblur_blend(outputs: tuple[Value, ...], held: Value, warped: Value, background: Value) -> Value:
    """One channel of three pictures, mixed as the network chose."""
    _, warped_logit, background_logit, _, _ = outputs
    blend = lerp(held, warped, sigmoid(warped_logit * _LOGIT_SCALE + _WARPED_LOGIT))
    return lerp(blend, background, sigmoid(background_logit * _LOGIT_SCALE + _BACKGROUND_LOGIT))


def deblur_output(
    outputs: tuple[Value, ...], keyframe: Value, warped: Value, background: Value, log_sharpening: Value
) -> tuple[Value, Value]:
    """The sharp luma and its log error, from three lumas."""
    gain, _, _, correction, log_error = outputs
    log_gain = log_sharpening * (gain * _SHARPENING_GAIN_SCALE + _SHARPENING_GAIN)
    integrated = keyframe * exp(clamp(log_gain, -_MAX_LOG_GAIN, _MAX_LOG_GAIN))
    blend = deblur_blend(outputs, clamp(integrated, _ZERO, _MAX_INTEGRATED), warped, background)
    sharp = blend + correction * (blend + _DARK_LEVEL) * _DEBLUR_CORRECTION_SCALE
    return clamp(sharp, _MIN_INTENSITY, _MAX_LUMA), clamp(log_error + _DEBLUR_LOG_ERROR, _MIN_LOG_ERROR, _ZERO)


def with_hue(luma: Value, channel: Value, channel_luma: Value) -> Value:
    """One channel of the picture that has `luma`, and the hue of another picture."""
    return luma + (channel - channel_luma) * clamp(luma / channel_luma, _ZERO, _MAX_CHROMA_GAIN)
