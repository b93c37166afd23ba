"""Pictures carried between the two cameras of a rig.

Synthesis runs in the event camera's view, where the events are exact. What it changes there is then
carried back onto the full-size key-frame, along with the detail that the event camera cannot resolve.
"""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Image, as_rgb
from evcolor_ros.registration.model import Registration, pixel_grid

Floats = NDArray[np.float32]


class Views:
    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        events, frames = registration.events, registration.frames
        self.event_grid, self.frame_grid = (pixel_grid(c.size).astype(np.float32, order="C") for c in (events, frames))
        self.in_frames = registration.to_frames(pixel_grid(events.size)).astype(np.float32, order="C")
        self.in_events = registration.to_events(pixel_grid(frames.size)).astype(np.float32, order="C")
        self.shared = _inside(self.in_frames, frames.size)
        """The event pixels that the frame camera sees too."""
        require(self.shared.any(), "By this registration, the two cameras see nothing in common.")

        seen = self.in_frames[self.shared].round().astype(int)
        # Far outside its field of view, a lens model can fold back into the picture.
        left, top = (seen.min(axis=0) - np.ceil(self.scale)).clip(0).astype(int)
        right, bottom = (seen.max(axis=0) + np.ceil(self.scale) + 1).astype(int)
        covered = np.zeros(frames.size[::-1], np.uint8)
        covered[top:bottom, left:right] = _inside(self.in_events[top:bottom, left:right], events.size)
        self.in_events = np.where(covered[..., None], self.in_events.clip(0, np.subtract(events.size, 1)), -9).astype(
            "f4"
        )
        x, y, width, height = cv2.boundingRect(covered)
        self.roi = x, y, width, height
        """The part of the frames that the event camera sees: left, top, width and height."""

    @cached_property
    def scale(self) -> float:
        """Frame pixels per event pixel."""
        return float(np.median(np.linalg.norm(np.gradient(self.in_frames, axis=1), axis=2)[self.shared]))

    def to_events(self, image: Image) -> Image:
        if self.scale > 1.2:
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), 0.35 * (self.scale**2 - 1) ** 0.5))
        return sample(image, self.in_frames, cv2.BORDER_REPLICATE)

    def to_frames(self, planes: NDArray[Any]) -> NDArray[Any]:
        """Zero where the event camera does not see."""
        return sample(planes, self.in_events, cv2.BORDER_CONSTANT)


class RigKeyframe:
    """A key-frame from the frame camera, and how it looks from the event camera."""

    def __init__(self, views: Views, image: Image) -> None:
        size = views.registration.frames.size
        require(
            image.shape[1::-1] == size,
            f"The frames are {image.shape[1]}x{image.shape[0]}, but the registration is for {size[0]}x{size[1]}.",
        )
        self._views, self.full, self.view = views, image, views.to_events(image)

    def updated(self, result: Image, flow: Floats) -> Image:
        """The full-size picture for `result`, whose pixels were `flow` away in the key-frame."""
        views, key = self._views, as_rgb(self.view)
        origin = views.event_grid + flow
        # Detail comes from where the result resembles the key-frame: moved, unmoved, or neither.
        moved, held = (_likeness(result, source) for source in (sample(key, origin, cv2.BORDER_REPLICATE), key))
        total = moved + held + _likeness_at(20.0**2)
        shift = sample(views.in_frames, origin, cv2.BORDER_REPLICATE) - views.in_frames

        picture = views.to_frames(np.subtract(result, key, dtype=np.float32))
        picture += as_rgb(self.full)
        moved_detail = sample(self._detail, views.frame_grid + views.to_frames(shift), cv2.BORDER_CONSTANT)
        for detail, share in ((moved_detail, moved / total), (self._detail, held / total - 1)):
            cv2.accumulateProduct(detail, cv2.cvtColor(views.to_frames(share), cv2.COLOR_GRAY2RGB), picture)
        return np.asarray(cv2.convertScaleAbs(np.maximum(picture, 0, out=picture)), np.uint8)

    @cached_property
    def _detail(self) -> Floats:
        detail = as_rgb(self.full) - self._views.to_frames(as_rgb(self.view).astype(np.float32))
        return np.asarray(detail * (self._views.in_events[..., :1] >= 0), np.float32)


def sample(planes: NDArray[Any], points: Floats, border: int) -> NDArray[Any]:
    return np.asarray(cv2.remap(planes, points, np.empty(0), cv2.INTER_LINEAR, None, border))


def _likeness(a: Image, b: Image) -> Floats:
    difference = cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(_likeness_at(cv2.blur(difference * difference, (3, 3))), np.float32)


def _likeness_at(squared_error: Any) -> Any:
    return 1 / (squared_error + 4) ** 2


def _inside(points: Floats, size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.asarray(np.all((points >= -0.5) & (points <= np.subtract(size, 0.5)), axis=-1))
