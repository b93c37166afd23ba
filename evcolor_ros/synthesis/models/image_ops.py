"""Images as the networks take them: float32 (B, C, H, W), lifted off zero so that their logarithm is finite."""

import torch
from torch import Tensor
from torch.nn import functional

from evcolor_ros.core.image import colour
from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.models import formulas
from evcolor_ros.synthesis.models.formulas import WHITE_LEVEL
from evcolor_ros.torch_utils import halve

CLIPPING_LEVEL = WHITE_LEVEL - 0.01
"""A brighter pixel may be brighter still than the image shows."""


def to_intensity(levels: Tensor) -> Tensor:
    """From levels of 0 to 255."""
    return levels.to(torch.float32, copy=True).div_(255).add_(BLACK_LEVEL)


def to_uint8(intensity: Tensor) -> Tensor:
    """As RGB (B, 3, H, W), also for a grey image."""
    return formulas.to_level(intensity).to(torch.uint8).expand(-1, 3, -1, -1)


def luma(image: Tensor) -> Tensor:
    """(B, 1, H, W), of a grey or an RGB image."""
    if image.shape[1] == 1:
        return image
    return colour.luma(*image.split(1, dim=1))


def downsample(image: Tensor, factor: int = 2) -> Tensor:
    """The mean of each block. `factor` is a power of two."""
    while factor > 1:
        image = halve(image)
        factor //= 2
    return image


def upsample(image: Tensor, factor: int) -> Tensor:
    return functional.interpolate(image, scale_factor=factor, mode="bilinear")


def warp(image: Tensor, flow: Tensor, scale: float = 1.0) -> Tensor:
    """Backward warping: each pixel shows what lies `scale * flow` away from it. The border is continued.

    `flow` is (B, 2, H / n, W / n) for a whole number n, and holds x and then y.
    """
    height, width = image.shape[2:]
    flow = scale * flow
    if flow.shape[3] < width:
        flow = upsample(flow, width // flow.shape[3])
    # grid_sample wants positions from -1 to 1.
    x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=flow.device)
    y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=flow.device)[:, None]
    grid = torch.stack([x + flow[:, 0] * (2 / width), y + flow[:, 1] * (2 / height)], dim=-1)
    return functional.grid_sample(image, grid, padding_mode="border", align_corners=False)
