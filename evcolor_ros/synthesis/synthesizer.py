"""The streaming synthesizer: key-frames and events in, the scene at any time out."""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Image, format_time, require_one_camera, require_size
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.registration.registration import Camera, Registration
from evcolor_ros.registration.reprojection import RegisteredKeyframe, Reprojector
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel, SensorReport
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.representation import LOOK_BACK, STEP
from evcolor_ros.synthesis.models.weights import choose_device, load_method
from evcolor_ros.synthesis.settings import MAX_PIXELS, MethodName
from evcolor_ros.synthesis.state import Keyframe, State
from evcolor_ros.synthesis.step import Stepper

REPLAY = SECOND // 2 + STEP
"""How far behind the newest data a key-frame may arrive, or a frame be asked for."""

_BACKLOG_EVENTS = 16_000_000
_BACKLOG_KEYFRAMES = 256
_STATE_SPACING = SECOND // 4
_TOLERABLE_ERROR = 0.1
_time = operator.attrgetter("t")


class LateKeyframe(InputError):
    """The events that followed the key-frame have been let go."""


@dataclass(frozen=True, eq=False)
class Estimate:
    keyframe_t: Nanoseconds
    _views: Reprojector | None
    image: Image
    _log_error: torch.Tensor

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """For each pixel, exp(-expected error / 0.1), with the error as a share of full scale."""
        confidence = (-self._log_error.exp() / _TOLERABLE_ERROR).exp().cpu().numpy()
        return self._views.to_frames(confidence) if self._views else confidence

    @cached_property
    def expected_error(self) -> float:
        """The root mean square over the picture, as a share of full scale."""
        return float((2 * self._log_error[::2, ::2]).exp().mean().sqrt())


class Synthesizer:
    """Renders the scene at any time from the latest key-frame and the events since.

    A frame depends on its time and on the data stamped up to that time, and on nothing else: not on
    earlier calls, nor on how the stream was cut or in which order its pieces came. Not thread-safe.
    """

    def __init__(
        self,
        width: int,
        height: int,
        *,
        registration: Registration | Path | str | None = None,
        weights: Path | str | None = None,
        device: str = "auto",
        method: MethodName = "network",
        contrast: float = 0.0,
        step_ms: float = 0.0,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        """The size is the event sensor's. With a `registration`, key-frames and output are the other camera's."""
        require_size(width, height)
        self.width, self.height = width, height
        require(max_pixels >= 256, "max_pixels must be at least 256.")
        # Rendering at full size takes its share of the time, so a binned sensor gets half of the pixels.
        self._binning = binning = (
            1 if width * height <= max_pixels else math.ceil(math.sqrt(2 * width * height / max_pixels))
        )
        self._registered = registration is not None
        self._views = _views(registration, (width, height), binning) if registration or binning > 1 else None
        self.frame_delay = self._views.registration.frame_delay if self._views else 0
        """What is taken off each key-frame's stamp to put it on the event clock."""
        self.roi = self._views.roi if self._views and registration else (0, 0, 0, 0)
        """The part of the output that the event camera sees: left, top, width, height. Zeros mean all of it."""
        usable = self._views.shared if self._views else np.ones((height, width), bool)
        engine = load_method(method, weights, round(step_ms * MILLISECOND))
        self._stepper = Stepper(usable, engine, choose_device(device), contrast or TYPICAL_THRESHOLD, binning**2)
        self._knowledge: SensorModel | None = None
        self._keyframes: list[Keyframe] = []
        self._states: list[State] = []  # A cache. Only the first may rest on data that is gone.
        self._horizon: Nanoseconds | None = None  # Nothing before this can be revisited.

    def add_keyframe(self, image: Image, t: Nanoseconds) -> None:
        """Add a uint8 picture, HxW or HxWx3 RGB. It may arrive up to half a second after the events that follow it."""
        image, t = np.array(image, order="C"), _nanoseconds(t) - self.frame_delay
        require(
            image.dtype == np.uint8 and image.ndim >= 2 and image.shape[2:] in ((), (3,)),
            f"A key-frame must be uint8, HxW or HxWx3 RGB, not {image.dtype} of shape {image.shape}.",
        )
        if not self._registered:
            require_one_camera((image.shape[1], image.shape[0]), (self.width, self.height))
        rig = RegisteredKeyframe(self._views, image) if self._views else None
        if self._horizon is not None and t <= self._horizon:
            raise LateKeyframe(f"The key-frame of {format_time(t)} s arrived over half a second late.")
        span = slice(bisect_left(self._keyframes, t, key=_time), bisect_right(self._keyframes, t, key=_time))
        self._keyframes[span] = [Keyframe(t, rig.view if rig else image, rig)]
        self._revise_from(t)

    def add_events(self, events: Events) -> None:
        """Add events in any order. Those off the sensor or over half a second late are ignored."""
        if self._horizon is not None and len(events) and events.t.min() <= self._horizon:
            events = events[events.t > self._horizon]
        if self._binning > 1:
            events = replace(events, x=events.x // self._binning, y=events.y // self._binning)
        if (earliest := self._stepper.events.add(events)) is not None:
            self._revise_from(earliest)

    def render(self, t: Nanoseconds) -> Image:
        """Return the scene at `t` as uint8 HxWx3, using nothing that happened later."""
        return self.estimate(t).image

    def estimate(self, t: Nanoseconds) -> Estimate:
        """Like `render`, with the network's confidence in each pixel and the time of the key-frame it used."""
        return self.prepare(t)()

    @torch.inference_mode()
    def prepare(self, t: Nanoseconds) -> Callable[[], Estimate]:
        """The first part of `estimate`. What it returns does the rest, in any thread, while this one goes on."""
        t = _nanoseconds(t)
        require(self._horizon is None or t >= self._horizon, "That time is over half a second behind the last frame.")
        state = self._state_for(t)
        if state is None:
            raise InputError(f"There is no key-frame at or before {format_time(t)} s.")
        paint = state.keyframe.paint
        if t > state.keyframe.t:
            advance, committed = self._stepper.step(state, t)
            paint = advance.paint
            if committed:
                self._remember(committed)
        self._forget_before(min(t, self._newest) - REPLAY)
        return lambda: Estimate(state.keyframe.t, self._views, *paint())

    @torch.inference_mode()
    def sensor(self) -> SensorReport | None:
        """What the key-frames up to the last frame have shown of the sensor, once there were two."""
        states = self._states[-1:]  # Read once, as another thread may ask while this one renders.
        knowledge = states[0].knowledge if states else self._knowledge
        return knowledge.report() if knowledge and knowledge.pairs else None

    def recent_events(self, t: Nanoseconds) -> NDArray[np.int32]:
        """The ON and OFF counts, HxWx2, of the 40 ms up to `t`. A sensor above `max_pixels` is binned."""
        return self._stepper.events.on_off_counts(t - LOOK_BACK, t)

    def reset(self) -> None:
        """Forget all pictures and events, as after a jump of the clock. What was learned of the sensor stays."""
        if state := self._state_for(self._keyframes[-1].t) if self._keyframes else next(iter(self._states), None):
            self._knowledge = state.knowledge
        self._keyframes, self._states, self._horizon = [], [], None
        self._stepper.events.forget(np.iinfo(np.int64).max)

    @torch.inference_mode()
    def _state_for(self, t: Nanoseconds) -> State | None:
        """The state from which `t` is at most a step away, derived from the latest cached one that leads there."""
        state = next((s for s in reversed(self._states) if s.t < t or s.keyframe.t == t), None)
        passed = bisect_right(self._keyframes, state.t, key=_time) if state else 0
        for keyframe in self._keyframes[passed : bisect_right(self._keyframes, t, key=_time)]:
            state = self._remember(self._stepper.at_keyframe(state, keyframe, self._knowledge))
        while state and t - (state := self._stepper.skip_stillness(state, t)).t > self._stepper.step_length:
            _, committed = self._stepper.step(state, state.t + self._stepper.step_length)
            assert committed
            state = self._remember(committed)
        return state

    def _remember(self, state: State) -> State:
        """Cache the two newest states and a few older ones."""
        states = self._states
        states[bisect_left(states, state.t, key=_time) :] = [state]
        if len(states) > 3 and states[-3].t - states[-4].t < _STATE_SPACING:
            del states[-3]
        return state

    def _revise_from(self, t: Nanoseconds) -> None:
        """Drop the states that data stamped `t` outdates. Bound memory even if no one is rendering."""
        del self._states[bisect_left(self._states, t, key=_time) :]
        if len(self._stepper.events) > _BACKLOG_EVENTS or len(self._keyframes) > _BACKLOG_KEYFRAMES:
            if state := self._state_for(t - REPLAY):
                self._remember(state)
            self._forget_before(t - REPLAY)

    def _forget_before(self, t: Nanoseconds) -> None:
        """Let go of the data behind the last state before `t`."""
        del self._states[: max(bisect_left(self._states, t, key=_time) - 1, 0)]
        if self._states and self._states[0].t < t:
            settled = self._states[0].t
        elif self._keyframes and self._keyframes[0].t < t:
            return
        else:
            settled = t - 1
        self._horizon = t - 1 if self._horizon is None else max(self._horizon, t - 1)
        del self._keyframes[: bisect_right(self._keyframes, settled, key=_time)]
        self._stepper.events.forget(settled - LOOK_BACK)

    @property
    def _newest(self) -> Nanoseconds:
        latest = [t for t in (self._stepper.events.newest, *map(_time, self._keyframes[-1:])) if t is not None]
        return int(max(latest, default=self._states[0].t if self._states else 0))


def _views(registration: Registration | Path | str | None, size: tuple[int, int], binning: int) -> Reprojector:
    if registration is None:
        registration = Registration(Camera(size), Camera(size), np.eye(3), frame_delay=0)
    elif not isinstance(registration, Registration):
        registration = Registration.load(Path(registration))
    made_for = "x".join(map(str, registration.events.size))
    require(
        registration.events.size == size, f"The events are {size[0]}x{size[1]}, but the registration is for {made_for}."
    )
    return Reprojector(registration, binning)


def _nanoseconds(t: Nanoseconds) -> Nanoseconds:
    require(isinstance(t, int | np.integer), f"Times must be integer nanoseconds, not {t!r}.")
    return int(t)
