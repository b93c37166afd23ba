"""Lenses: their calibration files and their distortion."""

from pathlib import Path

import numpy as np
import yaml
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Intrinsics

Points = NDArray[np.float64]
"""Pixel positions, with x and y on the last axis."""

_FISHEYE = ("equidistant", "fisheye")
_POLYNOMIAL = ("plumb_bob", "rational_polynomial", "radtan")
_FAR = 1e5


def unrectified(camera_matrix: np.ndarray, distortion: tuple[float, ...] = (0.0,) * 5) -> Intrinsics:
    k, r, p = (tuple(matrix.ravel().tolist()) for matrix in (camera_matrix, np.eye(3), camera_matrix @ np.eye(3, 4)))
    return Intrinsics("plumb_bob", distortion, k, r, p)


def load_lens(path: Path, size: tuple[int, int]) -> Intrinsics:
    """Read a camera_info YAML file, which must describe a camera of this width and height."""
    try:
        saved = yaml.safe_load(path.read_bytes())
        saved_size = saved["image_width"], saved["image_height"]
        d, k, r, p = (
            tuple(np.array(saved[name]["data"], float).reshape(count).tolist())
            for name, count in (
                ("distortion_coefficients", -1),
                ("camera_matrix", 9),
                ("rectification_matrix", 9),
                ("projection_matrix", 12),
            )
        )
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a camera_info YAML file, as camera_calibration saves it: {error}") from error
    if saved_size != size:
        raise InputError(f"{path} is for a {saved_size[0]}x{saved_size[1]} camera, not {size[0]}x{size[1]}.")
    return Intrinsics(str(saved.get("distortion_model", "plumb_bob")), d, k, r, p)


def distort(points: Points, lens: Intrinsics) -> Points:
    """Where the lens puts what an ideal pinhole would show at these pixels."""
    if _is_ideal(lens):
        return points
    fx, _, cx, _, fy, cy = lens.k[:6]
    x, y = (points[..., 0] - cx) / fx, (points[..., 1] - cy) / fy
    r2 = x * x + y * y
    if lens.distortion_model in _FISHEYE:
        radius = np.sqrt(r2) + 1e-12
        angle = np.arctan(radius)
        factor = angle * polyval(angle * angle, (1, *lens.d[:4])) / radius
        x, y = x * factor, y * factor
    else:
        require(lens.distortion_model in _POLYNOMIAL, f"The distortion model {lens.distortion_model!r} is unknown.")
        k1, k2, p1, p2, k3, k4, k5, k6 = (*lens.d, 0, 0, 0, 0, 0, 0, 0)[:8]
        factor = polyval(r2, (1, k1, k2, k3)) / polyval(r2, (1, k4, k5, k6))
        x, y = x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return np.stack([x * fx + cx, y * fy + cy], axis=-1)


def undistort(points: Points, lens: Intrinsics) -> Points:
    """The inverse of `distort`. OpenCV's stops after five rounds, pixels short on a wide lens."""
    ideal = points
    for _ in range(0 if _is_ideal(lens) else 60):
        miss = points - distort(ideal, lens)
        ideal = (ideal + miss).clip(-_FAR, _FAR)
        if np.abs(miss).max() < 0.005:
            break
    return ideal


def _is_ideal(lens: Intrinsics) -> bool:
    return lens.k[0] == 0 or not (any(lens.d) or lens.distortion_model in _FISHEYE)
