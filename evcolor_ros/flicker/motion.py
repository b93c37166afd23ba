"""The scene's motion during a cycle, and the alignment of the cycle's steps.

A pixel responds to each step within milliseconds, so each step's features are a sharp image of the scene at that step's
start t_k. With `flow` the motion over one period T, they are brought to the picture's time t by

    aligned_k(x) = features_k(x + flow(x) (t_k - t) / T)
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.flicker.estimators.features import FIRST, LAST, Features, features_of, rough_image
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.flicker.sync.phase_search import search_window

_MAX_PERIODS_BACK = 3  # A live node may skip cycles.
_FLOW_SIDE = 180  # A larger view is halved until it fits, for speed.
_FULL_DETAIL_SIDE = 128  # In a larger one, the dense flow skips the finest level of its pyramid.
_MIN_SIDE = 32  # The optical flow needs this many pixels each way.
_IMAGE_BLUR = 1.0  # In pixels. Without it, each pixel's own threshold would anchor the flow at zero.
_COMPARISON_WINDOW = (9, 9)
_GRID_STEP = 4  # Between the flow vectors that the camera's motion is fitted to, in pixels.
_MIN_FLOW = 0.25  # In pixels for each period. Slower motion does no harm.
# A flow replaces a simpler one only if it leaves at most this share of the squared difference between the two images.
_CAMERA_MISMATCH_RATIO = 0.85
_OBJECT_MISMATCH_RATIO = 0.55
_OBJECT_MISMATCH_MARGIN = 0.03  # And that much less again, as the dense flow also fits some of the noise.
_NOISE_FLOOR = 0.01  # A squared difference that counts as none, for images of unit variance.


class Motion(NamedTuple):
    flow: Floats
    """(height, width, 2): how far in x and y what each pixel now shows has come in one period."""
    is_moving: NDArray[np.bool_]
    """Where `flow` is not zero."""
    periods_back: int | None = None
    """How long ago the last cycle was, or None if there is none that leads up to this one."""
    mismatch: Floats | float = 0.0
    """The squared difference that `flow` leaves between the images it came from. Unrelated ones leave about 2."""

    def warp(self, image: Floats) -> Floats:
        """An image of the last cycle, moved to this one. What has come into view is 0."""
        if not self.periods_back or not self.is_moving.any():
            return image
        return _warped(image, self.flow * np.float32(self.periods_back), cv2.INTER_CUBIC, cv2.BORDER_CONSTANT)


class MotionEstimator:
    """Compares each cycle with the last. The first is compared with itself: it ends on the step that it began with."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._last: tuple[Nanoseconds, Floats] | None = None

    def estimate(self, cycle: Cycle, features: Features) -> Motion:
        image = rough_image(features, self._rig.pattern)
        periods_back = round((cycle.t - self._last[0]) / self._rig.pattern.period) if self._last else 0
        if self._last and 1 <= periods_back <= _MAX_PERIODS_BACK:
            flow, mismatch = optical_flow(self._last[1], image)
            flow /= periods_back
        else:
            periods_back = 0
            opening, closing = (self._burst_image(cycle, start) for start in cycle.starts[[0, -1]])
            flow, mismatch = optical_flow(opening, closing)
        self._last = cycle.t, image
        is_moving = cv2.magnitude(*cv2.split(flow)) > _MIN_FLOW
        return Motion(flow * cv2.merge([is_moving.astype(np.float32)] * 2), is_moving, periods_back or None, mismatch)

    def _burst_image(self, cycle: Cycle, start: Nanoseconds) -> Floats:
        """The response to the step that begins then, for as long as the tracker waits before it gives out a cycle."""
        burst = Cycle(cycle.events, np.array([start, start + 2 * search_window(self._rig.pattern)]), first_step=0)
        values, _, counts = features_of(burst, self._rig.size, self._rig.readout_rate)
        return np.dstack([counts, values[..., FIRST], values[..., LAST]])


def optical_flow(before: Floats, now: Floats) -> tuple[Floats, Floats]:
    """The `flow` and the `mismatch` of a `Motion`, from two images of shape (height, width, 3).

    Dense flow is noisy where there is little texture. So each pixel takes the simplest of three explanations that
    fits: no motion, the camera's motion as one affine map, or the dense flow.
    """
    height, width = now.shape[:2]
    if min(height, width) < _MIN_SIDE:
        return np.zeros((height, width, 2), np.float32), np.zeros((height, width), np.float32)
    before, now = _prepared(before, now)
    dense = _dense_flow(before, now)
    camera = _affine_flow(dense, now)
    still = np.zeros_like(dense)

    def mismatch(flow: Floats) -> Floats:
        squares = np.square(_warped(before, flow, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE) - now)
        return cv2.blur(cv2.transform(squares, np.full((1, 3), 1 / 3)), _COMPARISON_WINDOW) + _NOISE_FLOOR

    still_mismatch = mismatch(still)
    camera_mismatch = mismatch(camera)
    candidates = [(still, still_mismatch), (camera, camera_mismatch)]
    if camera_mismatch.mean() < _CAMERA_MISMATCH_RATIO * still_mismatch.mean():
        candidates.reverse()  # The camera moves, so its motion is the default.
    candidates.append((dense, mismatch(dense)))
    flow, best = candidates[0]
    for other_flow, other in candidates[1:]:
        is_better = other < _OBJECT_MISMATCH_RATIO * best - _OBJECT_MISMATCH_MARGIN
        flow = cv2.copyTo(other_flow, is_better.astype(np.uint8), flow)  # type: ignore[assignment]
        best = np.where(is_better, other, best)

    full_size_flow = cv2.resize(flow * np.float32(width / flow.shape[1]), (width, height))
    return np.asarray(full_size_flow, np.float32), np.asarray(cv2.resize(best, (width, height)), np.float32)


def align_steps(features: Features, cycle: Cycle, motion: Motion) -> Features:
    """The features as if every step had seen the scene at `cycle.t`."""
    if not motion.is_moving.any():
        return features
    steps = features.values.shape[2]
    period = cycle.starts[-1] - cycle.starts[0]
    delays = np.array([(cycle.span(step)[0] - cycle.t) / period for step in range(steps)], np.float32)
    aligned = np.empty_like(features.values)
    _resample_steps(features.values, motion.flow, delays, aligned)
    return features._replace(values=aligned)


def _prepared(before: Floats, now: Floats) -> tuple[Floats, Floats]:
    """Both images small and smooth, with each channel of about unit variance."""
    images = [before, now]
    while max(images[0].shape[:2]) > _FLOW_SIDE and min(images[0].shape[:2]) >= 2 * _MIN_SIDE:
        images = [np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)) for image in images]
    images = [np.asarray(cv2.GaussianBlur(image, (0, 0), _IMAGE_BLUR)) for image in images]
    mean, deviation = cv2.meanStdDev(images[1])
    gains = 1 / (deviation[:, 0] + 1e-3)
    normalise = np.column_stack([np.diag(gains), -mean[:, 0] * gains])
    return np.asarray(cv2.transform(images[0], normalise)), np.asarray(cv2.transform(images[1], normalise))


def _dense_flow(before: Floats, now: Floats) -> Floats:
    """DIS optical flow (Kroeger et al., 2016), on the channels' first principal component."""
    pixels = now[::2, ::2].reshape(-1, 3)
    _, axes = np.linalg.eigh(pixels.T @ pixels)
    to_grey = np.append(32 * axes[:, -1], 128)[None]  # Four standard deviations each way fill a byte.
    grey_before, grey_now = (cv2.transform(image, to_grey).clip(0, 255).astype(np.uint8) for image in (before, now))
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)  # type: ignore[attr-defined]
    solver.setFinestScale(0 if max(now.shape) <= _FULL_DETAIL_SIDE else 1)
    solver.setVariationalRefinementIterations(0)
    return -solver.calc(grey_now, grey_before, None)


def _affine_flow(dense: Floats, image: Floats) -> Floats:
    """The affine motion that most of the view's edges agree with. In flat areas the dense flow says nothing."""
    grid = _pixel_grid(*dense.shape[:2])
    on_grid = np.s_[::_GRID_STEP, ::_GRID_STEP]
    contrast = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3)))[on_grid].sum(2)
    is_edge = contrast >= np.quantile(contrast, 0.6)
    points = grid[on_grid][is_edge]
    moved = points + dense[on_grid][is_edge]
    affine, _ = cv2.estimateAffine2D(points, moved, ransacReprojThreshold=0.7, maxIters=100)
    if affine is None:
        return np.zeros_like(dense)
    return np.asarray(cv2.transform(grid, affine) - grid, np.float32)


def _warped(image: Floats, flow: Floats, interpolation: int, border: int) -> Floats:
    return np.asarray(cv2.remap(image, _pixel_grid(*flow.shape[:2]) - flow, None, interpolation, borderMode=border))  # type: ignore[call-overload]


@lru_cache(maxsize=4)
def _pixel_grid(height: int, width: int) -> Floats:
    """The x and y of each pixel, (height, width, 2)."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


@kernel(fastmath=True, error_model="numpy")
def _resample_steps(values: Floats, flow: Floats, delays: Floats, aligned: Floats) -> None:
    """Bilinear interpolation of each step at its own offset. `delays` are in periods."""
    height, width, steps, per_step = values.shape
    for y in range(height):
        for x in range(width):
            if flow[y, x, 0] == 0 and flow[y, x, 1] == 0:
                for step in range(steps):
                    for k in range(per_step):
                        aligned[y, x, step, k] = values[y, x, step, k]
                continue
            for step in range(steps):
                source_x = min(max(x + flow[y, x, 0] * delays[step], 0), width - 1)
                source_y = min(max(y + flow[y, x, 1] * delays[step], 0), height - 1)
                left = max(int(source_x), 0)
                top = max(int(source_y), 0)
                right = min(left + 1, width - 1)
                bottom = min(top + 1, height - 1)
                across = np.float32(source_x - left)
                down = np.float32(source_y - top)
                for k in range(per_step):
                    upper = values[top, left, step, k]
                    upper += across * (values[top, right, step, k] - upper)
                    lower = values[bottom, left, step, k]
                    lower += across * (values[bottom, right, step, k] - lower)
                    aligned[y, x, step, k] = upper + down * (lower - upper)
