"""Registration from ordinary motion: where and when the change between two frames matches the events."""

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
from evcolor_ros.core.stream import Intrinsics, Item
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.registration.coarse_search import search
from evcolor_ros.registration.registration import Camera, Registration, project
from evcolor_ros.registration.temporal_gradients import TemporalGradients, band_pass

MIN_CORRELATION, MAX_RESIDUAL_PX = 0.5, 1.5

_SAMPLES = 20_000
_LOOSE, _STIFF = 0.003, 0.3  # How firmly the homography is held to a similarity.
_TILES = 6

Vector = NDArray[np.float64]


def register(items: Iterable[Item], events: Camera, frames_lens: Intrinsics | None = None) -> Registration:
    """The frames' lens is taken from the frames themselves, unless one is given."""
    evidence = TemporalGradients(items, events)
    require(evidence.frame_changes.any(), "The frames never change. Record while the rig or the scene moves.")
    frames = replace(evidence.frames, lens=frames_lens or evidence.frames.lens)
    similarity, delay = search(evidence)

    # The unknowns: where four points of the event view land, in units of event pixels, and the delay in ms.
    anchors = np.array([[1, 1], [5, 1], [5, 5], [1, 5]]) / 6 * events.size
    scale = abs(np.linalg.det(similarity)) ** 0.5
    guess = np.append(undistort(project(similarity, anchors), frames.lens) / scale, delay / MILLISECOND)
    matches = []
    for sigma in np.array([4, 2, 1]) * max(1, max(events.size) / 400):
        matches.append(match := _Match(evidence, frames, undistort(anchors, events.lens), scale, sigma, guess))
        guess, cost = match.solve(guess, _LOOSE)
    # Motion in one corner says little about the others, so a similarity is kept if it explains nearly as much.
    simpler, simpler_cost = match.solve(guess, _STIFF)
    guess = simpler if simpler_cost < 1.02 * cost else guess

    # At the finest scale, the correlation would measure noise and motion blur more than alignment.
    correlation, residual = matches[0].correlation(guess), matches[-1].residual(guess)
    require(
        correlation >= MIN_CORRELATION and residual <= MAX_RESIDUAL_PX,
        f"The cameras do not line up: correlation {correlation:.2f} (at least {MIN_CORRELATION} is needed), residual "
        f"{residual:.1f} px (at most {MAX_RESIDUAL_PX}). Record a distant, textured scene while turning the rig "
        "gently, and calibrate both lenses.",
    )
    delay = round(guess[8] * 1000) * 1000
    return Registration(events, frames, match.homography(guess), delay, round(residual, 2), round(correlation, 3))


class _Match:
    """The two cameras' changes, blurred to `sigma` event pixels, compared wherever events occurred."""

    def __init__(
        self, evidence: TemporalGradients, frames: Camera, anchors: Points, scale: float, sigma: float, guess: Vector
    ) -> None:
        self._evidence, self._lens, self._anchors, self._scale = evidence, frames.lens, anchors, scale
        self._steps = np.append(np.full(8, sigma / 3), sigma)
        self._frame_changes = band_pass(evidence.frame_changes, sigma * scale * evidence.shrink)
        self._blurred = lru_cache(4)(lambda ms: band_pass(evidence.event_changes(round(ms * MILLISECOND)), sigma))

        grid = pixel_grid(evidence.events.size).reshape(-1, 2)
        self._ideal = undistort(grid, evidence.events.lens)
        landing = self._landing(guess)
        shared = np.all((landing > 0) & (landing < np.subtract(self._frame_changes.shape[:0:-1], 1)), axis=1)
        power = np.square(self._blurred(guess[8])).sum(axis=0).ravel() * shared
        lively = np.flatnonzero(power > 0.05 * power.mean())
        require(len(lively) >= 100, "There are too few events in the view that the cameras share.")
        self._pixels = np.random.default_rng(0).permutation(lively)[:_SAMPLES]
        self._ideal = self._ideal[self._pixels]
        self._tiles = (grid[self._pixels] * _TILES // evidence.events.size @ (1, _TILES)).astype(int)

    def homography(self, unknowns: Vector) -> NDArray[np.float64]:
        targets = self._scale * unknowns[:8].reshape(4, 2)
        return np.asarray(cv2.getPerspectiveTransform(self._anchors.astype("f4"), targets.astype("f4")), np.float64)

    def solve(self, guess: Vector, stiffness: float) -> tuple[Vector, float]:
        result = least_squares(
            self._errors, guess, self._slopes, x_scale=1.0, ftol=1e-4, max_nfev=12, args=(stiffness,)
        )
        return result.x, result.cost

    def _errors(self, unknowns: Vector, stiffness: float) -> Vector:
        mismatch = _unit(self._frames_seen(unknowns)) - _unit(self._events_seen(unknowns))
        return np.concatenate([mismatch.ravel(), stiffness * _unlike_a_similarity(self._anchors, unknowns[:8])])

    def _slopes(self, unknowns: Vector, stiffness: float) -> NDArray[np.float64]:
        """Over wide steps, since event counts change in jumps."""
        changes = [
            self._errors(unknowns + step, stiffness) - self._errors(unknowns - step, stiffness)
            for step in np.diag(self._steps)
        ]
        return np.transpose(changes) / (2 * self._steps)

    def correlation(self, unknowns: Vector) -> float:
        return float(np.sum(_unit(self._frames_seen(unknowns)) * _unit(self._events_seen(unknowns))))

    def residual(self, unknowns: Vector) -> float:
        """How many event pixels the tiles of the view would each still like to shift."""
        events = _unit(self._events_seen(unknowns))
        shifts = self._steps[0] * np.array(list(product(range(-9, 10), repeat=2)))
        shifts = shifts[np.linalg.norm(shifts, axis=1) <= shifts.max()]
        scores = []
        for shift in shifts:
            frames = self._frames_seen(unknowns + np.append(np.tile(shift, 4), 0))
            scores.append(self._by_tile(frames * events) / np.sqrt(self._by_tile(frames * frames) + 1e-12))
        distances = np.linalg.norm(shifts, axis=1)
        # Along a straight edge all shifts score alike, so the smaller are slightly favoured.
        wanted = distances[np.argmax(scores * (1 - 0.005 * distances[:, None]), axis=0)]
        return float(np.average(wanted, weights=self._by_tile(events * events) + 1e-12))

    def _landing(self, unknowns: Vector) -> Points:
        in_frames = distort(project(self.homography(unknowns), self._ideal), self._lens)
        return project(scaling(self._evidence.shrink), in_frames)

    def _frames_seen(self, unknowns: Vector) -> NDArray[np.float32]:
        points = self._landing(unknowns)[None]
        return np.concatenate([sample(change, points, extend=False) for change in self._frame_changes])

    def _events_seen(self, unknowns: Vector) -> NDArray[np.float32]:
        planes = self._blurred(unknowns[8])
        return np.asarray(planes.reshape(len(planes), -1)[:, self._pixels])

    def _by_tile(self, values: NDArray[np.float32]) -> Vector:
        return np.asarray(np.bincount(self._tiles, values.sum(axis=0)), np.float64)


def _unit(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return values / np.float32(np.linalg.norm(values) + 1e-12)


def _unlike_a_similarity(anchors: Points, targets: Vector) -> Vector:
    """How far the targets lie from the best similarity of the anchors, mirrored or not."""
    source, target = anchors @ (1, 1j), targets.reshape(4, 2) @ (1, 1j)
    source, target = source - source.mean(), target - target.mean()
    misses = (target - s * np.vdot(s, target) / np.vdot(s, s) for s in (source, source.conj()))
    return np.asarray(min(misses, key=lambda miss: float(np.linalg.norm(miss))).view(np.float64))
