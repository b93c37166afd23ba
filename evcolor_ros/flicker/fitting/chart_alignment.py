"""A reference picture laid over what the event camera sees, by a homography."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.image.resample import scaling
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.estimators.features import FIRST, KNOTS
from evcolor_ros.registration.coarse_search import VIEW_SIDE, Matrix, Overlap, SearchSpace, search_similarity

_FINE = 160
_SEARCH_SPACE = SearchSpace(
    scales=np.geomspace(0.25, 3, 36).tolist(),
    rotations_deg=[quarter + slant for quarter in (0, 90, 180, 270) for slant in (0, -8, 8)],
    canvas_side=3 * VIEW_SIDE,
)


def align(reference: Image, features: Floats, pattern: Pattern) -> tuple[Floats, NDArray[np.bool_]]:
    """The reference's sRGB at each of the sensor's pixels, and which pixels it covers."""
    height, width = features.shape[:2]
    sketch = _sketch(features, pattern)
    shrink = min(1, 4 * width / max(reference.shape[:2]))
    photo = _resized(reference, shrink) / np.float32(255)
    tones = _tones(photo)

    stretched = np.diag([width / photo.shape[1], height / photo.shape[0], 1.0])
    stretched[:2, 2] = (stretched.diagonal()[:2] - 1) / 2
    found, unexplained = min(
        (_refine(sketch, tones, start) for start in _search(sketch, tones)), key=lambda pair: pair[1]
    )
    # A picture that is aligned already is best left untouched.
    if _refine(sketch, tones, stretched, rounds=0)[1] <= 1.1 * unexplained:
        found = stretched
    colours, cover = _warped(photo, found, (width, height))
    return colours, cover > 0.999


def _sketch(features: Floats, pattern: Pattern) -> Floats:
    """Brightness and two hues, good for no more than finding shapes. It needs no calibration."""
    counts = features[..., :KNOTS].sum(-1)
    levels = (counts - counts.mean(2, keepdims=True)).cumsum(2)
    lights = np.column_stack([pattern.colours, np.ones(len(pattern))])
    red, green, blue, _ = np.moveaxis(levels @ np.linalg.pinv(lights).T, -1, 0)
    return np.dstack(
        [features[..., pattern.rising | pattern.falling, FIRST].mean(2), red - green, blue - green]
    ).astype("f4")


def _tones(photo: Floats) -> Floats:
    red, green, blue = np.moveaxis(np.log(to_linear(photo) + 0.02), -1, 0)
    return np.dstack([np.log(to_linear(photo).mean(2) + 0.02), red - green, blue - green])


def _search(sketch: Floats, tones: Floats) -> list[Matrix]:
    """The two best similarities from the reference to the view."""

    def prefilter(planes: Floats) -> Floats:
        return np.stack([_contrast(plane) for plane in planes])

    def significance(overlap: Overlap) -> Floats:
        """Fisher's transform of the correlation, weighted so that a small overlap cannot win by chance."""
        correlation = overlap.products / np.sqrt(overlap.view_energy * overlap.picture_energy + 1e3)
        return np.arctanh(correlation.clip(0, 0.99)) * overlap.area**0.25

    view, reference = np.moveaxis(sketch, 2, 0), np.moveaxis(tones, 2, 0)
    alignments = search_similarity([view], reference, _SEARCH_SPACE, prefilter, significance)
    return [np.linalg.inv(alignment.view_to_picture) for alignment in alignments[:2]]


def _refine(sketch: Floats, tones: Floats, start: Matrix, rounds: int = 12) -> tuple[Matrix, float]:
    """Move the corners until the reference best explains the sketch. Also return the share left unexplained."""
    shrink = min(1, _FINE / max(sketch.shape[:2]))
    view, matrix = _resized(sketch, shrink), scaling(shrink) @ start
    size = view.shape[1], view.shape[0]
    corners = np.array(list(product((0, size[0]), (0, size[1]))), np.float32)

    def moved(shifts: Matrix) -> Matrix:
        return cv2.getPerspectiveTransform(corners, corners + shifts.reshape(4, 2).astype("f4")) @ matrix

    def misses(shifts: Matrix, blur: float, inside: NDArray[np.bool_]) -> Matrix:
        shown = _warped(tones, moved(shifts - 20), size)[0]
        known, wanted = (cv2.GaussianBlur(planes, (0, 0), blur)[inside] for planes in (shown, view))
        known, wanted = known - known.mean(0), (wanted - wanted.mean(0)) / (wanted.std(0) + 1e-6)
        explained = known @ np.linalg.solve(known.T @ known + 1e-3 * np.eye(3), known.T @ wanted)
        return (wanted - explained).ravel().astype(float)

    still = np.full(8, 20.0)  # Off zero, as the steps of the numerical derivative are relative.
    for blur in (2.5, 1.2, 0.7):
        inside = cv2.erode(_warped(tones, matrix, size)[1], np.ones((3, 3))) > 0.999
        if inside.sum() < 100:
            return start, 1.0
        if rounds:
            best = optimize.least_squares(misses, still, args=(blur, inside), diff_step=0.015, max_nfev=rounds)
            matrix = moved(best.x - still)
    return scaling(1 / shrink) @ matrix, float(np.square(misses(still, blur, inside)).mean())


def _warped(planes: Floats, matrix: Matrix, size: tuple[int, int]) -> tuple[Floats, Floats]:
    shrink = min(1, np.sqrt(abs(np.linalg.det(matrix[:2, :2] / matrix[2, 2]))))
    shrink = 1 if shrink > 0.8 else max(round(shrink, 2), 0.02)
    small, matrix = _resized(planes, shrink), matrix @ scaling(1 / shrink)
    picture = cv2.warpPerspective(small, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.warpPerspective(np.ones(small.shape[:2], "f4"), matrix, size)
    return np.asarray(picture, "f4"), np.asarray(cover, "f4")


def _contrast(planes: Floats) -> Floats:
    detail = cv2.GaussianBlur(planes, (0, 0), 0.8) - cv2.GaussianBlur(planes, (0, 0), 5)
    return np.asarray(detail / (detail.std((0, 1)) + 1e-6), "f4")


def _resized(planes: NDArray[np.generic], factor: float) -> Floats:
    return np.asarray(cv2.resize(planes, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), "f4")  # type: ignore[arg-type]
