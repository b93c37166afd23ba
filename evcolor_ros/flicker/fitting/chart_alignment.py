"""A reference picture laid over what the event camera sees, by a homography.

With no calibration yet, the events give only a rough image: brightness and two hues, on unknown scales. So the
homography H minimises the part of that image which no linear map A of the warped reference explains:

    min over H and A of  |rough image - A . reference(H)|^2
"""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.image.resample import scaling
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.registration.coarse_search import VIEW_SIDE, Matrix, Overlap, SearchSpace, search_similarity

_SEARCH_SPACE = SearchSpace(
    scales=np.geomspace(0.25, 3, 36).tolist(),
    rotations_deg=[quarter + slant for quarter in (0, 90, 180, 270) for slant in (0, -8, 8)],
    canvas_side=3 * VIEW_SIDE,
)
_MAX_REFERENCE_WIDTHS = 4  # A larger reference is shrunk to this many widths of the view.
_REFINE_SIDE = 160  # The view's longer side while refining, in pixels.
_REFINE_BLURS = (2.5, 1.2, 0.7)  # From coarse to fine, in pixels.
_REFINE_ITERATIONS = 12
_MIN_OVERLAP_PIXELS = 100
_ALREADY_ALIGNED = 1.1  # A reference that fits nearly this well as it is stays untouched, and so sharp.
_BLACK = 0.02  # Added to linear light before its logarithm is taken.
# SciPy's numerical derivative takes relative steps. So the corner shifts are offset from zero, for steps of 0.3 pixels.
_SHIFT_OFFSET = 20.0
_DERIVATIVE_STEP = 0.3 / _SHIFT_OFFSET


def align(reference: Image, view: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The reference's sRGB at each of the sensor's pixels, and which pixels it covers.

    `view` is what the sensor sees, as brightness and two hues, (height, width, 3).
    """
    height, width = view.shape[:2]
    shrink = min(1, _MAX_REFERENCE_WIDTHS * width / max(reference.shape[:2]))
    photo = _resized(reference, shrink) / np.float32(255)
    picture = brightness_and_hues(photo)

    refined = [_refine(view, picture, start, _REFINE_ITERATIONS) for start in _search(view, picture)]
    homography, unexplained = min(refined, key=lambda result: result[1])

    stretched = np.diag([width / photo.shape[1], height / photo.shape[0], 1.0])
    stretched[:2, 2] = (stretched.diagonal()[:2] - 1) / 2
    _, unexplained_if_stretched = _refine(view, picture, stretched, iterations=0)
    if unexplained_if_stretched <= _ALREADY_ALIGNED * unexplained:
        homography = stretched
    return _warped(photo, homography, (width, height))


def brightness_and_hues(photo: Floats) -> Floats:
    linear = to_linear(photo) + _BLACK
    red, green, blue = np.moveaxis(np.log(linear), -1, 0)
    return np.dstack([np.log(linear.mean(2)), red - green, blue - green])


def _search(view: Floats, picture: Floats) -> list[Matrix]:
    """The two best similarities from the picture to the view."""

    def prefilter(planes: Floats) -> Floats:
        return np.stack([_band_pass(plane) for plane in planes])

    def significance(overlap: Overlap) -> Floats:
        """Fisher's transform of the correlation, weighted so that a small overlap cannot win by chance."""
        correlation = overlap.products / np.sqrt(overlap.view_energy * overlap.picture_energy + 1e3)
        return np.arctanh(correlation.clip(0, 0.99)) * overlap.area**0.25

    view_planes = np.moveaxis(view, 2, 0)
    alignments = search_similarity([view_planes], np.moveaxis(picture, 2, 0), _SEARCH_SPACE, prefilter, significance)
    return [np.linalg.inv(alignment.view_to_picture).astype(float) for alignment in alignments[:2]]


def _refine(view: Floats, picture: Floats, start: Matrix, iterations: int) -> tuple[Matrix, float]:
    """Move the corners until the picture best explains the view. Also return the share left unexplained."""
    shrink = min(1, _REFINE_SIDE / max(view.shape[:2]))
    small_view = _resized(view, shrink)
    size = small_view.shape[1], small_view.shape[0]
    corners = np.array(list(product((0, size[0]), (0, size[1]))), np.float32)
    homography = scaling(shrink) @ start

    def moved(shifts: Matrix) -> Matrix:
        moved_corners = corners + (shifts - _SHIFT_OFFSET).reshape(4, 2).astype(np.float32)
        return cv2.getPerspectiveTransform(corners, moved_corners) @ homography

    def residuals(shifts: Matrix, blur: float, inside: NDArray[np.bool_], target: Floats) -> Matrix:
        warped, _ = _warped(picture, moved(shifts), size)
        source = cv2.GaussianBlur(warped, (0, 0), blur)[inside]
        source = source - source.mean(0)
        linear_map = np.linalg.solve(source.T @ source + 1e-3 * np.eye(3), source.T @ target)
        return (target - source @ linear_map).ravel().astype(float)

    no_shift = np.full(8, _SHIFT_OFFSET)
    for blur in _REFINE_BLURS:
        _, covered = _warped(picture, homography, size)
        inside = cv2.erode(covered.astype(np.uint8), np.ones((3, 3))) > 0
        if inside.sum() < _MIN_OVERLAP_PIXELS:
            return start, 1.0
        target = np.asarray(cv2.GaussianBlur(small_view, (0, 0), blur), np.float32)[inside]
        target = (target - target.mean(0)) / (target.std(0) + 1e-6)
        if iterations:
            arguments = blur, inside, target
            best = optimize.least_squares(
                residuals, no_shift, args=arguments, diff_step=_DERIVATIVE_STEP, max_nfev=iterations
            )
            homography = moved(best.x)
    unexplained = float(np.square(residuals(no_shift, blur, inside, target)).mean())
    return scaling(1 / shrink) @ homography, unexplained


def _warped(image: Floats, homography: Matrix, size: tuple[int, int]) -> tuple[Floats, NDArray[np.bool_]]:
    """The image in the view, and the pixels that it covers. It is shrunk first where it would otherwise alias."""
    scale = np.sqrt(abs(np.linalg.det(homography[:2, :2] / homography[2, 2])))
    shrink = 1 if scale > 0.8 else max(round(scale, 2), 0.02)
    small = _resized(image, shrink)
    from_small = homography @ scaling(1 / shrink)
    warped = cv2.warpPerspective(small, from_small, size, borderMode=cv2.BORDER_REPLICATE)
    coverage = cv2.warpPerspective(np.ones(small.shape[:2], np.float32), from_small, size)
    return np.asarray(warped, np.float32), coverage > 0.999


def _band_pass(plane: Floats) -> Floats:
    detail = cv2.GaussianBlur(plane, (0, 0), 0.8) - cv2.GaussianBlur(plane, (0, 0), 5)
    return np.asarray(detail / (detail.std() + 1e-6), np.float32)


def _resized(image: Image | Floats, factor: float) -> Floats:
    return np.asarray(cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), np.float32)
