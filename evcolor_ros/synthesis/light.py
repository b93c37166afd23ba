"""Pictures as the network handles them: float NCHW, lifted off zero so that their logarithm is tame."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

BLACK_LEVEL = 0.05
WHITE_LEVEL = 1 + BLACK_LEVEL


def to_light(pixels: Tensor) -> Tensor:
    return pixels.float().div_(255).add_(BLACK_LEVEL)


def to_pixels(light: Tensor) -> Tensor:
    return (light * 255).add_(0.5 - 255 * BLACK_LEVEL).clamp_(0, 255).byte()


def luma(picture: Tensor) -> Tensor:
    if picture.shape[1] == 1:
        return picture
    red, green, blue = picture.split(1, dim=1)
    return (0.299 * red).add(green, alpha=0.587).add(blue, alpha=0.114)


def pool(planes: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combine each 2x2 block. On a CPU this is several times faster than torch's pooling of separate planes."""
    rows = combine(planes[..., ::2, :], planes[..., 1::2, :])
    return combine(rows[..., ::2], rows[..., 1::2])


def halve(planes: Tensor) -> Tensor:
    return pool(planes, torch.add).mul_(0.25)


def enlarge(planes: Tensor, factor: int) -> Tensor:
    if _suits_opencv(planes):
        larger = planes.new_empty(*planes.shape[:2], planes.shape[2] * factor, planes.shape[3] * factor)
        for plane, out in zip(planes[0].numpy(), larger[0].numpy(), strict=True):
            cv2.resize(plane, out.shape[::-1], out, interpolation=cv2.INTER_LINEAR)
        return larger
    return functional.interpolate(planes, scale_factor=factor, mode="bilinear")


def warp(picture: Tensor, flow: Tensor) -> Tensor:
    """Show at each pixel what lies `flow` (x, y, in this picture's pixels) away from it."""
    height, width = picture.shape[2:]
    if _suits_opencv(picture):
        moved = picture.new_empty(picture.shape)
        columns, rows = flow[0].numpy()
        columns, rows = columns + np.arange(width, dtype="f4"), rows + np.arange(height, dtype="f4")[:, None]
        for plane, out in zip(picture[0].numpy(), moved[0].numpy(), strict=True):
            cv2.remap(plane, columns, rows, cv2.INTER_LINEAR, out, cv2.BORDER_REPLICATE)
        return moved
    x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=flow.device)
    y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=flow.device)[:, None]
    grid = torch.stack([x.add(flow[:, 0], alpha=2 / width), y.add(flow[:, 1], alpha=2 / height)], dim=-1)
    return functional.grid_sample(picture, grid, padding_mode="border", align_corners=False)


def _suits_opencv(planes: Tensor) -> bool:
    """OpenCV resamples several times faster than torch on a CPU, but knows no batches and no gradients."""
    return planes.is_cpu and len(planes) == 1 and not torch.is_grad_enabled()
