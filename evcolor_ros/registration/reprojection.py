"""Pictures carried between the two cameras of a rig.

Synthesis runs in the event camera's view, where the events are exact. Its result is then carried back
to the frame camera's, along with the key-frame's detail that the event camera cannot resolve.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.resample import pixel_grid, sample
from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.registration.registration import Registration

_NOWHERE = -99.0
_NEITHER = 1 / 20.0**4  # The likeness of pictures that differ by 20 levels.


class Reprojector:
    def __init__(self, registration: Registration, binning: int = 1) -> None:
        """With `binning`, a square of so many sensor pixels a side counts as one event pixel."""
        self.registration, centre = registration, (binning - 1) / 2
        (width, height), frames = registration.events.size, registration.frames.size
        events = math.ceil(width / binning), math.ceil(height / binning)
        self._binning = binning
        self._merely_binned = (
            binning > 1 and registration.events == registration.frames and (registration.homography == np.eye(3)).all()
        )
        self.in_frames = registration.to_frames(pixel_grid(events) * binning + centre).astype(np.float32)
        self.overlap = _inside(self.in_frames, frames)
        """The event pixels that the frame camera sees too."""
        require(self.overlap.any(), "By this registration, the two cameras see nothing in common.")
        self.per_row: Floats = np.gradient(self.in_frames, axis=0)
        self.per_column: Floats = np.gradient(self.in_frames, axis=1)
        self.scale = float(np.median(np.linalg.norm(self.per_column, axis=2)[self.overlap]))
        """Frame pixels per event pixel."""

        seen, margin = self.in_frames[self.overlap], max(self.scale - 1, 0) / 2
        left, top = (seen.min(axis=0) - margin).round().clip(0).astype(int).tolist()
        right, bottom = np.minimum((seen.max(axis=0) + margin).round() + 1, frames).astype(int).tolist()
        self.box = np.s_[top:bottom, left:right]
        """The part of the frames that synthesis changes: the box around the event camera's view."""
        box_grid = pixel_grid(frames)[self.box]
        self.box_grid = box_grid.astype(np.float32)
        in_events = ((registration.to_events(box_grid) - centre) / binning).astype(np.float32)
        self._nearest = in_events.clip(0, np.array(events, np.float32) - 1)
        covered = _inside(in_events, events)
        self._seen = np.where(covered[..., None], self._nearest, np.float32(_NOWHERE))
        x, y, width, height = _box_within(covered)
        self.roi = left + x, top + y, width, height
        """A box that the event camera sees all of: left, top, width and height."""

    def to_box(self, planes: NDArray[Any], *, extend: bool) -> NDArray[Any]:
        """In the box's corners, which the event camera may not see, the result is zero unless `extend` is set."""
        if self._merely_binned:
            return cv2.resize(planes, None, fx=self._binning, fy=self._binning)[self.box]  # Far faster.
        return sample(planes, self._nearest if extend else self._seen, extend=extend)

    def to_frames(self, plane: Floats) -> Floats:
        whole = np.zeros(self.registration.frames.size[::-1], np.float32)
        whole[self.box] = self.to_box(plane, extend=False)
        return whole


class RegisteredKeyframe:
    """A key-frame from the frame camera, and how it looks from the event camera."""

    def __init__(self, views: Reprojector, image: Image) -> None:
        self.reprojector, self.full = views, image
        self._smooth = (
            cv2.GaussianBlur(image, (0, 0), 0.35 * (views.scale**2 - 1) ** 0.5) if views.scale > 1.2 else image
        )
        self.view: Image = sample(self._smooth, views.in_frames, extend=True, sharp=True)

    def updated(self, result: Image, flow: Floats) -> Image:
        """The full-size picture for `result`, whose pixels were `flow` away in the key-frame."""
        views, picture = self.reprojector, as_rgb(self.full).copy()
        shift = views.per_column * flow[..., :1] + views.per_row * flow[..., 1:]
        held_view, moved_view = as_rgb(self.view), as_rgb(sample(self._smooth, views.in_frames + shift, extend=True))
        moved = as_rgb(sample(self.full, views.box_grid + views.to_box(shift, extend=True), extend=True))

        # Detail comes from where the result resembles the key-frame: moved, unmoved, or neither.
        like_moved, like_held = _likeness(result, moved_view), _likeness(result, held_view)
        moving = like_moved / (like_moved + like_held)
        new = np.divide(_NEITHER, _NEITHER + like_moved + like_held, dtype="f4")
        explained = _blend(held_view, moved_view, moving, new, np.zeros(result.shape, np.float32))
        missing = np.subtract(result, explained, dtype=np.float32)

        shares = views.to_box(moving, extend=True), views.to_box(new, extend=False)
        picture[views.box] = _blend(picture[views.box], moved, *shares, views.to_box(missing, extend=False))
        return picture


def _likeness(a: Image, b: Image) -> Floats:
    difference = cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(1 / np.square(cv2.blur(difference * difference, (3, 3)) + 4), np.float32)


@kernel(signature="u1[:, :, ::1](u1[:, :, :], u1[:, :, :], f4[:, :], f4[:, :], f4[:, :, :])")
def _blend(held: Image, moved: Image, moving: Floats, new: Floats, added: Floats) -> Image:
    """The blend of two RGB pictures, less the share that is `new`, plus `added`."""
    out, one, packed = np.empty(held.shape, np.uint8), np.float32(1), np.ascontiguousarray
    for y in range(len(held)):
        a, b, plus, row = packed(held[y]).ravel(), packed(moved[y]).ravel(), packed(added[y]).ravel(), out[y].ravel()
        shares, news = packed(moving[y]), packed(new[y])
        for x in range(len(shares)):
            of_a, of_b = (one - shares[x]) * (one - news[x]), shares[x] * (one - news[x])
            for channel in range(3):
                i = 3 * x + channel
                level = np.float32(a[i]) * of_a + np.float32(b[i]) * of_b + plus[i] + np.float32(0.5)
                row[i] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return out


def _box_within(mask: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Trim the most incomplete side until none has a gap."""
    left, top, (bottom, right) = 0, 0, mask.shape
    while right - left > 1 and bottom - top > 1:
        box = mask[top:bottom, left:right]
        filled = [side.mean() for side in (box[:, 0], box[0], box[:, -1], box[-1])]
        if min(filled) == 1:
            break
        worst = int(np.argmin(filled))
        left, top, right, bottom = left + (worst == 0), top + (worst == 1), right - (worst == 2), bottom - (worst == 3)
    return left, top, right - left, bottom - top


def _inside(points: Floats, size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.asarray(np.all((points >= -0.5) & (points <= np.subtract(size, 0.5)), axis=-1))
