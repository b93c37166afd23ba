"""Images resized, warped and read at chosen positions. Images have shape (height, width) or (height, width, n)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MIN_FLOW_SIDE = 32
"""The least width and height, in pixels, for which OpenCV's optical flow has enough patches."""


def pixel_grid(size: tuple[int, int]) -> NDArray[np.float64]:
    """The x and y of every pixel, with shape (height, width, 2)."""
    width, height = size
    y, x = np.indices((height, width), float)
    return np.dstack([x, y])


def sample(planes: NDArray[Any], points: NDArray[np.floating], *, extend: bool, sharp: bool = False) -> NDArray[Any]:
    """The image at `points`, of shape (rows, columns, 2): bilinear, or bicubic if `sharp`.

    Outside the image the result is zero, unless `extend` continues its edges.
    """
    positions = np.ascontiguousarray(points, np.float32)
    border = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT
    interpolation = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(planes, positions, None, interpolation, None, border)  # type: ignore[call-overload]


def resized(planes: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """By area, which does not alias. `size` is the width and height."""
    height, width = planes.shape[:2]
    if (width, height) == size:
        return planes
    return np.asarray(cv2.resize(planes, size, interpolation=cv2.INTER_AREA))


def optical_flow(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float32]:
    """For each pixel of the grey image `a`, how far away it lies in `b`, with shape (height, width, 2)."""
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return np.asarray(finder.calc(a, b, None))


def scaling(factor: float) -> NDArray[np.float64]:
    """The 3x3 matrix of what cv2.resize does to pixel coordinates."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
