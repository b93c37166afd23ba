"""Lenses: their calibration files, and their distortion as OpenCV models it."""

from pathlib import Path

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Intrinsics

Points = NDArray[np.float64]
"""Pixel positions of shape (..., 2): x, then y."""

_FISHEYE_MODELS = ("equidistant", "fisheye")
_PINHOLE_MODELS = ("plumb_bob", "rational_polynomial", "radtan")
_FISHEYE_COEFFICIENTS = 4
_PINHOLE_COEFFICIENTS = 14
_POINTS_AT_ONCE = 4096  # cv2.projectPoints also returns a Jacobian of 384 bytes a point, which should fit in the cache.
# At most 60 rounds, to 0.001 px. OpenCV's default of five stops pixels short on a wide lens.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 0.001)
# OpenCV 5 merged the function that takes criteria into the plain one.
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


def unrectified(camera_matrix: np.ndarray, distortion: tuple[float, ...] = (0.0,) * 5) -> Intrinsics:
    """A single camera with this 3x3 matrix and these plumb_bob coefficients."""
    return Intrinsics.from_matrices("plumb_bob", distortion, camera_matrix, np.eye(3), camera_matrix @ np.eye(3, 4))


def load_lens(path: Path, size: tuple[int, int]) -> Intrinsics:
    """Read a camera_info YAML file, which must describe a camera of this width and height."""
    try:
        saved = yaml.safe_load(path.read_bytes())
        saved_size = saved["image_width"], saved["image_height"]
        lens = Intrinsics.from_matrices(
            str(saved.get("distortion_model", "plumb_bob")),
            d=saved["distortion_coefficients"]["data"],
            k=saved["camera_matrix"]["data"],
            r=saved["rectification_matrix"]["data"],
            p=saved["projection_matrix"]["data"],
        )
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a camera_info YAML file, as camera_calibration saves it: {error}") from error
    require(saved_size == size, f"{path} is for a {saved_size[0]}x{saved_size[1]} camera, not {size[0]}x{size[1]}.")
    return lens


def distort(points: Points, lens: Intrinsics) -> Points:
    """Where the lens puts what an ideal pinhole would show at these pixels."""
    if _has_no_distortion(lens):
        return points
    matrix, coefficients = _opencv_model(lens)
    normalised = (points.reshape(-1, 1, 2) - matrix[:2, 2]) / matrix.diagonal()[:2]
    if lens.distortion_model in _FISHEYE_MODELS:
        return np.asarray(cv2.fisheye.distortPoints(normalised, matrix, coefficients), float).reshape(points.shape)
    rays = np.dstack([normalised, np.ones((len(normalised), 1))])
    no_motion = np.zeros(3)
    distorted = np.empty_like(normalised)
    for start in range(0, len(rays), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        distorted[part], _ = cv2.projectPoints(rays[part], no_motion, no_motion, matrix, coefficients)
    return distorted.reshape(points.shape)


def undistort(points: Points, lens: Intrinsics) -> Points:
    """The inverse of `distort`."""
    if _has_no_distortion(lens):
        return points
    matrix, coefficients = _opencv_model(lens)
    listed = np.ascontiguousarray(points, np.float64).reshape(-1, 1, 2)
    if lens.distortion_model in _FISHEYE_MODELS:
        ideal = cv2.fisheye.undistortPoints(listed, matrix, coefficients, P=matrix)
    else:
        ideal = _undistort_points(listed, matrix, coefficients, R=None, P=matrix, criteria=_UNDISTORT_CRITERIA)
    return np.asarray(ideal, float).reshape(points.shape)


def _has_no_distortion(lens: Intrinsics) -> bool:
    """A fisheye distorts even with all its coefficients at zero. An uncalibrated camera is taken not to."""
    is_calibrated = lens.k[0] != 0
    distorts = any(lens.d) or lens.distortion_model in _FISHEYE_MODELS
    return not (is_calibrated and distorts)


def _opencv_model(lens: Intrinsics) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The camera matrix, and as many distortion coefficients as OpenCV takes for this model."""
    model = lens.distortion_model
    require(model in _FISHEYE_MODELS + _PINHOLE_MODELS, f"The distortion model {model!r} is unknown.")
    count = _FISHEYE_COEFFICIENTS if model in _FISHEYE_MODELS else _PINHOLE_COEFFICIENTS
    coefficients = np.pad(np.array(lens.d, float), (0, count))[:count]
    return np.array(lens.k, float).reshape(3, 3), coefficients
