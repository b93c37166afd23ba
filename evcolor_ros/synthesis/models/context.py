"""What stays fixed from one key-frame to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.synthesis.models.image_ops import downsample, luma
from evcolor_ros.torch_utils import pool

BACKGROUND_KEYFRAMES = 5


class KeyframeContext(NamedTuple):
    keyframe: Tensor
    """Intensity, (B, 1 or 3, H, W)."""
    background: Tensor
    """The same, of `median_background`."""
    log_keyframe: Tensor
    """Log luma, (B, 1, H, W)."""
    log_background: Tensor
    contrast_threshold: Tensor
    """The change in log intensity per event, (B, 1, H, W). Zero at hot pixels."""
    half_log_keyframe: Tensor
    """(B, 1, H / 2, W / 2), as are the next two."""
    half_log_background: Tensor
    half_contrast_threshold: Tensor
    sensor_features: Tensor
    """The calibration that conditions the network, (B, SENSOR_FEATURES)."""

    @classmethod
    def of(
        cls, keyframe: Tensor, background: Tensor, contrast_threshold: Tensor, sensor_features: Tensor
    ) -> "KeyframeContext":
        log_keyframe = luma(keyframe).log()
        log_background = luma(background).log()
        return cls(
            keyframe=keyframe,
            background=background,
            log_keyframe=log_keyframe,
            log_background=log_background,
            contrast_threshold=contrast_threshold,
            half_log_keyframe=downsample(log_keyframe),
            half_log_background=downsample(log_background),
            # The minimum keeps a hot pixel masked.
            half_contrast_threshold=pool(contrast_threshold, torch.minimum),
            sensor_features=sensor_features,
        )


def median_background(keyframes: Sequence[Tensor]) -> Tensor:
    """The per-pixel median of up to five key-frames, oldest first. With fewer, the older ones count twice.

    For a fixed camera, this is the scene with the moving objects gone.
    """
    a, b, c, d, e = (keyframes[i % len(keyframes)] for i in range(BACKGROUND_KEYFRAMES))
    # Neither the least nor the greatest of four can be the median of five. This is far faster than sorting.
    low = torch.maximum(torch.minimum(a, b), torch.minimum(c, d))
    high = torch.minimum(torch.maximum(a, b), torch.maximum(c, d))
    return e.clamp(torch.minimum(low, high), torch.maximum(low, high))
