"""Pictures as the network handles them: float NCHW, lifted off zero so that their logarithm is tame."""

import torch
from torch import Tensor
from torch.nn import functional

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.cpu import kernels
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.torch_utils import halve

WHITE_LEVEL = 1 + BLACK_LEVEL
UNCLIPPED = WHITE_LEVEL - 0.01
"""Anything brighter may be brighter still than the picture shows."""


def to_intensity(pixels: Tensor) -> Tensor:
    return pixels.float().div_(255).add_(BLACK_LEVEL)


def to_uint8(light: Tensor) -> Tensor:
    """As RGB, with interleaved channels."""
    return per_pixel(_levels, light, interleaved=torch.uint8)


def _levels(light: Tensor) -> list[Tensor]:
    return [(255 * light + (0.5 - 255 * BLACK_LEVEL)).clamp(0, 255)] * (3 // light.shape[1])


def luma(picture: Tensor) -> Tensor:
    if picture.shape[1] == 1:
        return picture
    red, green, blue = picture.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def log_lumas(*pictures: Tensor) -> list[Tensor]:
    return [luma(picture).log() for picture in pictures]


def shrink(planes: Tensor, factor: int = 2) -> Tensor:
    """The mean of each block, for a power of two."""
    for _ in range(factor.bit_length() - 1):
        planes = kernels.halve(planes) if kernels.applies(planes) else halve(planes)
    return planes


def enlarge(planes: Tensor, factor: int) -> Tensor:
    return functional.interpolate(planes, scale_factor=factor, mode="bilinear")


def warp(picture: Tensor, flow: Tensor, scale: float = 1.0) -> Tensor:
    """Show at each pixel what lies `scale` times `flow` (x, y) away from it. The flow may be of a coarser size."""
    height, width = picture.shape[2:]
    factor = width // flow.shape[3]
    if kernels.applies(picture):
        return kernels.warp(picture, flow, factor, scale)
    flow = flow * scale if factor == 1 else enlarge(flow * scale, factor)
    x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=flow.device)
    y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=flow.device)[:, None]
    grid = torch.stack([x.add(flow[:, 0], alpha=2 / width), y.add(flow[:, 1], alpha=2 / height)], dim=-1)
    return functional.grid_sample(picture, grid, padding_mode="border", align_corners=False)
