"""Leads from one state of the stream to the next, and decides whether synthesis or the reconstruction makes the frames.

Synthesis (`step`) brings a key-frame up to date. The reconstruction (`restoration`) keeps up a picture from events.

| The key-frame is        | What is done                                                          |
|-------------------------|-----------------------------------------------------------------------|
| good                    | Synthesis starts from it                                              |
| blurred                 | It is sharpened, and synthesis starts from the end of its exposure    |
| partly clipped, or dim  | The reconstruction fills it in, and synthesis starts from that        |
| mostly clipped, or dark | The reconstruction takes what it can from it, and makes every frame   |
| overdue, or never came  | The reconstruction makes every frame                                  |

Without restoration, every key-frame counts as good and none is ever overdue.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis import step as synthesis_step
from evcolor_ros.synthesis.calibration.agreement import Verdict
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck, KeyframeFault
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.estimate import Estimate, decode
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import LOOK_BACK, STEP
from evcolor_ros.synthesis.keyframe_update import start_at_keyframe
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.restoration.camera_history import EVENT_HISTORY, CameraHistory
from evcolor_ros.synthesis.restoration.exposure import MAX_EXPOSURE
from evcolor_ros.synthesis.restoration.frame_quality import BLANK, FrameQuality
from evcolor_ros.synthesis.restoration.reconstruction import Reconstruction
from evcolor_ros.synthesis.restoration.restorer import Restorer
from evcolor_ros.synthesis.state import Keyframe, SynthesisState
from evcolor_ros.synthesis.step import SynthesisStep

_START_OF_TIME = -(2**63)


@dataclass(frozen=True, eq=False)
class StreamState:
    """At a key-frame or at a commit. It is a function of the data stamped up to `settled_t`, and never changes."""

    t: Nanoseconds
    settled_t: Nanoseconds
    """After `t` only while a key-frame's exposure lasts, or is being estimated."""
    sensor: SensorModel
    camera: CameraHistory
    synthesis: SynthesisState | None
    """None while the reconstruction makes the frames."""
    reconstruction: Reconstruction | None = None
    """Beside `synthesis`, it is the one that filled in the key-frame."""
    keyframe_log_error: Tensor | None = None
    """What restoring the key-frame has left uncertain, (H, W)."""

    @property
    def can_show_own_time(self) -> bool:
        """Whether the frame at `t` can be made from this state. True at a key-frame, but a commit keeps no image."""
        return self.synthesis.keyframe.t == self.t if self.synthesis else self.camera.keyframe_t == self.t

    def at(self, t: Nanoseconds) -> "StreamState":
        return replace(self, t=t, settled_t=max(t, self.settled_t))


@dataclass(frozen=True, eq=False)
class StreamStep:
    """The result of advancing from `start` to a frame's time. `Stepper.decode` makes the image from this alone."""

    start: StreamState
    result: SynthesisStep | Reconstruction
    committed: StreamState | None
    """The next state, if the frame's time is that of a commit."""


class Stepper:
    """Makes new states from old ones and the events. It keeps none itself: `StateCache` does."""

    def __init__(self, method: Method, events: EventBuffer, restorer: Restorer | None) -> None:
        self._method = method
        self._events = events
        self._restorer = restorer
        self.look_back = EVENT_HISTORY + MAX_EXPOSURE if restorer else LOOK_BACK
        """How far before a state the events may still be needed."""
        self.settling_time = EVENT_HISTORY // 2 if restorer else 0
        """How far after a key-frame's stamp the events may still change its state: half the longest exposure."""
        self.restores = restorer is not None

    def before_keyframes(self, sensor: SensorModel, t: Nanoseconds) -> StreamState | None:
        """The state before the first event, if that is no later than `t` and events alone can make a picture."""
        first_event = self._events.first_after(_START_OF_TIME)
        if self._restorer is None or first_event is None or first_event > t:
            return None
        start = (first_event - 1) // STEP * STEP
        return StreamState(start, first_event - 1, sensor, CameraHistory(), None, self._restorer.blank(start))

    def at_keyframe(self, previous: StreamState | SensorModel, keyframe: Keyframe, until: Nanoseconds) -> StreamState:
        """`previous` is any state since the last key-frame or, if there is none, what is known of the sensor.

        No event after `until` is used.
        """
        sensor = previous.sensor if isinstance(previous, StreamState) else previous
        state = previous if isinstance(previous, StreamState) else self.before_keyframes(sensor, keyframe.t)
        # Synthesis ends when a key-frame is overdue, whether or not the commits up to then have been made yet.
        last_synthesis = state.synthesis if state and not self._is_overdue(state, keyframe.t - 1) else None
        check = KeyframeCheck.of(keyframe.image)
        if self._restorer is None:
            return _stream_state_of(self._start(last_synthesis or sensor, keyframe, check), CameraHistory(keyframe))

        camera = (state.camera if state else CameraHistory()).updated(keyframe, check, self._events)
        if sensor.agreement.verdict is Verdict.UNRELATED:
            return _stream_state_of(self._start(last_synthesis or sensor, keyframe, check), camera)

        quality = self._restorer.assess(camera)
        if quality.is_good:
            started = self._from_good_keyframe(self._restorer, last_synthesis or sensor, camera, until)
            assert started.synthesis
            if started.synthesis.check.fault is not KeyframeFault.FROZEN:
                return started
            camera = replace(camera, check=started.synthesis.check)
            quality = BLANK
        before = self._reconstruction_before(self._restorer, state, keyframe.t)
        return self._from_spoiled_keyframe(self._restorer, last_synthesis or sensor, camera, quality, before)

    def next_commit(self, state: StreamState) -> Nanoseconds:
        if state.synthesis:
            return synthesis_step.next_commit(self._method, state.synthesis)
        return (state.t // STEP + 1) * STEP

    def commit_towards(self, state: StreamState, t: Nanoseconds) -> tuple[StreamState, bool]:
        """Go on by at most one commit with events. Also tells whether `t` is then at most one step away."""
        state = self._skip_empty_steps(state, t)
        commit_t = self.next_commit(state)
        if t <= commit_t:
            return state, True
        committed = self.advance(state, commit_t).committed
        assert committed
        return committed, False

    def advance(self, state: StreamState, t: Nanoseconds) -> StreamStep:
        """Go through the events from `state` to `t`, which lies no later than the next commit."""
        is_commit = t == self.next_commit(state)
        if state.synthesis is None:
            assert self._restorer and state.reconstruction
            reconstruction = self._restorer.advanced(state.reconstruction, t, state.sensor)
            committed = replace(state.at(t), reconstruction=reconstruction) if is_commit else None
            return StreamStep(state, reconstruction, committed)

        step = synthesis_step.advance(self._method, self._events, state.synthesis, t)
        if not is_commit:
            return StreamStep(state, step, None)
        if self._restorer and self._is_overdue(state, t):
            reconstruction = self._reconstruction_from_step(self._restorer, state, step)
            return StreamStep(state, step, StreamState(t, t, state.sensor, state.camera, None, reconstruction))
        return StreamStep(state, step, replace(state.at(t), synthesis=step.committed))

    @torch.inference_mode()
    def decode(self, step: StreamStep) -> Estimate:
        if isinstance(step.result, SynthesisStep):
            estimate = decode(self._method, step.result)
            return estimate.with_keyframe(step.start.camera.keyframe_t, step.start.keyframe_log_error)
        assert self._restorer
        return self._restorer.estimate(step.result, step.start.camera.keyframe)

    def _start(
        self, previous: SynthesisState | SensorModel, keyframe: Keyframe, check: KeyframeCheck | None = None
    ) -> SynthesisState:
        return start_at_keyframe(self._method, self._events, previous, keyframe, check)

    def _from_good_keyframe(
        self, restorer: Restorer, previous: SynthesisState | SensorModel, camera: CameraHistory, until: Nanoseconds
    ) -> StreamState:
        assert camera.keyframe
        keyframe = camera.keyframe
        sensor = previous.sensor if isinstance(previous, SynthesisState) else previous
        exposure, settled_t = camera.blurring_exposure(self._events, float(sensor.fit.threshold), until)
        if not exposure or camera.is_repeated:
            return replace(_stream_state_of(self._start(previous, keyframe, camera.check), camera), settled_t=settled_t)

        end = keyframe.t + exposure // 2
        earlier = previous.recent_keyframes if isinstance(previous, SynthesisState) else ()
        sharp, log_error = restorer.sharpened(keyframe, exposure, min(end, until), sensor, earlier)
        state = _stream_state_of(self._start(previous, sharp), camera)
        return replace(state, settled_t=max(settled_t, end), keyframe_log_error=log_error)

    def _from_spoiled_keyframe(
        self,
        restorer: Restorer,
        previous: SynthesisState | SensorModel,
        camera: CameraHistory,
        quality: FrameQuality,
        before: Reconstruction,
    ) -> StreamState:
        assert camera.keyframe
        keyframe = camera.keyframe
        sensor = previous.sensor if isinstance(previous, SynthesisState) else previous
        camera = replace(camera, quality=quality)
        reconstruction = restorer.observed(before, keyframe, quality, sensor)
        if quality.is_lost:
            return StreamState(keyframe.t, keyframe.t, sensor, camera, None, reconstruction)
        filled, log_error = restorer.filled_in(keyframe, quality, reconstruction)
        state = _stream_state_of(self._start(previous, filled), camera)
        return replace(state, reconstruction=reconstruction, keyframe_log_error=log_error)

    def _reconstruction_before(self, restorer: Restorer, state: StreamState | None, t: Nanoseconds) -> Reconstruction:
        """The best picture there is from before a spoiled key-frame of time `t`."""
        if state is None:
            return restorer.blank(t)
        if state.synthesis and state.reconstruction and t - state.reconstruction.t <= EVENT_HISTORY:
            return state.reconstruction
        has_arrived = False
        while not has_arrived:
            state, has_arrived = self.commit_towards(state, t)
        if state.synthesis:
            return self._reconstruction_from_step(
                restorer, state, synthesis_step.advance(self._method, self._events, state.synthesis, t)
            )
        assert state.reconstruction
        return state.reconstruction

    def _reconstruction_from_step(self, restorer: Restorer, state: StreamState, step: SynthesisStep) -> Reconstruction:
        """A reconstruction that starts from the picture of synthesis, as the event camera sees it."""
        unregistered = replace(step.start, keyframe=replace(step.start.keyframe, registered=None))
        estimate = decode(self._method, replace(step, start=unregistered))
        return restorer.continuing(step.t, estimate.with_keyframe(None, state.keyframe_log_error))

    def _skip_empty_steps(self, state: StreamState, t: Nanoseconds) -> StreamState:
        """Pass over the whole steps before `t` that hold no events."""
        if state.synthesis:
            until = min(t, state.camera.overdue_t) if self._restorer else t
            synthesis = synthesis_step.skip_empty_steps(self._method, self._events, state.synthesis, until)
            return replace(state.at(synthesis.t), synthesis=synthesis)
        assert state.reconstruction
        next_event = self._events.first_after(state.t)
        empty_until = t if next_event is None else min(t, next_event)
        last_commit = max((empty_until - 1) // STEP * STEP, state.t)
        return replace(state.at(last_commit), reconstruction=replace(state.reconstruction, t=last_commit))

    def _is_overdue(self, state: StreamState, t: Nanoseconds) -> bool:
        return self._restorer is not None and state.synthesis is not None and t >= state.camera.overdue_t


def _stream_state_of(synthesis: SynthesisState, camera: CameraHistory) -> StreamState:
    return StreamState(synthesis.t, synthesis.t, synthesis.sensor, camera, synthesis)
