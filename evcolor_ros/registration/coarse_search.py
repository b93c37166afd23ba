"""An exhaustive search for the similarity that lays a picture over a camera's view.

Both are shrunk to about 64 pixels. For each scale, rotation and mirroring of the picture P, the FFT gives the
cross-correlation with the view V at all shifts d at once,

    products(d) = sum over x and channels of V(x) P(x + d),

along with the sums that normalise it over the part where the two overlap. Registration uses this to align a frame
camera with the events, and flicker calibration to align a reference photo.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from evcolor_ros.core.image.resample import scaling
from evcolor_ros.core.stream import Floats

VIEW_SIDE = 64
"""The longer side of the view during the search, in pixels."""

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class SearchSpace:
    scales: Sequence[float]
    """The picture's longer side, in units of the view's."""
    rotations_deg: Sequence[float]
    mirrors: Sequence[tuple[int, int]] = ((1, 1),)
    """Factors for x and y."""
    canvas_side: int = 2 * VIEW_SIDE
    """The side of the FFT. The part of a large picture that falls outside it is not searched."""


class Overlap(NamedTuple):
    """Sums over the pixels that the view and the picture share, for each shift: (canvas_side, canvas_side)."""

    products: Floats
    """With a leading axis for the candidate views."""
    view_energy: Floats
    """The sum of squares of the view, as a mean over the candidates."""
    picture_energy: Floats
    area: Floats


class Alignment(NamedTuple):
    score: float
    view_index: int
    """Which of the candidate views fits best."""
    view_to_picture: Matrix
    """From the view's pixels to the picture's, both at the size they were given in."""


def search_similarity(
    views: Iterable[Floats],
    picture: Floats,
    space: SearchSpace,
    prefilter: Callable[[Floats], Floats],
    score: Callable[[Overlap], Floats],
) -> list[Alignment]:
    """The best alignment for each scale, rotation and mirroring, best first.

    Args:
        views: Candidates for the view, such as one for each time offset. Each is (channels, height, width).
        picture: (channels, height, width), of any size.
        space: What to try.
        prefilter: Applied to the views and the picture once they are shrunk. It should remove the local mean.
        score: Rates every candidate and shift, in the shape of `Overlap.products`.
    """
    small_views = []
    for view in views:
        view_shrink = VIEW_SIDE / max(view.shape[1:])
        small_views.append(prefilter(resized_planes(view, view_shrink)))
    correlator = _Correlator(np.stack(small_views), space.canvas_side)

    alignments = []
    for placed, picture_to_canvas in _placements(picture, space, prefilter):
        scores = score(correlator.overlap(placed))
        view_index, top, left = np.unravel_index(scores.argmax(), scores.shape)
        view_to_canvas = correlator.translation(int(left), int(top)) @ scaling(view_shrink)
        view_to_picture = np.linalg.inv(picture_to_canvas) @ view_to_canvas
        alignments.append(Alignment(float(scores[view_index, top, left]), int(view_index), view_to_picture))
    return sorted(alignments, key=lambda alignment: -alignment.score)


def _placements(
    picture: Floats, space: SearchSpace, prefilter: Callable[[Floats], Floats]
) -> Iterator[tuple[Floats, Matrix]]:
    """The picture in the middle of the canvas in every pose, with its coverage as a last channel, and that pose."""
    canvas = (space.canvas_side, space.canvas_side)
    for scale in space.scales:
        shrink = scale * VIEW_SIDE / max(picture.shape[1:])
        small = prefilter(resized_planes(picture, shrink))
        planes = [*small, np.ones_like(small[0])]
        centre = (np.array(small.shape[:0:-1]) - 1) / 2
        for rotation, mirror in product(np.radians(space.rotations_deg), space.mirrors):
            cos, sin = np.cos(rotation), np.sin(rotation)
            pose = np.eye(3)
            pose[:2, :2] = np.array([[cos, -sin], [sin, cos]]) * mirror
            pose[:2, 2] = (space.canvas_side - 1) / 2 - pose[:2, :2] @ centre
            placed = np.array([cv2.warpAffine(plane, pose[:2], canvas) for plane in planes], np.float32)
            yield placed, pose @ scaling(shrink)


class _Correlator:
    """Holds the spectra of the views, which every placement of the picture is compared with."""

    def __init__(self, views: Floats, side: int) -> None:
        """`views` is (candidates, channels, height, width)."""
        self._side = side
        self._view_height, self._view_width = views.shape[2:]
        # As (frequencies, candidates, channels), so that one matrix product sums over the channels.
        spectra = self._conjugate_spectrum(views)
        self._view_spectra = spectra.reshape(*views.shape[:2], -1).transpose(2, 0, 1).copy()
        self._energy_spectrum = self._conjugate_spectrum(np.square(views).sum(axis=1).mean(axis=0))
        self._window_spectrum = self._conjugate_spectrum(np.ones(views.shape[2:], np.float32))

    def overlap(self, placed: Floats) -> Overlap:
        """`placed` is (channels + 1, side, side). Its last plane is 1 where there is a picture."""
        picture, coverage = placed[:-1], placed[-1]
        picture_spectra = fft.rfft2(picture)
        by_frequency = picture_spectra.reshape(len(picture), -1).T[..., None]
        product_spectra = (self._view_spectra @ by_frequency)[..., 0].T.reshape(-1, *picture_spectra.shape[1:])
        coverage_spectrum = fft.rfft2(coverage)
        picture_energy_spectrum = fft.rfft2(np.square(picture).sum(axis=0))
        return Overlap(
            products=fft.irfft2(product_spectra),
            view_energy=np.abs(fft.irfft2(coverage_spectrum * self._energy_spectrum)),
            picture_energy=np.abs(fft.irfft2(picture_energy_spectrum * self._window_spectrum)),
            area=np.abs(fft.irfft2(coverage_spectrum * self._window_spectrum)),
        )

    def translation(self, left: int, top: int) -> Matrix:
        """The correlation is circular: a shift near the canvas's far side means that the view begins before it."""
        if left > self._side - self._view_width // 2:
            left -= self._side
        if top > self._side - self._view_height // 2:
            top -= self._side
        return np.array([[1, 0, left], [0, 1, top], [0, 0, 1]], np.float64)

    def _conjugate_spectrum(self, planes: Floats) -> NDArray[np.complex64]:
        return np.conj(fft.rfft2(planes, (self._side, self._side)))


def resized_planes(planes: Floats, factor: float) -> Floats:
    """(channels, height, width), resized by area. `scaling(factor)` maps the pixels."""
    if factor == 1:
        return planes
    return np.stack([cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for plane in planes])
