"""Applies the activity mask to the network's input and output, so that noise does not make a still scene drift."""

import math

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.activity import ActivityMask, to_pixels
from evcolor_ros.synthesis.events.representation import CUMULATIVE_BINS

_TRAINED_AGE = 8
"""In steps. Training saw no older key-frame."""
_FADING_AGE = 20
"""In steps. From this age on, pixels with a large expected error fade back to the key-frame."""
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
    intensity: Tensor, log_error: Tensor, flow: Tensor | None, keyframe: Tensor, active: Floats, age: int
) -> tuple[Tensor, Tensor | None]:
    """The image and the flow, `age` whole steps after the key-frame. `active` has one value for each block."""
    if active.min() < 1:
        # The weight falls to zero within the active blocks, so that there is no seam where they end.
        weight = torch.from_numpy(to_pixels(active)).to(intensity.device).mul_(2).sub_(1).clamp_(min=0)
        intensity = keyframe.lerp(intensity, weight)
        flow = None if flow is None else flow * weight[2::4, 2::4]  # The flow has a quarter of the size.
    if age >= _FADING_AGE:
        intensity = _fade_uncertain(intensity, log_error, keyframe)
    return intensity, flow


def _fade_uncertain(intensity: Tensor, log_error: Tensor, keyframe: Tensor) -> Tensor:
    """Far from anything that training showed, a pixel that the network doubts is no better than the old one."""
    return intensity.lerp(keyframe, (_FADE_STEEPNESS * (log_error - _MAX_LOG_ERROR)).sigmoid())
