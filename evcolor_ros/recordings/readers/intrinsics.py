"""Camera calibrations in Kalibr's terms, which DSEC and M3ED use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from posixpath import join

import numpy as np

from evcolor_ros.core.image.lens import unrectified
from evcolor_ros.core.stream import Intrinsics
from evcolor_ros.recordings.readers.columns import Array


def pinhole_intrinsics(focal_and_centre: Sequence[float], distortion: Sequence[float], model: str = "") -> Intrinsics:
    """`focal_and_centre` is fx, fy, cx and cy. The distortion is radial-tangential unless `model` is equidistant."""
    fx, fy, cx, cy = focal_and_centre
    camera_matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
    coefficients = tuple(map(float, distortion))
    if "equi" in model:
        return replace(unrectified(camera_matrix, coefficients), distortion_model="equidistant")
    return unrectified(camera_matrix, coefficients + (0.0,) * (5 - len(coefficients)))


def stored_intrinsics(arrays: Mapping[str, Array], camera_group: str) -> Intrinsics | None:
    """From the group `calib` within a camera's group."""
    names = [join(camera_group, "calib", name) for name in ("intrinsics", "distortion_coeffs", "distortion_model")]
    if not all(name in arrays for name in names):
        return None
    focal_and_centre, distortion, model = (arrays[name][()] for name in names)
    return pinhole_intrinsics(focal_and_centre, distortion, str(model))
