"""The two ways on from a state: to a new key-frame, or by a step through the events."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.events.activity import ActivityMask
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.noise_gate import needs_suppression, suppress_noise
from evcolor_ros.synthesis.events.representation import CUMULATIVE_BINS, NET_BIN, STEP_BINS, bin_edges
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, KeyframeContext, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.state import Keyframe, State


@dataclass(frozen=True, eq=False)
class StepResult:
    """The way from `start` to a frame's time. Making the image from it needs nothing that can still change."""

    start: State
    t: Nanoseconds
    activity: ActivityMask
    output: Any = None
    """The method's. None if nothing has changed since the key-frame."""
    committed: State | None = None
    """The next state, if `t` is the time of a commit."""


def to_tensor(image: Image, device: torch.device) -> Tensor:
    """uint8 (1, C, H, W), padded to what the network takes."""
    height, width = image.shape[:2]
    rows, columns = padded_shape(height, width)
    padded = cv2.copyMakeBorder(image, 0, rows - height, 0, columns - width, cv2.BORDER_REPLICATE)
    return _batch_of_one(np.stack(cv2.split(padded)), device)


def start_at_keyframe(method: Method, events: EventBuffer, previous: State | SensorModel, keyframe: Keyframe) -> State:
    """`previous` is the last state before `keyframe` or, if there is none, what is known of the sensor."""
    sensor = previous.sensor if isinstance(previous, State) else previous
    levels = to_tensor(keyframe.image, sensor.fit.threshold.device)
    intensity = to_intensity(levels)
    recent_keyframes: tuple[Tensor, ...] = (levels,)
    if isinstance(previous, State):
        sensor = _calibrate(events, previous, keyframe.t, intensity)
        if previous.recent_keyframes[-1].shape == levels.shape:
            recent_keyframes = (*previous.recent_keyframes, levels)[-BACKGROUND_KEYFRAMES:]

    background = to_intensity(median_background(recent_keyframes))
    return State(
        t=keyframe.t,
        keyframe=keyframe,
        recent_keyframes=recent_keyframes,
        sensor=sensor,
        context=KeyframeContext.of(intensity, background, sensor.contrast_threshold, sensor.fit.sensor_features),
        recurrent=method.initial_state(intensity),
        activity=ActivityMask.constant(events.padded_shape, 0 if method.gated else 1),
    )


def next_commit(method: Method, state: State) -> Nanoseconds:
    return state.t + method.step_length


def advance(method: Method, events: EventBuffer, state: State, t: Nanoseconds) -> StepResult:
    """Run the method from `state` to `t`, which lies no later than the next commit."""
    if t == state.keyframe.t:
        return StepResult(state, t, state.activity)
    age = (t - state.keyframe.t) / method.step_length
    length = (t - state.t) / method.step_length
    is_commit = t == next_commit(method, state)

    event_bins = count_bins(events, state, t)
    cumulative_bins = event_bins[:CUMULATIVE_BINS].copy() if is_commit else None

    # Find where the scene has changed, and keep the noise elsewhere from the method.
    activity = state.activity.updated(event_bins) if method.gated else state.activity
    is_suppressed = needs_suppression(activity, age, length)
    noise = state.noise
    if is_suppressed:
        noise = suppress_noise(event_bins, activity, state.cumulative_bins, noise)
    elif noise is not None:
        event_bins[:CUMULATIVE_BINS] -= noise

    output = None
    if activity.since_keyframe.any():
        device = state.context.keyframe.device
        ages = torch.tensor([[age, length]], device=device)
        output = method(state.context, _batch_of_one(event_bins, device), ages, state.recurrent)
    if not is_commit:
        return StepResult(state, t, activity, output)

    committed = replace(state, t=t, cumulative_bins=cumulative_bins)
    next_event = events.first_after(state.t)
    if next_event is not None and next_event <= t:  # Otherwise it is as `skip_empty_steps` leaves it.
        committed = replace(committed, activity=activity, noise=noise)
        saw_only_noise = is_suppressed and not activity.in_step.any()
        if output is not None and not saw_only_noise:
            committed = replace(committed, recurrent=output.state)
    return StepResult(state, t, activity, output, committed)


def skip_empty_steps(method: Method, events: EventBuffer, state: State, t: Nanoseconds) -> State:
    """Pass over the whole steps before `t` that hold no events. They leave the recurrent state as it is."""
    next_event = events.first_after(state.t)
    empty_until = t if next_event is None else min(t, next_event)
    first_commit = next_commit(method, state)
    if first_commit >= empty_until:
        return state
    last_commit = first_commit + (empty_until - 1 - first_commit) // method.step_length * method.step_length
    cumulative_bins = count_bins(events, state, state.t)[:CUMULATIVE_BINS].copy()
    return replace(state, t=last_commit, cumulative_bins=cumulative_bins)


def count_bins(events: EventBuffer, state: State, t: Nanoseconds) -> Floats:
    """The event bins of the frame at `t`, (EVENT_BINS, H, W)."""
    edges = bin_edges(state.keyframe.t, state.t, t)
    if state.cumulative_bins is not None:
        edges[:CUMULATIVE_BINS] = np.maximum(edges[:CUMULATIVE_BINS], state.t)
    return events.count(edges, initial=state.cumulative_bins)


def _calibrate(events: EventBuffer, previous: State, t: Nanoseconds, intensity: Tensor) -> SensorModel:
    """Learn from the way between the previous key-frame and the new one, of time `t`."""
    event_bins = count_bins(events, previous, t)
    # Judged as one long step, so that it does not matter where the commits fell.
    event_bins[STEP_BINS] = event_bins[NET_BIN] / 3
    scene_changed = ActivityMask.constant(events.padded_shape, 0).updated(event_bins).in_step.any()
    before = luma(previous.context.keyframe)
    event_tensor = _batch_of_one(event_bins, intensity.device)
    return previous.sensor.updated(before, luma(intensity), event_tensor, bool(scene_changed))


def _batch_of_one(planes: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(planes[None]).to(device)
