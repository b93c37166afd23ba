"""The ways in which a frame camera fails while the events carry on: blur, glare, darkness and no frames at all.

They are applied to a stream, recorded or simulated. Its events pass unchanged, and each frame becomes

    clip(gain * mean of the scene over the exposure + read noise),

where the scene between two frames is interpolated along their optical flow.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats, Frame, Item, Reset, as_rgb
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.simulation.footage import Subframe, interpolated
from evcolor_ros.simulation.settings import MAX_EXPOSURE_MS, SimConfig

DARK_GAIN = 1 / 60
"""About six stops too little light."""
READ_NOISE = 2.0
"""In 8-bit levels. The black level is as high, so that the noise is not clipped away."""

_GLARE_UNCLIPPED_PERCENT = 33
_MAX_GLARE_GAIN = 25
_EXPOSURE_SAMPLES = 64


@dataclass(frozen=True)
class Exposure:
    """How one frame is taken. The default leaves it as it is."""

    duration: Nanoseconds = 0
    gain: float = 1.0
    read_noise: float = 0.0
    delivered: bool = True


ExposurePlan = Callable[[Frame, float], Exposure]
"""Chooses the exposure of a frame, given the seconds since the stream's first frame or its last clock jump."""


def failure_plan(settings: SimConfig) -> ExposurePlan:
    def plan(frame: Frame, seconds: float) -> Exposure:
        if not settings.fails_at(seconds):
            return Exposure()
        if settings.failure == "blur":
            return Exposure(duration=round(settings.exposure_ms * MILLISECOND))
        if settings.failure == "glare":
            return Exposure(gain=_glare_gain(frame))
        if settings.failure == "dark":
            return Exposure(gain=DARK_GAIN, read_noise=READ_NOISE)
        return Exposure(delivered=False)

    return plan


def with_failures(items: Iterable[Item], plan: ExposurePlan, seed: int) -> Iterator[Item]:
    """The stream as the failing camera delivers it."""
    for _, delivered in originals_and_failures(items, plan, seed):
        if delivered is not None:
            yield delivered


def originals_and_failures(items: Iterable[Item], plan: ExposurePlan, seed: int) -> Iterator[tuple[Item, Item | None]]:
    """Each item, and what the failing camera delivers in its place. A frame that the plan spares is the same object."""
    random = np.random.default_rng(seed)
    stream, look_ahead = tee(items)
    scene = _Scene(look_ahead)
    first_t = None
    for item in stream:
        if isinstance(item, Reset):
            first_t = None
        if isinstance(item, Frame | Reset):
            scene.advance()
        if not isinstance(item, Frame):
            yield item, item
            continue
        first_t = item.t if first_t is None else first_t
        exposure = plan(item, (item.t - first_t) / SECOND)
        if exposure == Exposure():
            yield item, item
        elif exposure.delivered:
            light = scene.mean_over(exposure.duration) if exposure.duration else item.image.astype(np.float32)
            levels = exposure.gain * light
            if exposure.read_noise:
                levels += random.normal(exposure.read_noise, exposure.read_noise, light.shape)
            yield item, replace(item, image=levels.round().clip(0, 255).astype(np.uint8), exposure=None)
        else:
            yield item, None


def _glare_gain(frame: Frame) -> float:
    """The gain at which two thirds of the frame clip."""
    grey = cv2.cvtColor(as_rgb(frame.image), cv2.COLOR_RGB2GRAY)
    clip_level = float(np.percentile(grey, _GLARE_UNCLIPPED_PERCENT))
    return 255 / max(clip_level, 255 / _MAX_GLARE_GAIN)


class _Scene:
    """The frames around the current one, read ahead as far as an exposure needs."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._unread = (item for item in items if isinstance(item, Frame | Reset))
        self._past: deque[Frame] = deque()
        """Ends with the current frame."""
        self._future: deque[Frame | Reset] = deque()

    def advance(self) -> None:
        """Go on to the next frame or clock jump."""
        current = self._future.popleft() if self._future else next(self._unread)
        if not self._past or not _continues(self._past[-1], current):
            self._past.clear()
        if isinstance(current, Frame):
            self._past.append(current)
            while len(self._past) > 2 and current.t - self._past[1].t > MAX_EXPOSURE_MS * MILLISECOND:
                self._past.popleft()

    def mean_over(self, duration: Nanoseconds) -> Floats:
        """The mean of the scene over an exposure that is centred on the current frame."""
        middle = self._past[-1].t
        frames = self._frames_back_to(middle - duration // 2) + self._frames_on_to(middle + duration // 2)
        views = [view for view in interpolated(frames) if isinstance(view, Frame | Subframe)]
        times = [view.t - middle for view in views]

        # Between two views the scene is taken to fade linearly, so each instant gives weight to both.
        instants = np.linspace(-duration / 2, duration / 2, _EXPOSURE_SAMPLES)
        positions = np.interp(instants, times, np.arange(len(views)))
        mean = np.zeros(views[0].image.shape, np.float32)
        for index, view in enumerate(views):
            weight = np.maximum(1 - np.abs(positions - index), 0).mean()
            if weight > 0:
                mean += np.float32(weight) * view.image
        return mean

    def _frames_back_to(self, t: Nanoseconds) -> list[Frame]:
        already_passed = sum(frame.t <= t for frame in self._past)
        return list(self._past)[max(already_passed - 1, 0) :]

    def _frames_on_to(self, t: Nanoseconds) -> list[Frame]:
        frames = [self._past[-1]]
        while frames[-1].t < t:
            if len(self._future) < len(frames):
                following = next(self._unread, None)
                if following is None:
                    break
                self._future.append(following)
            following = self._future[len(frames) - 1]
            if isinstance(following, Reset) or not _continues(frames[-1], following):
                break
            frames.append(following)
        return frames[1:]


def _continues(frame: Frame, following: Frame | Reset) -> bool:
    return isinstance(following, Frame) and following.t > frame.t and following.image.shape == frame.image.shape
