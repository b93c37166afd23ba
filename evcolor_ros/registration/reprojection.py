"""Carries images between the two cameras of a rig, or between a sensor's full and binned resolutions."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.resample import pixel_grid, sample
from evcolor_ros.core.stream import Floats
from evcolor_ros.registration.registration import Registration

_OUT_OF_VIEW = -99.0
"""The coordinate of a point that the event camera does not see. Sampling there gives the border value."""
_GRID_SPACING = 0.9
"""In event pixels. Images of the event camera are carried over on a grid this fine, and then enlarged."""


class Reprojector:
    def __init__(self, registration: Registration, binning: int = 1) -> None:
        """With `binning`, a square of so many sensor pixels a side counts as one event pixel."""
        self.registration = registration
        self._binning = binning
        width, height = registration.events.size
        self._event_size = math.ceil(width / binning), math.ceil(height / binning)
        frame_size = registration.frames.size
        is_one_camera = registration.events == registration.frames and (registration.homography == np.eye(3)).all()
        self._is_binning_only = binning > 1 and is_one_camera

        sensor_points = pixel_grid(self._event_size) * binning + (binning - 1) / 2
        self.in_frames = registration.to_frames(sensor_points).astype(np.float32)
        """Where each event pixel lies in the frames, (H, W, 2)."""
        self.overlap = _inside(self.in_frames, frame_size)
        """The event pixels that the frame camera sees too."""
        require(self.overlap.any(), "By this registration, the two cameras see nothing in common.")
        self._per_row: Floats = np.gradient(self.in_frames, axis=0)
        self._per_column: Floats = np.gradient(self.in_frames, axis=1)
        self.scale = float(np.median(np.linalg.norm(self._per_column, axis=2)[self.overlap]))
        """Frame pixels per event pixel."""

        seen = self.in_frames[self.overlap]
        margin = max(self.scale - 1, 0) / 2
        left, top = (seen.min(axis=0) - margin).round().clip(0).astype(int).tolist()
        right, bottom = np.minimum((seen.max(axis=0) + margin).round() + 1, frame_size).astype(int).tolist()
        self.box = slice(top, bottom), slice(left, right)
        """The part of the frames that synthesis changes: the box around the event camera's view."""
        self._box_size = right - left, bottom - top

        self._box_in_events = self._to_events(pixel_grid(self._box_size) + np.array([left, top]))
        x, y, width, height = _box_within(self._box_in_events[..., 0] != _OUT_OF_VIEW)
        self.roi = left + x, top + y, width, height
        """A box that the event camera sees all of: left, top, width and height."""

        step = binning if self._is_binning_only else max(int(_GRID_SPACING * self.scale), 1)
        self.grid_step = step
        """In frame pixels, for `to_box_grid`."""
        grid = pixel_grid((math.ceil(self._box_size[0] / step), math.ceil(self._box_size[1] / step)))
        centres = np.minimum(grid * step + (step - 1) / 2, np.subtract(self._box_size, 1))
        self._grid_in_events = self._to_events(centres + np.array([left, top]))

    def to_box(self, image: NDArray[Any]) -> NDArray[Any]:
        """An image of the event camera, in the box. It is zero in the corners that the event camera does not see."""
        if self._is_binning_only:
            return cv2.resize(image, None, fx=self._binning, fy=self._binning)[self.box]  # Far faster.
        return sample(image, self._box_in_events, extend=False)

    def to_box_grid(self, planes: Sequence[Floats], outside: Sequence[float]) -> Floats:
        """Like `to_box`, for N planes and only one point every `grid_step` pixels each way: (N, rows, columns).

        `outside` gives each plane's value in the corners.
        """
        rows, columns = self._grid_in_events.shape[:2]
        coarse = np.empty((len(planes), rows, columns), np.float32)
        for plane, value, target in zip(planes, outside, coarse, strict=True):
            if self._is_binning_only:
                target[:] = plane[:rows, :columns]
            else:
                points: Any = self._grid_in_events, None
                cv2.remap(plane, *points, cv2.INTER_LINEAR, target, cv2.BORDER_CONSTANT, value)  # type: ignore[call-overload]
        return coarse

    def to_frames(self, plane: Floats) -> Floats:
        whole = np.zeros(self.registration.frames.size[::-1], np.float32)
        whole[self.box] = self.to_box(plane)
        return whole

    def to_frame_shift(self, flow: Floats) -> Floats:
        """A flow (H, W, 2) in event pixels, as a shift in frame pixels."""
        across, down = cv2.split(flow)
        shift = self._per_column * cv2.merge([across, across]) + self._per_row * cv2.merge([down, down])
        return np.asarray(shift, np.float32)

    def _to_events(self, frame_points: NDArray[np.float64]) -> Floats:
        """In event pixels, (..., 2). A point that the event camera does not see is at _OUT_OF_VIEW."""
        points = (self.registration.to_events(frame_points) - (self._binning - 1) / 2) / self._binning
        is_seen = _inside(points, self._event_size)
        points = points.clip(0, np.subtract(self._event_size, 1))
        return np.where(is_seen[..., None], points, _OUT_OF_VIEW).astype(np.float32)


def _box_within(mask: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Left, top, width and height. The least complete side is trimmed until none has a gap."""
    left, top = 0, 0
    bottom, right = mask.shape
    while right - left > 1 and bottom - top > 1:
        box = mask[top:bottom, left:right]
        filled = [side.mean() for side in (box[:, 0], box[0], box[:, -1], box[-1])]
        if min(filled) == 1:
            break
        worst = int(np.argmin(filled))
        left += worst == 0
        top += worst == 1
        right -= worst == 2
        bottom -= worst == 3
    return left, top, right - left, bottom - top


def _inside(points: NDArray[np.floating], size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.asarray(np.all((points >= -0.5) & (points <= np.subtract(size, 0.5)), axis=-1))
