"""A reference picture laid over what the event camera sees, by a homography."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.image.resample import scaling
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.estimators.features import FIRST, KNOTS

Matrix = NDArray[np.float64]

_COARSE, _FINE = 64, 160
_WIDTHS = np.geomspace(0.25, 3, 36)
"""How wide the reference may be, in widths of the view."""
_TURNS = [quarter + slant for quarter in (0, 90, 180, 270) for slant in (0, -8, 8)]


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
    """The few best similarities from the reference to the view. The FFT tries all shifts at once."""
    coarsen = _COARSE / max(sketch.shape[:2])
    view = _contrast(_resized(sketch, coarsen))
    side = 3 * _COARSE
    view_spectrum, window_spectrum, energy_spectrum = (
        fft.rfft2(planes, (side, side), axes=(0, 1)).conj()
        for planes in (view, np.ones(view.shape[:2], "f4"), np.square(view).sum(2))
    )
    found = []
    for width in _WIDTHS:
        shrink = width * _COARSE / max(tones.shape[:2])
        small = _resized(tones, shrink)
        small = np.dstack([_contrast(small), np.ones(small.shape[:2], "f4")])
        for turn in _TURNS:
            centre = np.subtract(small.shape[1::-1], 1) / 2
            placing = np.vstack([cv2.getRotationMatrix2D(tuple(centre), turn, 1), [0, 0, 1]])
            placing[:2, 2] += side / 2 - centre
            placed = cv2.warpAffine(small, placing[:2], (side, side))
            spectra = fft.rfft2(np.dstack([placed, np.square(placed[..., :3]).sum(2)]), axes=(0, 1))
            pairs = (spectra[..., :3] * view_spectrum).sum(2), spectra[..., 3] * energy_spectrum
            windowed = (spectra[..., i] * window_spectrum for i in (3, 4))
            match, view_energy, overlap, energy = fft.irfft2(np.stack([*pairs, *windowed]))
            correlation = match / np.sqrt(np.abs(view_energy * energy) + 1e3)
            scores = np.arctanh(correlation.clip(0, 0.99)) * np.abs(overlap) ** 0.25
            y, x = np.unravel_index(scores.argmax(), scores.shape)
            # The correlation is circular: the view may begin off the canvas's top or left.
            left, top = (at - side * (at > side - _COARSE // 2) for at in (x, y))
            to_view = scaling(1 / coarsen) @ np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
            found.append((scores[y, x], to_view @ placing @ scaling(shrink)))
    return [similarity for _, similarity in sorted(found, key=lambda pair: -pair[0])[:2]]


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
