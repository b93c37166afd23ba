"""sRGB, luma and the ColorChecker chart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Image

BLACK_LEVEL = 0.05
"""Added to an image, on a scale of 0 to 1, before its logarithm is taken."""

LUMA_RED = np.float32(0.299)
LUMA_GREEN = np.float32(0.587)
LUMA_BLUE = np.float32(0.114)
"""The weights of BT.601, which OpenCV's conversion to grey uses too. As float32, they keep a kernel in float32."""

COLOR_CHECKER = np.array(
    [
        [(115, 82, 68), (194, 150, 130), (98, 122, 157), (87, 108, 67), (133, 128, 177), (103, 189, 170)],
        [(214, 126, 44), (80, 91, 166), (193, 90, 99), (94, 60, 108), (157, 188, 64), (224, 163, 46)],
        [(56, 61, 150), (70, 148, 73), (175, 54, 60), (231, 199, 31), (187, 86, 149), (8, 133, 161)],
        [(243, 243, 242), (200, 200, 200), (160, 160, 160), (122, 122, 121), (85, 85, 85), (52, 52, 52)],
    ],
    np.uint8,
)
"""The maker's sRGB values for the 24 patches."""


def luma(red: Any, green: Any, blue: Any) -> Any:
    """The brightness of a colour. The channels may be numbers, arrays or tensors."""
    return red * LUMA_RED + green * LUMA_GREEN + blue * LUMA_BLUE


def to_linear(srgb: NDArray[Any]) -> NDArray[np.float32]:
    """The transfer function of IEC 61966-2-1. Both scales have white at 1, and go on beyond it."""
    curve = ((np.abs(srgb) + 0.055) / 1.055) ** 2.4
    return np.where(srgb <= 0.04045, srgb / 12.92, curve).astype(np.float32)


def to_srgb(linear: NDArray[Any]) -> NDArray[np.float32]:
    """The inverse of `to_linear`."""
    curve = 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, linear * 12.92, curve).astype(np.float32)


def to_bytes(srgb: NDArray[Any]) -> Image:
    """From a scale of 0 to 1, rounded and clipped."""
    return (srgb * 255 + 0.5).clip(0, 255).astype(np.uint8)


def chart(patches: NDArray[Any], frame: Any, side: int = 40) -> NDArray[Any]:
    """An image of a colour chart. `patches` has shape (rows, columns, 3), and `frame` is the colour between them.

    Each patch takes `side` pixels, with its share of the frame.
    """
    gap = side // 14  # On each side of a patch, in about the ColorChecker's proportion.
    inside = (np.arange(side) >= gap) & (np.arange(side) < side - gap)
    rows = np.tile(inside, patches.shape[0])
    columns = np.tile(inside, patches.shape[1])
    filled = patches.repeat(side, axis=0).repeat(side, axis=1)
    return np.where((rows[:, None] & columns)[..., None], filled, frame).astype(patches.dtype)
