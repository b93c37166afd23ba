"""The network that sharpens a blurred key-frame with the events of its exposure.

A blurred frame B is the mean of the scene over the exposure. With E(s) the net events from instant s to the instant
wanted, and c the contrast threshold, the event-based double integral of Pan et al. (2019) gives the sharp picture as

    L = B / mean over s of exp(-c E(s))

That is noisy, and it needs the exact exposure and threshold. So for each pixel the network scales that correction,
blends in the key-frame moved along a flow and the background, and adds a correction of its own.
"""

from typing import NamedTuple

from torch import Tensor, nn

from evcolor_ros.synthesis.models.image_ops import luma
from evcolor_ros.synthesis.restoration.unet import WarpingUNet, least_squares_flow

INSTANTS = (-3 / 4, -5 / 12, -3 / 12, -1 / 12, 1 / 12, 3 / 12, 5 / 12)
"""From where events are counted, in exposures after the key-frame's stamp. The first lies before the exposure, in
case that was underestimated. The others are the middles of its sixths."""

DEBLUR_INPUTS = len(INSTANTS) + 5


class Sharpened(NamedTuple):
    intensity: Tensor
    """(B, channels, H, W), as the key-frame."""
    log_error: Tensor
    """(B, 1, H, W): the logarithm of the error to expect."""
    flow: Tensor
    """(B, 2, H / 8, W / 8): how far away, in pixels, each part of the picture was at mid-exposure."""


class DeblurNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = WarpingUNet(DEBLUR_INPUTS)

    def forward(self, keyframe: Tensor, background: Tensor, log_changes: Tensor, elapsed: Tensor) -> Sharpened:
        """The scene at some instant in the second half of the exposure.

        `keyframe` and `background` are intensities (B, 1 or 3, H, W). `log_changes` (B, instants, H, W) is c E(s) for
        each of INSTANTS, and zero for those still to come. `elapsed` (B, 1, 1, 1) runs from 0 at mid-exposure to 1 at
        its end.
        """
        ops = self.unet.ops
        key_luma = luma(keyframe)
        planes, log_sharpening = ops.deblur_input(key_luma, luma(background), log_changes, elapsed)
        half_luma = ops.halve(key_luma)
        # The events span the whole exposure, and the flow half of it.
        hint = least_squares_flow(half_luma, ops.halve(log_changes[:, 1:2]) * half_luma / 2)
        outputs, warped, flow = self.unet(planes, key_luma, hint)
        if keyframe.shape[1] == 3:
            warped = ops.warp(keyframe, flow)
        return Sharpened(*ops.deblur_output(outputs, keyframe, warped, background, log_sharpening), flow)
