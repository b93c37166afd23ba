"""What a second camera costs: register simulated rigs, and score synthesis beside that of a single camera."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from evcolor_ros.core.image.lens import undistort, unrectified
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.image.resample import pixel_grid, sample, scaling
from evcolor_ros.core.stream import Events, Frame, Image, Item
from evcolor_ros.core.time.reorder import in_stamp_order
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.registration.refine import register
from evcolor_ros.registration.registration import Camera, Registration
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import cached_street, pinhole
from evcolor_ros.simulation.video_to_events import Subframe, simulate_events
from evcolor_ros.synthesis.synthesizer import Synthesizer

TILT = np.array([[1.02, 0.03, -9], [-0.025, 0.99, 7], [5e-5, -4e-5, 1]])


@dataclass(frozen=True)
class Rig:
    """An event camera on the built-in drive, and a frame camera beside it."""

    size: tuple[int, int] = (346, 260)
    scale: int = 1
    warp: np.ndarray = field(default_factory=lambda: np.eye(3))
    delay_ms: int = 0
    baseline_m: float = 0.0
    barrel: tuple[float, float] = (0.0, 0.0)
    """k1 of the event camera and of the frame camera."""

    @property
    def truth(self) -> Registration:
        """Exact but for parallax."""
        homography, matrix = scaling(self.scale) @ self.warp, pinhole(*self.size)
        events = Camera(self.size, unrectified(matrix, (self.barrel[0], 0, 0, 0, 0)))
        frame_size = self.size[0] * self.scale, self.size[1] * self.scale
        frames = Camera(frame_size, unrectified(scaling(self.scale) @ matrix, (self.barrel[1], 0, 0, 0, 0)))
        return Registration(events, frames, homography, self.delay_ms * MILLISECOND)

    def record(self, seconds: float) -> list[Item]:
        truth = self.truth
        events, frames = _View(truth.events, np.eye(3), self), _View(truth.frames, truth.homography, self)
        times = range(SECOND, round((1 + seconds) * SECOND), 5 * MILLISECOND)
        items = list(simulate_events((Subframe(t, events.picture(t, 0)) for t in times), SimConfig()))
        pictures = [Frame(t + truth.frame_delay, frames.picture(t, self.baseline_m)) for t in times[10:-10:10]]
        pictures = [replace(picture, intrinsics=truth.frames.lens) for picture in pictures]
        return list(in_stamp_order(sorted([*items, *pictures], key=lambda item: np.max(item.t, initial=0))))


class _View:
    def __init__(self, camera: Camera, homography: np.ndarray, rig: Rig) -> None:
        self._points = undistort(pixel_grid(camera.size), camera.lens)
        corner = np.floor(self._points.min(axis=(0, 1)))
        self._points = self._points - corner
        self._canvas = tuple(int(side) for side in np.ceil(self._points.max(axis=(0, 1))) + 1)
        self._matrix = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, 1]]) @ homography @ pinhole(*rig.size)

    def picture(self, t: int, sideways: float) -> Image:
        ideal = cached_street(0).picture(t / SECOND, self._matrix, self._canvas, sideways)
        return sample(ideal, self._points, extend=True)


def alignment_error(found: Registration, truth: Registration) -> float:
    """The worst disagreement in frame pixels, over the event camera's view."""
    points = pixel_grid(truth.events.size)[::8, ::8]
    return float(np.linalg.norm(found.to_frames(points) - truth.to_frames(points), axis=-1).max())


def score(items: list[Item], registration: Registration) -> tuple[float, float]:
    """PSNR within the shared view, with five frames in six withheld: at full size, and at the event camera's."""
    synthesizer = Synthesizer(*registration.events.size, registration=registration)
    left, top, width, height = synthesizer.roi
    inside = np.s_[top : top + height, left : left + width]
    shrink = registration.events.size[0] / registration.frames.size[0]
    frames = [item for item in items if isinstance(item, Frame)]
    for item in items:
        if isinstance(item, Events):
            synthesizer.add_events(item)
    full, small = [], []
    for index, frame in enumerate(frames):
        if index % 6 == 0:
            synthesizer.add_keyframe(frame.image, frame.t)
            continue
        pair = synthesizer.render(frame.t - registration.frame_delay)[inside], frame.image[inside]
        full.append(squared_error(*pair))
        small.append(squared_error(*(cv2.resize(p, None, None, shrink, shrink, cv2.INTER_AREA) for p in pair)))
    return psnr(full), psnr(small)


def main() -> None:
    warped = Rig(scale=2, warp=TILT, delay_ms=10)
    rigs = {
        "homography, 2x, 10 ms": warped,
        "the same, 10 cm apart": replace(warped, baseline_m=0.1),
        "the same, with barrel distortion": replace(warped, baseline_m=0.1, barrel=(-0.15, -0.08)),
    }
    layout = "{:34}{:>10}{:>10}{:>13}{:>14}{:>15}".format
    print(layout("", "error px", "delay ms", "residual px", "dB full size", "dB event size"))
    for name, rig in {"one camera": Rig(), "2x, perfectly aligned": Rig(scale=2)}.items():
        print(layout(name, "", "", "", *np.round(score(rig.record(4), rig.truth), 2)))
    for name, rig in rigs.items():
        items = rig.record(4)
        found = register(items, rig.truth.events)
        fit = alignment_error(found, rig.truth), found.frame_delay / MILLISECOND, found.residual_px
        print(layout(name, *np.round([*fit, *score(items, found)], 2)))


if __name__ == "__main__":
    main()
