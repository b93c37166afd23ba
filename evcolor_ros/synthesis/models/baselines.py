"""The classical methods that any score should stand beside."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.core.units import SECOND
from evcolor_ros.synthesis.events.representation import THIRDS
from evcolor_ros.synthesis.models.base import KeyframeContext, Method, rough_log_error

_THIRDS_AGO = torch.tensor([5, 3, 1]).view(3, 1, 1) / 6


class Change(NamedTuple):
    memory: Tensor
    """In log brightness, since the key-frame."""


class Integration(Method):
    """Each event multiplies its pixel by the threshold.

    With a cut-off, this is the complementary filter of Scheerlinck et al.: events fade back to the key-frame.
    """

    def __init__(self, cutoff_hz: float = 0.0) -> None:
        super().__init__()
        self._fading = 2 * math.pi * cutoff_hz * self.step_length / SECOND

    def blank(self, key: Tensor) -> Tensor:
        return torch.zeros_like(key[:, :1])

    def step(self, anchor: KeyframeContext, counts: Tensor, ages: Tensor, memory: Tensor) -> Change:
        kept = (-self._fading * ages[:, 1]).exp().view(-1, 1, 1, 1)
        events = (counts[:, THIRDS] * kept ** _THIRDS_AGO.to(kept)).sum(1, keepdim=True)
        return Change(kept * memory + events * anchor.worth)

    def paint(self, anchor: KeyframeContext, step: Change) -> tuple[Tensor, Tensor]:
        return anchor.key * step.memory.clamp(-4, 4).exp(), rough_log_error(step.memory)


class Hold(Integration):
    """Shows the key-frame until the next."""

    def paint(self, anchor: KeyframeContext, step: Change) -> tuple[Tensor, Tensor]:
        return anchor.key, rough_log_error(4 * step.memory)
