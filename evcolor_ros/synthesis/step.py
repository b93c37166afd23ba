"""One step of synthesis, from a state to a frame's time or to the next commit.

A commit is where the method's recurrent state is stored, every 50 ms. A step that ends between two stores nothing.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.agreement import Verdict, judge_by_one_keyframe
from evcolor_ros.synthesis.events.activity import ActivityMask
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.noise_gate import needs_suppression, suppress_noise
from evcolor_ros.synthesis.events.representation import (
    CUMULATIVE_BINS,
    EVENT_BINS,
    NET_BIN,
    STEP_BINS,
    bin_edges,
    invert_polarity,
)
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.region import Region
from evcolor_ros.synthesis.state import SynthesisState


class Prediction(NamedTuple):
    region: Region
    context: KeyframeContext
    """Cropped to the region, as is the method's `output`."""
    output: Any


@dataclass(frozen=True, eq=False)
class SynthesisStep:
    """The result of advancing from `start` to a frame's time. `estimate.decode` makes the image from this alone."""

    start: SynthesisState
    t: Nanoseconds
    activity: ActivityMask
    verdict: Verdict = Verdict.AGREES
    prediction: Prediction | None = None
    """None if the key-frame is shown unchanged."""
    committed: SynthesisState | None = None
    """The next state, if `t` is the time of a commit."""


def next_commit(method: Method, state: SynthesisState) -> Nanoseconds:
    if method.commits_on_grid:
        return (state.t // method.step_length + 1) * method.step_length
    return state.t + method.step_length


def advance(method: Method, events: EventBuffer, state: SynthesisState, t: Nanoseconds) -> SynthesisStep:
    """Run the method from `state` to `t`, which lies no later than the next commit."""
    if t == state.keyframe.t:
        return SynthesisStep(state, t, state.activity)
    age = (t - state.keyframe.t) / method.step_length  # In steps, as is `length`.
    length = (t - state.t) / method.step_length
    is_commit = t == next_commit(method, state)

    event_bins = count_bins(events, state, t)
    cumulative_bins = event_bins[:CUMULATIVE_BINS].copy() if is_commit else None

    # Find where the scene has changed, and keep the noise elsewhere from the method.
    activity = state.activity
    if method.has_noise_gate:
        activity = activity.updated(event_bins[STEP_BINS].sum(axis=0), event_bins[NET_BIN])
    is_suppressed = needs_suppression(activity, age, length)
    noise = state.noise
    if is_suppressed:
        noise = suppress_noise(event_bins, activity, state.cumulative_bins, noise)
    elif noise is not None:
        event_bins[:CUMULATIVE_BINS] -= noise

    # Run the method, unless nothing has changed or the events are not of this scene.
    verdict = _judge_events(method, state, event_bins, activity)
    if verdict is Verdict.INVERTED:
        invert_polarity(event_bins)
    prediction = None
    if activity.since_keyframe.any() and verdict is not Verdict.UNRELATED:
        prediction = _predict(method, state, event_bins, (age, length), Region.around(activity.since_keyframe))
    if not is_commit:
        return SynthesisStep(state, t, activity, verdict, prediction)

    committed = replace(state, t=t, cumulative_bins=cumulative_bins)
    next_event = events.first_after(state.t)
    if next_event is not None and next_event <= t:  # Otherwise it is as `skip_empty_steps` leaves it.
        committed = replace(committed, activity=activity, noise=noise)
        saw_only_noise = is_suppressed and not activity.in_step.any()
        if prediction and not saw_only_noise:
            recurrent = prediction.region.paste_each(prediction.output.state, state.recurrent)
            committed = replace(committed, recurrent=recurrent)
    return SynthesisStep(state, t, activity, verdict, prediction, committed)


def skip_empty_steps(method: Method, events: EventBuffer, state: SynthesisState, t: Nanoseconds) -> SynthesisState:
    """Pass over the whole steps before `t` that hold no events. They leave the recurrent state as it is."""
    next_event = events.first_after(state.t)
    empty_until = t if next_event is None else min(t, next_event)
    first_commit = next_commit(method, state)
    if first_commit >= empty_until:
        return state
    last_commit = first_commit + (empty_until - 1 - first_commit) // method.step_length * method.step_length
    cumulative_bins = count_bins(events, state, state.t, CUMULATIVE_BINS)
    return replace(state, t=last_commit, cumulative_bins=cumulative_bins)


def count_bins(events: EventBuffer, state: SynthesisState, t: Nanoseconds, bins: int = EVENT_BINS) -> Floats:
    """The first `bins` event bins of the frame at `t`, (bins, H, W)."""
    edges = bin_edges(state.keyframe.t, state.t, t)[:bins]
    if state.cumulative_bins is None:
        return events.count(edges)
    edges[:CUMULATIVE_BINS] = np.maximum(edges[:CUMULATIVE_BINS], state.t)
    return events.count(edges, initial=state.cumulative_bins[:bins])


def _predict(
    method: Method, state: SynthesisState, event_bins: Floats, ages: tuple[float, float], region: Region
) -> Prediction:
    device = state.context.keyframe.device
    context = region.crop_each(state.context)
    bins = region.crop(batch_of_one(event_bins, device))
    output = method(context, bins, torch.tensor([ages], device=device), region.crop_each(state.recurrent))
    return Prediction(region, context, output)


def _judge_events(method: Method, state: SynthesisState, event_bins: Floats, activity: ActivityMask) -> Verdict:
    by_pairs = state.sensor.agreement.verdict
    if by_pairs or not activity.since_keyframe.any():
        return by_pairs or Verdict.AGREES
    height, width = state.keyframe.image.shape[:2]
    camera_moves = method.has_noise_gate and bool(activity.since_keyframe.all())
    threshold = float(state.sensor.fit.threshold)
    return judge_by_one_keyframe(state.check, event_bins[:, :height, :width], threshold, camera_moves)


def batch_of_one(planes: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(planes[None]).to(device)
