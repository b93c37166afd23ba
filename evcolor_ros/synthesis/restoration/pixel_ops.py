"""The restoration networks' work around their convolutions: `formulas` applied to whole images."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pixel_shuffle

from evcolor_ros.synthesis.models import image_ops
from evcolor_ros.synthesis.models.image_ops import luma
from evcolor_ros.synthesis.restoration import formulas

OUTPUTS = 5
"""The values that either network gives for each pixel."""


class Observation(NamedTuple):
    """What a key-frame shows, in the range of the reconstruction's luma. Each field has the shape (B, 1, H, W)."""

    luma: Tensor
    weight: Tensor
    """From 1 for a clean pixel, through less for a noisy one, to 0 for one that is clipped or absent."""
    clipped: Tensor
    """1 where the scene is at least as bright as `luma`, else 0."""

    @classmethod
    def absent(cls, like: Tensor) -> "Observation":
        nothing = torch.zeros_like(like)
        return cls(nothing, nothing, nothing)

    @classmethod
    def of(cls, luma: Tensor, clipped: Tensor, noise: float) -> "Observation":
        """`noise` is the standard deviation of `luma`."""
        return cls(luma, (1 - clipped) / (1 + 3 * noise), clipped)


class RestorationOps:
    """In plain torch, for training and CUDA. The CPU backend has a subclass that computes the same.

    Images have the shape (B, channels, H, W). `outputs` is a network's, (B, 4 * OUTPUTS, H / 2, W / 2).
    """

    def warp(self, image: Tensor, flow: Tensor) -> Tensor:
        return image_ops.warp(image, flow)

    def halve(self, image: Tensor) -> Tensor:
        return image_ops.downsample(image)

    def reconstruction_input(
        self, events: Tensor, traces: Tensor, picture: Tensor, log_error: Tensor, seen: Observation
    ) -> tuple[Tensor, Tensor]:
        """The network's input, and the change of `picture` by plain integration."""
        change = formulas.integrated_change(picture, events.sum(1, keepdim=True))
        counts = formulas.compressed(events), formulas.compressed(traces)
        return torch.cat([*counts, *formulas.reconstruction_input(picture, log_error, change, *seen)], dim=1), change

    def reconstruction_output(
        self, outputs: Tensor, picture: Tensor, change: Tensor, warped: Tensor, seen: Observation
    ) -> tuple[Tensor, Tensor]:
        """The new picture and its log error."""
        return formulas.reconstruction_output(_per_pixel(outputs), picture, change, warped, seen.luma, seen.weight)

    def deblur_input(
        self, keyframe: Tensor, background: Tensor, log_changes: Tensor, elapsed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The network's input, and the logarithm of the double integral's correction. The pictures are lumas."""
        log_sharpening = -formulas.earlier_brightness(log_changes[:, 1:]).mean(1, keepdim=True).log()
        pictures = formulas.deblur_input(keyframe, background, log_sharpening, elapsed.expand_as(keyframe))
        return torch.cat([formulas.deblur_change_input(log_changes, log_sharpening), *pictures], dim=1), log_sharpening

    def deblur_output(
        self, outputs: Tensor, keyframe: Tensor, warped: Tensor, background: Tensor, log_sharpening: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The sharp picture and its log error. The pictures are grey or RGB."""
        values = _per_pixel(outputs)
        sharp, log_error = formulas.deblur_output(
            values, luma(keyframe), luma(warped), luma(background), log_sharpening
        )
        if keyframe.shape[1] == 3:
            # Events have no colour, so the hue always follows the flow.
            colour = formulas.deblur_blend(values, warped, warped, background)
            sharp = formulas.with_hue(sharp, colour, luma(colour))
        return sharp, log_error


def _per_pixel(outputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(pixel_shuffle(outputs.contiguous(), 2).float().split(1, dim=1))
