"""Registration from ordinary motion: the homography H and the delay under which frames and events change alike.

With F the frames' changes in log intensity and E the events' (see `temporal_gradients`), both band-passed and scaled
to unit norm, it minimises

    sum over pairs and pixels x of (F(H x) - E(x; delay))^2,

by least squares from coarse to fine, starting from the result of `coarse_search`.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.lens import Points, distort, undistort
from evcolor_ros.core.image.resample import pixel_grid, sample, scaling
from evcolor_ros.core.stream import Floats, Intrinsics, Item
from evcolor_ros.core.units import MICROSECOND, MILLISECOND, Nanoseconds
from evcolor_ros.registration.coarse_search import Matrix, Overlap, SearchSpace, resized_planes, search_similarity
from evcolor_ros.registration.registration import Camera, Registration, project
from evcolor_ros.registration.temporal_gradients import TemporalGradients, band_pass

MIN_CORRELATION = 0.5
MAX_RESIDUAL_PX = 1.5

_SEARCH_SPACE = SearchSpace(
    scales=np.geomspace(0.4, 2.5, 25).tolist(),
    rotations_deg=(0, -6, 6),
    mirrors=((1, 1), (-1, 1), (1, -1), (-1, -1)),  # A beam splitter mirrors one camera.
)
_SEARCH_DELAYS = range(-150 * MILLISECOND, 151 * MILLISECOND, 15 * MILLISECOND)
_SEARCH_SIGMA_PX = 0.8
_SEARCH_ENERGY_FLOOR = 0.05
"""As a share of the greatest energy. Without it, blank parts of the frames would correlate with anything."""

_LEVELS = ((4, 4000), (2, 8000), (1, 20_000))
"""Coarse to fine: the band-pass's sigma in pixels, and how many pixels are compared."""
_SIGMA_SENSOR_SIDE = 400
"""On a larger sensor, the sigmas grow in proportion."""
_MIN_SIGMA_PX = 1.5
"""Before a band-pass, a picture is shrunk as far as leaves its sigma this large."""
_MIN_ACTIVE_PIXELS = 100
_ACTIVE_POWER = 0.05
"""A pixel is compared if its events have this share of the mean power."""

# The weight of the penalty on a homography's distance from a similarity, per pixel.
_WEAK_PRIOR = 0.003
_STRONG_PRIOR = 0.3
_SIMILARITY_COST_RATIO = 1.02
"""A similarity is preferred if its cost is within this factor of the homography's."""

_TILES_PER_SIDE = 6
_RESIDUAL_STEPS = 9
"""The residual is searched this many finite-difference steps far, which is three sigmas."""
_SHIFT_PENALTY = 0.005
"""Per pixel. Along a straight edge all shifts score alike, so the smaller are slightly favoured."""

Vector = NDArray[np.float64]
"""There are nine unknowns: x and y of where four control points land, in event pixels, and the delay in ms."""
_DELAY_INDEX = 8
_CONTROL_POINTS = np.array([[1, 1], [5, 1], [5, 5], [1, 5]]) / 6
"""As shares of the event camera's width and height."""


def register(items: Iterable[Item], event_camera: Camera, frames_lens: Intrinsics | None = None) -> Registration:
    """Register the frames in `items` to the event camera. Their lens is taken from them, unless one is given."""
    gradients = TemporalGradients(items, event_camera)
    require(gradients.frame_changes.any(), "The frames never change. Record while the rig or the scene moves.")
    frame_camera = replace(gradients.frame_camera, lens=frames_lens or gradients.frame_camera.lens)
    similarity, delay = _coarse_alignment(gradients)

    control_points = _CONTROL_POINTS * event_camera.size
    scale = abs(np.linalg.det(similarity)) ** 0.5
    targets = undistort(project(similarity, control_points), frame_camera.lens) / scale
    unknowns = np.append(targets, delay / MILLISECOND)

    levels = []
    undistorted_points = undistort(control_points, event_camera.lens)
    for small_sensor_sigma, pixel_count in _LEVELS:
        sigma = small_sensor_sigma * max(1, max(event_camera.size) / _SIGMA_SENSOR_SIDE)
        levels.append(
            _PyramidLevel(gradients, frame_camera.lens, undistorted_points, scale, sigma, pixel_count, unknowns)
        )
        unknowns, cost = levels[-1].solve(unknowns, _WEAK_PRIOR)
    coarsest, finest = levels[0], levels[-1]

    # Motion in one corner says little about the others, so a similarity is kept if it explains nearly as much.
    as_similarity, similarity_cost = finest.solve(unknowns, _STRONG_PRIOR)
    if similarity_cost < _SIMILARITY_COST_RATIO * cost:
        unknowns = as_similarity

    # At the finest level, the correlation would measure noise and motion blur more than alignment.
    correlation = coarsest.correlation(unknowns)
    residual = finest.residual_px(unknowns)
    require(
        correlation >= MIN_CORRELATION and residual <= MAX_RESIDUAL_PX,
        f"The cameras do not line up: correlation {correlation:.2f} (at least {MIN_CORRELATION} is needed), residual "
        f"{residual:.1f} px (at most {MAX_RESIDUAL_PX}). Record a distant, textured scene while turning the rig "
        "gently, and calibrate both lenses.",
    )
    delay = round(unknowns[_DELAY_INDEX] * 1000) * MICROSECOND  # To the microsecond.
    homography = finest.homography(unknowns)
    return Registration(event_camera, frame_camera, homography, delay, round(residual, 2), round(correlation, 3))


def _coarse_alignment(gradients: TemporalGradients) -> tuple[Matrix, Nanoseconds]:
    """A similarity from event pixels to frame pixels, and the frames' delay. Every second pair is enough for it."""

    def prefilter(planes: Floats) -> Floats:
        return _unit_norm(band_pass(planes, _SEARCH_SIGMA_PX))

    def correlation(overlap: Overlap) -> Floats:
        energy = overlap.picture_energy
        return overlap.products / np.sqrt(energy + _SEARCH_ENERGY_FLOOR * energy.max() + 1e-12)

    views = (gradients.event_changes(delay, every=2) for delay in _SEARCH_DELAYS)
    best = search_similarity(views, gradients.frame_changes[::2], _SEARCH_SPACE, prefilter, correlation)[0]
    return scaling(1 / gradients.frame_shrink) @ best.view_to_picture, _SEARCH_DELAYS[best.view_index]


class _PyramidLevel:
    """The two cameras' changes, band-passed at `sigma` event pixels, and compared wherever events occurred."""

    def __init__(
        self,
        gradients: TemporalGradients,
        frames_lens: Intrinsics,
        control_points: Points,
        scale: float,
        sigma: float,
        pixel_count: int,
        unknowns: Vector,
    ) -> None:
        """`scale` is in frame pixels per event pixel. `unknowns` only serves to choose the pixels."""
        self._gradients = gradients
        self._frames_lens = frames_lens
        self._control_points = control_points
        self._scale = scale
        self._sigma = sigma
        # The finite differences are wide, since event counts change in jumps.
        self._steps = np.append(np.full(_DELAY_INDEX, sigma / 3), sigma)
        frame_sigma = sigma * scale * gradients.frame_shrink
        self._frame_changes, shrink = _shrunk_band_pass(gradients.frame_changes, frame_sigma)
        self._frame_shrink = shrink * gradients.frame_shrink
        self._events_at_delay = lru_cache(4)(self._sample_events_at)

        camera = gradients.event_camera
        event_changes, shrink = self._band_passed_events(unknowns[_DELAY_INDEX])
        grid = project(scaling(1 / shrink), pixel_grid(event_changes.shape[:0:-1]).reshape(-1, 2))  # type: ignore[arg-type]
        undistorted = undistort(grid, camera.lens)
        self._pixels = self._active_pixels(event_changes, self._to_frames(undistorted, unknowns))[:pixel_count]
        self._points = undistorted[self._pixels]
        tile_column, tile_row = (grid[self._pixels] * _TILES_PER_SIDE // camera.size).astype(int).T
        self._tiles = tile_row * _TILES_PER_SIDE + tile_column

    def homography(self, unknowns: Vector) -> Matrix:
        targets = self._scale * unknowns[:_DELAY_INDEX].reshape(4, 2)
        homography = cv2.getPerspectiveTransform(self._control_points.astype(np.float32), targets.astype(np.float32))
        return np.asarray(homography, np.float64)

    def solve(self, unknowns: Vector, prior: float) -> tuple[Vector, float]:
        """Better unknowns, and their cost."""
        fit = least_squares(self._errors, unknowns, self._jacobian, x_scale=1.0, ftol=1e-4, max_nfev=12, args=(prior,))
        return fit.x, fit.cost

    def correlation(self, unknowns: Vector) -> float:
        return float(np.sum(_unit_norm(self._sample_frames(unknowns)) * self._sample_events(unknowns)))

    def residual_px(self, unknowns: Vector) -> float:
        """The residual misalignment in event pixels: the best further shift of each tile, weighted by its events."""
        events = self._sample_events(unknowns)
        offsets = range(-_RESIDUAL_STEPS, _RESIDUAL_STEPS + 1)
        shifts = self._steps[0] * np.array(list(product(offsets, offsets)))
        shifts = shifts[np.linalg.norm(shifts, axis=1) <= shifts.max()]
        distances = np.linalg.norm(shifts, axis=1)
        scores = []  # (shifts, tiles)
        for shift, distance in zip(shifts, distances, strict=True):
            frames = self._sample_frames(unknowns + np.append(np.tile(shift, 4), 0))
            correlation = self._sum_by_tile(frames * events) / np.sqrt(self._sum_by_tile(frames * frames) + 1e-12)
            scores.append(correlation * (1 - _SHIFT_PENALTY * distance))
        best_distances = distances[np.argmax(scores, axis=0)]
        return float(np.average(best_distances, weights=self._sum_by_tile(events * events) + 1e-12))

    def _active_pixels(self, event_changes: Floats, in_frames: Points) -> NDArray[np.intp]:
        """The pixels of `event_changes` that fired and that the frame camera sees, in random order."""
        height, width = self._frame_changes.shape[1:]
        shared = np.all((in_frames > 0) & (in_frames < (width - 1, height - 1)), axis=1)
        power = np.square(event_changes).sum(axis=0).ravel() * shared
        active = np.flatnonzero(power > _ACTIVE_POWER * power.mean())
        require(len(active) >= _MIN_ACTIVE_PIXELS, "There are too few events in the view that the cameras share.")
        return np.random.default_rng(0).permutation(active)

    def _errors(self, unknowns: Vector, prior: float) -> Vector:
        mismatch = _unit_norm(self._sample_frames(unknowns)) - self._sample_events(unknowns)
        penalty = prior * _distance_from_similarity(self._control_points, unknowns[:_DELAY_INDEX].reshape(4, 2))
        return np.concatenate([mismatch.ravel(), penalty])

    def _jacobian(self, unknowns: Vector, prior: float) -> Matrix:
        changes = [
            self._errors(unknowns + step, prior) - self._errors(unknowns - step, prior) for step in np.diag(self._steps)
        ]
        return np.transpose(changes) / (2 * self._steps)

    def _to_frames(self, undistorted: Points, unknowns: Vector) -> Points:
        """From undistorted event pixels to the pixels of the shrunk frames."""
        in_frames = distort(project(self.homography(unknowns), undistorted), self._frames_lens)
        return project(scaling(self._frame_shrink), in_frames)

    def _sample_frames(self, unknowns: Vector) -> Floats:
        """(pairs, pixels)"""
        points = self._to_frames(self._points, unknowns)[None].astype(np.float32)
        return np.concatenate([sample(change, points, extend=False) for change in self._frame_changes])

    def _sample_events(self, unknowns: Vector) -> Floats:
        """(pairs, pixels), with unit norm."""
        return self._events_at_delay(unknowns[_DELAY_INDEX])

    def _sample_events_at(self, delay_ms: float) -> Floats:
        planes, _ = self._band_passed_events(delay_ms)
        return _unit_norm(planes.reshape(len(planes), -1).take(self._pixels, axis=1))

    def _band_passed_events(self, delay_ms: float) -> tuple[Floats, float]:
        return _shrunk_band_pass(self._gradients.event_changes(round(delay_ms * MILLISECOND)), self._sigma)

    def _sum_by_tile(self, values: Floats) -> Vector:
        return np.asarray(np.bincount(self._tiles, values.sum(axis=0)), np.float64)


def _shrunk_band_pass(planes: Floats, sigma: float) -> tuple[Floats, float]:
    """The band-passed planes, and the factor by which they were shrunk first to save time."""
    shrink = 1 / max(int(sigma / _MIN_SIGMA_PX), 1)
    return band_pass(resized_planes(planes, shrink), sigma * shrink), shrink


def _unit_norm(values: Floats) -> Floats:
    return values / np.float32(np.linalg.norm(values) + 1e-12)


def _distance_from_similarity(sources: Points, targets: Points) -> Vector:
    """x and y of how far each target lies from the best similarity of the sources, mirrored or not.

    With points as complex numbers, a similarity about the centroid is one multiplication.
    """
    source = (sources - sources.mean(axis=0)) @ (1, 1j)
    target = (targets - targets.mean(axis=0)) @ (1, 1j)
    errors = [target - points * np.vdot(points, target) / np.vdot(points, points) for points in (source, source.conj())]
    smaller = min(errors, key=lambda error: float(np.linalg.norm(error)))
    return np.asarray(smaller.view(np.float64))
