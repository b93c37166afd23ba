"""A key-frame of another camera, or of a binned sensor.

Synthesis runs in the event camera's view, where the events are exact. Its result is then carried back to the frame
camera's, along with the key-frame's detail that the event camera cannot resolve.
"""

from typing import Any

import cv2
import numpy as np

from evcolor_ros.core.image.resample import sample
from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.registration.reprojection import Reprojector
from evcolor_ros.synthesis.cpu.compose import Packed, compose

_MIN_SCALE_TO_BLUR = 1.2
_MIN_SCALE_TO_HALVE = 3.5
_ANTI_ALIAS_SIGMA = 0.35
"""In event pixels."""
_NOISE_LEVELS = 2
_NEW_CONTENT_LIKENESS = 1 / 20.0**4
"""That of images which differ by 20 levels."""


class RegisteredKeyframe:
    def __init__(self, reprojector: Reprojector, image: Image) -> None:
        self.reprojector = reprojector
        self.full = image
        """As the frame camera took it."""
        self._shrinking = 2 if reprojector.scale >= _MIN_SCALE_TO_HALVE else 1
        self._smooth = _without_fine_detail(image, reprojector.scale, self._shrinking)
        self.view = self._sample_smooth(reprojector.in_frames, sharp=True)
        """As the event camera sees it."""
        self._packed: Packed | None = None

    def to_full_size(self, result: Image, flow: Floats) -> Image:
        """The full-size RGB image for `result` (H, W, 3), whose pixels were `flow` (H, W, 2) away in the key-frame."""
        reprojector = self.reprojector
        shift = reprojector.to_frame_shift(flow)
        held = as_rgb(self.view)
        moved = as_rgb(self._sample_smooth(reprojector.in_frames + shift))

        # Detail comes from wherever the result resembles the key-frame: unmoved, moved, or neither.
        like_held = _likeness(result, held)
        like_moved = _likeness(result, moved)
        total = like_held + like_moved + _NEW_CONTENT_LIKENESS
        held_weight = like_held / total
        moved_weight = like_moved / total
        channels = zip(cv2.split(result), cv2.split(held), cv2.split(moved), strict=True)
        residuals = [wanted - held_weight * unmoved - moved_weight * shifted for wanted, unmoved, shifted in channels]

        # Where the event camera sees nothing, the key-frame stands.
        planes: list[Any] = [shift[..., 0], shift[..., 1], held_weight, moved_weight, *residuals]
        grid = reprojector.to_box_grid(planes, outside=[0, 0, 1, 0, 0, 0, 0])
        image = as_rgb(self.full).copy()
        rows, columns = reprojector.box
        box = np.array([rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start])
        bands = grid.shape[1] + 1
        compose(bands, self._as_packed(), grid, reprojector.grid_step, box, image.reshape(len(image), -1))
        return image

    def _sample_smooth(self, frame_points: Floats, sharp: bool = False) -> Image:
        points = (frame_points + 0.5) / self._shrinking - 0.5
        return sample(self._smooth, points, extend=True, sharp=sharp)

    def _as_packed(self) -> Packed:
        if self._packed is None:
            rgba = cv2.cvtColor(self.full, cv2.COLOR_RGB2RGBA if self.full.ndim == 3 else cv2.COLOR_GRAY2RGBA)
            # Interpolation needs two rows and two columns.
            if min(rgba.shape[:2]) < 2:
                rgba = cv2.copyMakeBorder(rgba, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
            self._packed = rgba.view(np.uint32).reshape(rgba.shape[:2])
        return self._packed


def _without_fine_detail(image: Image, scale: float, shrinking: int) -> Image:
    """Blurred so that sampling every `scale` pixels does not alias. Shrinking it first makes that cheaper."""
    if shrinking > 1:
        image = np.asarray(
            cv2.resize(image, None, fx=1 / shrinking, fy=1 / shrinking, interpolation=cv2.INTER_AREA), np.uint8
        )
        scale /= shrinking
    if scale <= _MIN_SCALE_TO_BLUR:
        return image
    return np.asarray(cv2.GaussianBlur(image, (0, 0), _ANTI_ALIAS_SIGMA * (scale**2 - 1) ** 0.5), np.uint8)


def _likeness(a: Image, b: Image) -> Floats:
    """The inverse square of the local mean squared difference."""
    difference = cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY)
    mean_square = cv2.sqrBoxFilter(difference, cv2.CV_32F, (3, 3))
    return np.asarray(1 / np.square(mean_square + _NOISE_LEVELS**2), np.float32)
