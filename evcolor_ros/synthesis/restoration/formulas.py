"""What the restoration networks compute at each pixel on its own, before and after their convolutions.

Each function takes whole tensors or single pixels (see `models.elementwise`). The numbers bring the networks' inputs
and outputs to about zero mean and unit spread. They are part of the trained networks: change one, and train again.
"""

import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models.elementwise import Value, clamp, exp, lerp, log, sigmoid

f32 = np.float32

BLANK_LUMA = f32(0.35)
"""What is shown where nothing is known."""
_MAX_LUMA = f32(3)
_DARK_LEVEL = f32(0.1)
"""Plain integration takes an event to multiply the luma plus this."""
_TYPICAL_THRESHOLD = f32(0.15)
_MAX_STEP_EVENTS = f32(12)
_MAX_LOG_CHANGE = f32(3)
_MIN_LOG_ERROR = f32(-6)
_MIN_INTENSITY = f32(BLACK_LEVEL / 2)
_MAX_CHROMA_GAIN = f32(1.5)


def compressed(count: Value) -> Value:
    """Linear for a few events, and like a square root for many."""
    return count * (abs(count) + f32(1)) ** f32(-0.5)


def integrated_change(luma: Value, net_events: Value) -> Value:
    """The change of luma that plain integration gives, with a typical threshold."""
    return clamp(net_events, -_MAX_STEP_EVENTS, _MAX_STEP_EVENTS) * (luma + _DARK_LEVEL) * _TYPICAL_THRESHOLD


def reconstruction_input(
    luma: Value, log_error: Value, change: Value, seen: Value, weight: Value, clipped: Value
) -> tuple[Value, ...]:
    """`seen`, `weight` and `clipped` are the fields of an `Observation`."""
    return (
        clamp(change / (f32(2) * _TYPICAL_THRESHOLD), f32(-2), f32(2)),
        (luma - BLANK_LUMA) * f32(3),
        (log_error + f32(2.5)) * f32(0.7),
        (seen - luma) * weight * f32(3),
        (seen - BLANK_LUMA) * weight * f32(2),
        weight,
        (seen + f32(0.5)) * clipped,
    )


def reconstruction_output(
    outputs: tuple[Value, ...], luma: Value, change: Value, warped: Value, seen: Value, weight: Value
) -> tuple[Value, Value]:
    """The new luma, and its log error."""
    threshold_logit, warped_logit, seen_logit, correction, log_error = outputs
    integrated = luma + change * sigmoid(threshold_logit) * f32(2)
    predicted = lerp(integrated, warped, sigmoid(warped_logit * f32(2)))
    corrected = lerp(predicted, seen, sigmoid(seen_logit * f32(2)) * weight) + correction * f32(0.2)
    return clamp(corrected, -_DARK_LEVEL, _MAX_LUMA), clamp(log_error - f32(2.5), _MIN_LOG_ERROR, f32(0))


def earlier_brightness(log_change: Value) -> Value:
    """How bright a pixel was before `log_change`, relative to after."""
    return exp(-clamp(log_change, -_MAX_LOG_CHANGE, _MAX_LOG_CHANGE))


def deblur_change_input(log_change: Value, log_sharpening: Value) -> Value:
    """The log intensity of the key-frame less that at an earlier instant, by the double integral."""
    return (clamp(log_change, -_MAX_LOG_CHANGE, _MAX_LOG_CHANGE) - log_sharpening) * f32(2)


def deblur_input(keyframe: Value, background: Value, log_sharpening: Value, elapsed: Value) -> tuple[Value, ...]:
    """`keyframe` and `background` are lumas."""
    return (
        log_sharpening * f32(3),
        (log(keyframe) + f32(1.2)) * f32(1.5),
        (keyframe - f32(0.4)) * f32(4),
        log(background / keyframe) * f32(3),
        -elapsed + f32(1),
    )


def deblur_blend(outputs: tuple[Value, ...], held: Value, warped: Value, background: Value) -> Value:
    """One channel of three pictures, mixed as the network chose."""
    _, warped_logit, background_logit, _, _ = outputs
    blend = lerp(held, warped, sigmoid(warped_logit * f32(2) - f32(1)))
    return lerp(blend, background, sigmoid(background_logit * f32(2) - f32(2)))


def deblur_output(
    outputs: tuple[Value, ...], keyframe: Value, warped: Value, background: Value, log_sharpening: Value
) -> tuple[Value, Value]:
    """The sharp luma and its log error, from three lumas."""
    gain, _, _, correction, log_error = outputs
    integrated = keyframe * exp(clamp(log_sharpening * (gain * f32(0.5) + f32(0.7)), f32(-4), f32(4)))
    blend = deblur_blend(outputs, clamp(integrated, f32(0), f32(2)), warped, background)
    sharp = blend + correction * (blend + _DARK_LEVEL) * f32(0.3)
    return clamp(sharp, _MIN_INTENSITY, _MAX_LUMA), clamp(log_error - f32(4), _MIN_LOG_ERROR, f32(0))


def with_hue(luma: Value, channel: Value, channel_luma: Value) -> Value:
    """One channel of the picture that has `luma`, and the hue of another picture."""
    return luma + (channel - channel_luma) * clamp(luma / channel_luma, f32(0), _MAX_CHROMA_GAIN)
