"""Ideal events, as simulators make them, give the brightness outright. Only colour is left to estimate."""

import torch
from torch import Tensor

from evcolor_ros.core.image.resample import MIN_FLOW_SIDE, optical_flow
from evcolor_ros.synthesis.models.base import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import luma, to_uint8, warp


def with_exact_brightness(light: Tensor, anchor: KeyframeContext, change: Tensor) -> Tensor:
    brightness, hue = (anchor.log_key + change).clamp_(max=1).exp(), light - luma(light)
    if light.shape[1] == 3 and min(light.shape[2:]) >= MIN_FLOW_SIDE:
        # With two true pictures, classical flow is as good as the network's, and errs elsewhere.
        now, then = (to_uint8(plane)[0, 0].contiguous().cpu().numpy() for plane in (brightness, luma(anchor.key)))
        moved = warp(
            anchor.key, torch.from_numpy(optical_flow(now, then, finest=True)).permute(2, 0, 1)[None].to(light)
        )
        hue = hue.lerp(moved - luma(moved), 0.5)
    return brightness + hue
