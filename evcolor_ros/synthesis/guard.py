"""Keeps the network's picture from being worse than the key-frame where it has nothing to go on."""

import math

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.events.noise_gate import ActivityMask, spread
from evcolor_ros.synthesis.events.representation import RUNNING
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.base import KeyframeContext

_YOUNG_STEPS, _OLD_STEPS = 8, 20
_NOISY = 0.1
_HOPELESS = math.log(0.2)


def needs_sifting(stirring: ActivityMask, age: float, length: float) -> bool:
    """Whether noise outweighs the faint events of blank areas: in a noisy sensor, or once it has long added up."""
    return bool(stirring.now.min() < 1 and (age > _YOUNG_STEPS or stirring.noise > _NOISY * length))


def sift(planes: Floats, stirring: ActivityMask, before: Floats | None, noise: Floats | None) -> Floats:
    """Take the noise out of `planes`, and return its running sums. `before` and `noise` are those of a step ago."""
    kept = spread(stirring.now)
    planes[RUNNING:] *= kept
    nothing = np.zeros((RUNNING, 1, 1), np.float32)
    inputs = planes[:RUNNING], kept[None], nothing if before is None else before, nothing if noise is None else noise
    noise = per_pixel(_noise, *(torch.from_numpy(array[None]) for array in inputs))[0].numpy()
    planes[:RUNNING] -= noise
    return noise


def guarded(
    light: Tensor, log_error: Tensor, flow: Tensor | None, anchor: KeyframeContext, stirring: ActivityMask, steps: int
) -> tuple[Tensor, Tensor | None]:
    """The picture and its full-size flow, `steps` whole steps after the key-frame."""
    if stirring.ever.min() < 1:
        stirred = torch.from_numpy(spread(stirring.ever))[None, None].to(light.device)
        # Where nothing stirs, the network may still average away the key-frame's noise.
        other = anchor.backdrop if steps < _YOUNG_STEPS else anchor.key
        light, flow = per_pixel(_rested, light, anchor.key, other, stirred), None if flow is None else flow * stirred
    if steps >= _OLD_STEPS:
        light = per_pixel(_doubted, light, anchor.key, log_error)
    return light, flow


def _noise(running: Tensor, kept: Tensor, before: Tensor, noise: Tensor) -> list[Tensor]:
    return [noise + (running - before) * (1 - kept)]


def _rested(light: Tensor, key: Tensor, other: Tensor, stirred: Tensor) -> list[Tensor]:
    return [light.clamp(key.minimum(other), key.maximum(other)).lerp(light, stirred)]


def _doubted(light: Tensor, key: Tensor, log_error: Tensor) -> list[Tensor]:
    """Far from anything that training showed, a picture that the network doubts is no better than the old one."""
    return [light.lerp(key, (2 * (log_error - _HOPELESS)).sigmoid())]
