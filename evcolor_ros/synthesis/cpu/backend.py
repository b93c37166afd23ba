"""Prepares a network for fast inference on a CPU. Its result stays the same, to rounding."""

import logging

import numpy as np
import torch
from numba.core.errors import NumbaError
from torch import Tensor, nn

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.cpu import kernels, resample
from evcolor_ros.synthesis.cpu.layout import as_features
from evcolor_ros.synthesis.events.representation import EVENT_BINS
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.pixel_ops import EVENT_FEATURES, PixelOps

_log = logging.getLogger(__name__)


def accelerate(network: Network, precision: torch.dtype) -> None:
    """Run the convolutions in `precision`, and the work between them as compiled loops. For batches of one."""
    ops = CompiledOps(precision)
    try:
        ops.to_rgb(torch.zeros(1, 3, 2, 2))
    except NumbaError as error:
        _log.warning("Numba cannot compile here, so synthesis runs in plain torch: %s", str(error).splitlines()[0])
        return
    network.ops = ops
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(precision)


class CompiledOps(PixelOps):
    def __init__(self, precision: torch.dtype) -> None:
        self._precision = precision

    def warp(self, image: Tensor, flow: Tensor, scale: float = 1.0) -> Tensor:
        out = torch.empty(image.shape)
        resample.warp(out.shape[2], as_planes(image), as_planes(flow), np.float32(scale), as_planes(out))
        return out

    def halve(self, image: Tensor) -> Tensor:
        _, channels, height, width = image.shape
        out = torch.empty(1, channels, height // 2, width // 2)
        resample.halve(height // 2, as_planes(image), as_planes(out))
        return out

    def to_rgb(self, intensity: Tensor) -> Tensor:
        height, width = intensity.shape[2:]
        out = np.empty((1, height, width, 3), np.uint8)
        kernels.to_rgb(height, as_planes(intensity), out.reshape(height, -1))
        return torch.from_numpy(out)

    def weigh_events(self, context: KeyframeContext, event_bins: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        height, width = event_bins.shape[2:]
        out = torch.empty(1, 1 + EVENT_FEATURES, height, width)
        kernels.weigh_events(
            height,
            as_planes(event_bins),
            as_planes(weights),
            as_plane(context.contrast_threshold),
            as_plane(context.log_keyframe),
            as_planes(out),
        )
        return out[:, :1], out[:, 1:]

    def generator_input(
        self, context: KeyframeContext, event_bins: Tensor, log_warped: Tensor, log_change: Tensor
    ) -> Tensor:
        out = self._features(EVENT_BINS + 4, like=log_change)
        kernels.generator_input(
            out.shape[2],
            as_planes(event_bins),
            as_plane(context.half_contrast_threshold),
            as_plane(context.half_log_keyframe),
            as_plane(log_warped),
            as_plane(log_change),
            as_features(out),
        )
        return out

    def refiner_input(self, context: KeyframeContext, log_warped: Tensor, log_change: Tensor) -> Tensor:
        out = self._features(4, like=log_change)
        kernels.refiner_input(
            out.shape[2],
            as_plane(context.half_log_keyframe),
            as_plane(log_warped),
            as_plane(context.half_log_background),
            as_plane(log_change),
            as_features(out),
        )
        return out

    def blend_input(self, context: KeyframeContext, warped: Tensor, log_change: Tensor, features: Tensor) -> Tensor:
        out = self._features(4 + EVENT_FEATURES, like=log_change)
        kernels.blend_input(
            out.shape[2],
            as_plane(context.log_keyframe),
            as_planes(warped),
            as_plane(context.log_background),
            as_plane(log_change),
            as_planes(features),
            as_features(out),
        )
        return out

    def blend(
        self, context: KeyframeContext, warped: Tensor, log_change: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        _, channels, height, width = warped.shape
        intensity = torch.empty(1, 3, height, width)
        log_error = torch.empty(1, 1, height, width)
        kernels.blend(
            height,
            as_planes(context.keyframe),
            as_planes(warped),
            as_planes(context.background),
            as_plane(context.log_keyframe),
            as_plane(log_change),
            as_features(outputs.contiguous(memory_format=torch.channels_last)),
            as_planes(intensity),
            as_plane(log_error),
        )
        return intensity[:, :channels], log_error

    def _features(self, channels: int, like: Tensor) -> Tensor:
        shape = (1, channels, *like.shape[2:])
        return torch.empty(shape, dtype=self._precision, memory_format=torch.channels_last)


def as_planes(tensor: Tensor) -> Floats:
    return tensor.contiguous().numpy()[0]


def as_plane(tensor: Tensor) -> Floats:
    return as_planes(tensor)[0]
