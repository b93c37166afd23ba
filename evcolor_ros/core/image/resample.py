"""Pictures read at chosen positions."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MIN_FLOW_SIDE = 32
"""Optical flow needs a few patches to work with."""


def pixel_grid(size: tuple[int, int]) -> NDArray[np.float64]:
    """The x and y of every pixel, with shape (height, width, 2)."""
    return np.ascontiguousarray(np.indices(size[::-1], float)[::-1].transpose(1, 2, 0))


def sample(planes: NDArray[Any], points: NDArray[np.floating], *, extend: bool, sharp: bool = False) -> NDArray[Any]:
    """Outside the picture the result is zero, unless `extend` continues its edges."""
    border, positions = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT, np.ascontiguousarray(points, "f4")
    kernel = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(planes, positions, None, kernel, None, border)  # type: ignore[call-overload]


def resized(planes: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """By area, which does not alias. `size` is the width and height."""
    return planes if planes.shape[1::-1] == size else np.asarray(cv2.resize(planes, size, interpolation=cv2.INTER_AREA))


def optical_flow(a: NDArray[Any], b: NDArray[Any], finest: bool = False) -> NDArray[np.float32]:
    """For each pixel of the grey picture `a`, how far away it lies in `b`."""
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    if finest:
        finder.setFinestScale(0)
    return np.asarray(finder.calc(a, b, None))


def scaling(factor: float) -> NDArray[np.float64]:
    """What cv2.resize does to pixel coordinates."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
