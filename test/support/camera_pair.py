"""An event camera on the built-in drive and a frame camera beside it, for the tests and for benchmarks/rig.py."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from evcolor_ros import Events, Frame, Synthesizer
from evcolor_ros.core.image.lens import undistort, unrectified
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.image.resample import pixel_grid, sample, scaling
from evcolor_ros.core.time.reorder import in_stamp_order
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.registration.registration import Camera, Registration
from evcolor_ros.simulation.footage import Subframe
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import Street, pinhole
from evcolor_ros.simulation.video_to_events import simulate_events

TILT = np.array([[1.02, 0.03, -9], [-0.025, 0.99, 7], [5e-5, -4e-5, 1]])
"""A homography, as between two cameras that were mounted by eye."""
KEYFRAME_EVERY = 6


@dataclass(frozen=True)
class CameraPair:
    size: tuple[int, int] = (346, 260)
    """The event camera's."""
    scale: int = 1
    """Frame pixels per event pixel."""
    warp: np.ndarray = field(default_factory=lambda: np.eye(3))
    delay_ms: int = 0
    baseline_m: float = 0.0
    barrel: tuple[float, float] = (0.0, 0.0)
    """k1 of the event camera and of the frame camera."""

    @property
    def truth(self):
        """The registration, exact but for parallax."""
        matrix = pinhole(*self.size)
        events = Camera(self.size, unrectified(matrix, (self.barrel[0], 0, 0, 0, 0)))
        frame_size = self.size[0] * self.scale, self.size[1] * self.scale
        frames = Camera(frame_size, unrectified(scaling(self.scale) @ matrix, (self.barrel[1], 0, 0, 0, 0)))
        return Registration(events, frames, scaling(self.scale) @ self.warp, self.delay_ms * MILLISECOND)

    def record(self, seconds):
        """A stream with frames at 20 Hz, and events from 50 ms before the first to 50 ms after the last."""
        truth = self.truth
        event_view = _DistortedView(truth.events, pinhole(*self.size))
        frame_view = _DistortedView(truth.frames, truth.homography @ pinhole(*self.size))
        times = range(SECOND, round((1 + seconds) * SECOND), 5 * MILLISECOND)
        items = list(simulate_events((Subframe(t, event_view.picture(t, 0)) for t in times), SimConfig()))
        for t in times[10:-10:10]:
            image = frame_view.picture(t, self.baseline_m)
            items.append(Frame(t + truth.frame_delay, image, intrinsics=truth.frames.lens))
        return list(in_stamp_order(sorted(items, key=lambda item: np.max(item.t, initial=0))))


class _DistortedView:
    """Renders the street through a pinhole, large enough to cover the camera's view, and then applies its lens."""

    def __init__(self, camera, camera_matrix):
        points = undistort(pixel_grid(camera.size), camera.lens)
        left, top = np.floor(points.min(axis=(0, 1)))
        self._points = points - (left, top)
        self._canvas_size = tuple(int(side) + 1 for side in np.ceil(self._points.max(axis=(0, 1))))
        self._matrix = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ camera_matrix

    def picture(self, t, sideways):
        undistorted = Street(seed=0).picture(t / SECOND, self._matrix, self._canvas_size, sideways)
        return sample(undistorted, self._points, extend=True)


def alignment_error(found, truth):
    """The worst disagreement of two registrations in frame pixels, over the event camera's view."""
    points = pixel_grid(truth.events.size)[::8, ::8]
    return float(np.linalg.norm(found.to_frames(points) - truth.to_frames(points), axis=-1).max())


def score(items, registration):
    """PSNR on the withheld frames within the shared view: at the frames' size, and at the event camera's."""
    synthesizer = Synthesizer(*registration.events.size, registration=registration)
    synthesizer.add_events(Events.join([item for item in items if isinstance(item, Events)]))
    left, top, width, height = synthesizer.roi
    shared_view = np.s_[top : top + height, left : left + width]
    shrink = registration.events.size[0] / registration.frames.size[0]

    def shrunk(image):
        return cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)

    full_errors = []
    small_errors = []
    for index, frame in enumerate(item for item in items if isinstance(item, Frame)):
        if index % KEYFRAME_EVERY == 0:
            synthesizer.add_keyframe(frame.image, frame.t)
            continue
        shown = synthesizer.render(frame.t - registration.frame_delay)[shared_view]
        true = frame.image[shared_view]
        full_errors.append(squared_error(shown, true))
        small_errors.append(squared_error(shrunk(shown), shrunk(true)))
    return psnr(full_errors), psnr(small_errors)
