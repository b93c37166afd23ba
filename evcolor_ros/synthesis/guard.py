"""Keeps the network's picture from being worse than the key-frame where it has nothing to go on."""

import math

import torch
from torch import Tensor

from evcolor_ros.synthesis.method import Anchor
from evcolor_ros.synthesis.stillness import Stirring, spread

_YOUNG_STEPS, _OLD_STEPS = 8, 20
_NOISY = 0.1
_HOPELESS = math.log(0.2)


def needs_sifting(stirring: Stirring, age: float, length: float) -> bool:
    """Whether noise outweighs the faint events of blank areas: in a noisy sensor, or once it has long added up."""
    return bool(stirring.now.min() < 1 and (age > _YOUNG_STEPS or stirring.noise > _NOISY * length))


def guarded(
    light: Tensor, log_error: Tensor, flow: Tensor | None, anchor: Anchor, stirring: Stirring, steps: int
) -> tuple[Tensor, Tensor | None]:
    """The picture and its full-size flow, `steps` whole steps after the key-frame."""
    if stirring.ever.min() < 1:
        stirred = torch.from_numpy(spread(stirring.ever)).to(light.device)
        # Where nothing stirs, the network may still average away the key-frame's noise.
        other = anchor.backdrop if steps < _YOUNG_STEPS else anchor.key
        resting = light.clamp(torch.minimum(anchor.key, other), torch.maximum(anchor.key, other))
        light, flow = resting.lerp_(light, stirred), None if flow is None else flow * stirred
    if steps >= _OLD_STEPS:
        # Far from anything that training showed, a picture that the network doubts is no better than the old one.
        light = light.lerp(anchor.key, (2 * (log_error - _HOPELESS)).sigmoid())
    return light, flow
