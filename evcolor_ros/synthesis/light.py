"""Pictures as the network handles them: float NCHW, lifted off zero so that their logarithm is tame."""

import torch
from torch import Tensor
from torch.nn import functional

from evcolor_ros.core.colour import BLACK_LEVEL
from evcolor_ros.synthesis import kernels

WHITE_LEVEL = 1 + BLACK_LEVEL


def to_light(pixels: Tensor) -> Tensor:
    return pixels.float().div_(255).add_(BLACK_LEVEL)


def to_pixels(light: Tensor) -> Tensor:
    return (light * 255).add_(0.5 - 255 * BLACK_LEVEL).clamp_(0, 255).byte()


def luma(picture: Tensor) -> Tensor:
    if picture.shape[1] == 1:
        return picture
    red, green, blue = picture.chunk(3, dim=1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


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
