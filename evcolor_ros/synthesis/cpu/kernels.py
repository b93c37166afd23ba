"""`PixelOps` as loops: each applies the same `formulas` to a row in one pass, where torch makes one per operator.

Images are contiguous float32 (C, H, W), or (H, W) if they have one channel.
"""

import numpy as np
from numba.extending import register_jitable

from evcolor_ros.core.image.colour import luma
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.synthesis.cpu.layout import Features, load_pair, store_pixel
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.cpu.resample import block_mean
from evcolor_ros.synthesis.cpu.scalar_math import INLINE
from evcolor_ros.synthesis.events.representation import EVENT_BINS
from evcolor_ros.synthesis.models import formulas
from evcolor_ros.synthesis.models.pixel_ops import BLEND_OUTPUTS


@register_jitable(**INLINE)
def rgb_rows(image: Floats, y: int) -> tuple[Floats, Floats, Floats]:
    """A grey image gives its one row three times."""
    last = len(image) - 1
    return image[0, y], image[last // 2, y], image[last, y]


def _to_rgb_row(y: int, intensity: Floats, out: Image) -> None:
    """`out` is (H, 3 * W)."""
    red, green, blue = rgb_rows(intensity, y)
    for x in range(len(red)):
        out[y, 3 * x] = np.int32(formulas.to_level(red[x]))
        out[y, 3 * x + 1] = np.int32(formulas.to_level(green[x]))
        out[y, 3 * x + 2] = np.int32(formulas.to_level(blue[x]))


def _weigh_events_row(
    y: int, event_bins: Floats, weights: Floats, contrast_threshold: Floats, log_keyframe: Floats, out: Floats
) -> None:
    width = out.shape[2]
    for channel in range(len(out)):
        for x in range(width):
            total = np.float32(0)
            for index in range(EVENT_BINS):
                total += weights[channel, index] * event_bins[index, y, x]
            out[channel, y, x] = contrast_threshold[y, x] * total
    for x in range(width):
        out[0, y, x] = formulas.limit_log_change(out[0, y, x], log_keyframe[y, x])


def _generator_input_row(
    y: int,
    event_bins: Floats,
    contrast_threshold: Floats,
    log_keyframe: Floats,
    log_warped: Floats,
    log_change: Floats,
    out: Features,
) -> None:
    width = log_keyframe.shape[1]
    bins = np.empty((EVENT_BINS, width), np.float32)
    for index in range(EVENT_BINS):
        for x in range(width):
            bins[index, x] = formulas.event_bin_input(block_mean(event_bins, index, y, x), contrast_threshold[y, x])
    row = out[y]
    for x in range(width):
        # A tuple's length is known when compiling, which lets the stores be vectorised.
        cumulative = bins[0, x], bins[1, x], bins[2, x], bins[3, x], bins[4, x], bins[5, x]
        recent = bins[6, x], bins[7, x], bins[8, x], bins[9, x], bins[10, x], bins[11, x]
        images = formulas.generator_input(log_keyframe[y, x], log_warped[y, x], log_change[y, x])
        store_pixel(row, x, cumulative + recent + images)


def _refiner_input_row(
    y: int, log_keyframe: Floats, log_warped: Floats, log_background: Floats, log_change: Floats, out: Features
) -> None:
    row = out[y]
    for x in range(log_keyframe.shape[1]):
        channels = formulas.refiner_input(log_keyframe[y, x], log_warped[y, x], log_background[y, x], log_change[y, x])
        store_pixel(row, x, channels)


def _blend_input_row(
    y: int,
    log_keyframe: Floats,
    warped: Floats,
    log_background: Floats,
    log_change: Floats,
    features: Floats,
    out: Features,
) -> None:
    red, green, blue = rgb_rows(warped, y)
    row = out[y]
    for x in range(len(red)):
        warped_luma = luma(red[x], green[x], blue[x])
        candidates = formulas.blend_input(log_keyframe[y, x], warped_luma, log_background[y, x], log_change[y, x])
        events = (
            formulas.event_feature_input(features[0, y, x]),
            formulas.event_feature_input(features[1, y, x]),
            formulas.event_feature_input(features[2, y, x]),
            formulas.event_feature_input(features[3, y, x]),
        )
        store_pixel(row, x, candidates + events)


@register_jitable(**INLINE)
def pixel_shuffle_row(y: int, outputs: Features, width: int, count: int) -> Floats:
    """(count, width). At half size, each output has four channels: an upper pair of pixels and a lower one."""
    row = outputs[y // 2]
    shuffled = np.empty((count, width), np.float32)
    for output in range(count):
        first_pair = np.uintp(2 * output + y % 2)
        for x in range(width // 2):
            left, right = load_pair(row, first_pair + np.uintp(2 * count * x))
            shuffled[output, 2 * x] = left
            shuffled[output, 2 * x + 1] = right
    return shuffled


def _blend_row(
    y: int,
    keyframe: Floats,
    warped: Floats,
    background: Floats,
    log_keyframe: Floats,
    log_change: Floats,
    outputs: Features,
    intensity: Floats,
    log_error: Floats,
) -> None:
    """`intensity` has three channels, also for a grey key-frame."""
    width = keyframe.shape[2]
    shuffled = pixel_shuffle_row(y, outputs, width, BLEND_OUTPUTS)
    warped_logit, background_logit, events_logit = shuffled[0], shuffled[1], shuffled[2]
    saturation_logit, log_gain, error_output = shuffled[3], shuffled[4], shuffled[5]

    key_red, key_green, key_blue = rgb_rows(keyframe, y)
    warped_red, warped_green, warped_blue = rgb_rows(warped, y)
    background_red, background_green, background_blue = rgb_rows(background, y)
    red, green, blue = rgb_rows(intensity, y)
    for x in range(width):
        logits = warped_logit[x], background_logit[x]
        red[x] = formulas.blend_images(key_red[x], warped_red[x], background_red[x], *logits)
        green[x] = formulas.blend_images(key_green[x], warped_green[x], background_green[x], *logits)
        blue[x] = formulas.blend_images(key_blue[x], warped_blue[x], background_blue[x], *logits)

    for x in range(width):
        saturation = saturation_logit[x]
        blended_luma = luma(red[x], green[x], blue[x])
        log_integrated = log_keyframe[y, x] + log_change[y, x]
        output_luma = formulas.blend_events(blended_luma, log_integrated, events_logit[x], log_gain[x])
        red[x] = formulas.add_colour(output_luma, red[x], blended_luma, saturation)
        green[x] = formulas.add_colour(output_luma, green[x], blended_luma, saturation)
        blue[x] = formulas.add_colour(output_luma, blue[x], blended_luma, saturation)
    for x in range(width):
        log_error[y, x] = formulas.log_error(error_output[x])


to_rgb = for_each_row(_to_rgb_row)
weigh_events = for_each_row(_weigh_events_row)
generator_input = for_each_row(_generator_input_row)
refiner_input = for_each_row(_refiner_input_row)
blend_input = for_each_row(_blend_input_row)
blend = for_each_row(_blend_row)
