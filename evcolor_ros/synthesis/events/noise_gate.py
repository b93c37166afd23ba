"""Applies the activity mask to the network's input and output, so that noise does not make a still scene drift."""

import math

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.activity import ActivityMask, to_pixels
from evcolor_ros.synthesis.events.representation import CUMULATIVE_BINS
from evcolor_ros.synthesis.models.context import KeyframeContext

_TRAINED_AGE = 8
"""In steps. Training saw no older key-frame."""
_FADING_AGE = 20
_MAX_NOISE_DENSITY = 0.1
"""The share of the pixels that may fire in a step before noise outweighs the faint events of plain areas."""
_MAX_LOG_ERROR = math.log(0.2)
_FADE_STEEPNESS = 2


def needs_suppression(activity: ActivityMask, age: float, length: float) -> bool:
    """True for a noisy sensor, or once noise has added up for long. `age` and `length` are in steps."""
    is_noisy = activity.noise_density > _MAX_NOISE_DENSITY * length
    return bool(activity.in_step.min() < 1 and (is_noisy or age > _TRAINED_AGE))


def suppress_noise(event_bins: Floats, activity: ActivityMask, earlier: Floats | None, noise: Floats | None) -> Floats:
    """Remove this step's events from the inactive blocks of `event_bins`, in place.

    `earlier` holds the cumulative bins of a step ago, and `noise` what has been removed from those so far. Returns
    what has been removed now. All three are (CUMULATIVE_BINS, H, W).
    """
    kept = to_pixels(activity.in_step)
    event_bins[CUMULATIVE_BINS:] *= kept
    cumulative = event_bins[:CUMULATIVE_BINS]
    in_step = cumulative if earlier is None else cumulative - earlier
    removed = in_step * (1 - kept)
    if noise is not None:
        removed += noise
    cumulative -= removed
    return np.asarray(removed, np.float32)


def gate_output(
    intensity: Tensor,
    log_error: Tensor,
    flow: Tensor | None,
    context: KeyframeContext,
    activity: ActivityMask,
    age: int,
) -> tuple[Tensor, Tensor | None]:
    """The image and its full-size flow, `age` whole steps after the key-frame."""
    if activity.since_keyframe.min() < 1:
        active = torch.from_numpy(to_pixels(activity.since_keyframe)).to(intensity.device)
        intensity = _hold_inactive(intensity, active, context, age)
        flow = None if flow is None else flow * active
    if age >= _FADING_AGE:
        intensity = _fade_uncertain(intensity, log_error, context.keyframe)
    return intensity, flow


def _hold_inactive(intensity: Tensor, active: Tensor, context: KeyframeContext, age: int) -> Tensor:
    """Where nothing changes, the network may only move towards the background, which averages noise away."""
    keyframe = context.keyframe
    limit = context.background if age < _TRAINED_AGE else keyframe
    held = intensity.clamp(keyframe.minimum(limit), keyframe.maximum(limit))
    return held.lerp(intensity, active)


def _fade_uncertain(intensity: Tensor, log_error: Tensor, keyframe: Tensor) -> Tensor:
    """Far from anything that training showed, a pixel that the network doubts is no better than the old one."""
    return intensity.lerp(keyframe, (_FADE_STEEPNESS * (log_error - _MAX_LOG_ERROR)).sigmoid())
