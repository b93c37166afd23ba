"""The network's work between its convolutions: resampling, and `formulas` applied to whole images."""

import torch
from torch import Tensor
from torch.nn.functional import pixel_shuffle

from evcolor_ros.synthesis.models import formulas, image_ops
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import luma

EVENT_FEATURES = 4
"""Learned weighted sums of the event bins, which the blend head sees at full size."""
BLEND_OUTPUTS = 6
"""For each pixel: three blend weights, the saturation, a gain and the expected error."""


class PixelOps:
    """In plain torch, for training, CUDA and export. The CPU backend has a subclass that computes the same."""

    def warp(self, image: Tensor, flow: Tensor, scale: float = 1.0) -> Tensor:
        return image_ops.warp(image, flow, scale)

    def halve(self, image: Tensor) -> Tensor:
        return image_ops.downsample(image)

    def to_rgb(self, intensity: Tensor) -> Tensor:
        """uint8 (B, H, W, 3)."""
        return image_ops.to_uint8(intensity).permute(0, 2, 3, 1)

    def weigh_events(self, context: KeyframeContext, event_bins: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The change in log intensity since the key-frame (B, 1, H, W), and the event features (B, 4, H, W).

        `weights` is (B, 1 + EVENT_FEATURES, EVENT_BINS).
        """
        with torch.autocast(event_bins.device.type, enabled=False):  # bfloat16 would round the counts.
            sums = context.contrast_threshold * torch.einsum("bsk,bkhw->bshw", weights, event_bins)
        return formulas.limit_log_change(sums[:, :1], context.log_keyframe), sums[:, 1:]

    def generator_input(
        self, context: KeyframeContext, event_bins: Tensor, log_warped: Tensor, log_change: Tensor
    ) -> Tensor:
        """(B, EVENT_BINS + 4, H / 2, W / 2). Of the arguments, only `event_bins` is of full size."""
        events = formulas.event_bin_input(self.halve(event_bins), context.half_contrast_threshold)
        return _stack(events, *formulas.generator_input(context.half_log_keyframe, log_warped, log_change))

    def refiner_input(self, context: KeyframeContext, log_warped: Tensor, log_change: Tensor) -> Tensor:
        """(B, 4, H / 2, W / 2), from arguments of that size."""
        log_keyframe = context.half_log_keyframe
        return _stack(*formulas.refiner_input(log_keyframe, log_warped, context.half_log_background, log_change))

    def blend_input(self, context: KeyframeContext, warped: Tensor, log_change: Tensor, features: Tensor) -> Tensor:
        """(B, 4 + EVENT_FEATURES, H, W)."""
        candidates = formulas.blend_input(context.log_keyframe, luma(warped), context.log_background, log_change)
        return _stack(*candidates, formulas.event_feature_input(features))

    def blend(
        self, context: KeyframeContext, warped: Tensor, log_change: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The intensity and its log error. `outputs` is the blend head's, (B, 4 * BLEND_OUTPUTS, H / 2, W / 2)."""
        per_pixel = pixel_shuffle(outputs.float(), 2).split(1, dim=1)
        warped_logit, background_logit, events_logit, saturation_logit, log_gain, error_output = per_pixel

        blended = formulas.blend_images(context.keyframe, warped, context.background, warped_logit, background_logit)
        blended_luma = luma(blended)
        output_luma = formulas.blend_events(blended_luma, context.log_keyframe + log_change, events_logit, log_gain)
        intensity = formulas.add_colour(output_luma, blended, blended_luma, saturation_logit)
        return intensity, formulas.log_error(error_output)


def _stack(*channels: Tensor) -> Tensor:
    return torch.cat(channels, dim=1).contiguous(memory_format=torch.channels_last)
