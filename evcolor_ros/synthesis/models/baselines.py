"""The classical methods that any score should stand beside."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.core.units import SECOND
from evcolor_ros.synthesis.events.representation import STEP_BINS
from evcolor_ros.synthesis.models.base import Method, rough_log_error
from evcolor_ros.synthesis.models.context import KeyframeContext

_STEP_BIN_AGES = torch.tensor([5 / 6, 3 / 6, 1 / 6]).view(3, 1, 1)
"""How long ago the middle of each of the STEP_BINS was, as a share of the step."""
_MAX_LOG_CHANGE = 4
_HOLD_ERROR_FACTOR = 4
"""Holding errs by the whole change, and integration by about a quarter of it."""


class IntegrationOutput(NamedTuple):
    state: Tensor
    """The change in log intensity since the key-frame, (B, 1, H, W)."""


class Integration(Method):
    """I(t) = I(key-frame) * exp(C * sum of polarity * exp(-2 pi cutoff * age of the event))

    With a cut-off above zero, this is the complementary filter of Scheerlinck et al.
    """

    def __init__(self, cutoff_hz: float = 0.0) -> None:
        super().__init__()
        self._decay_per_step = 2 * math.pi * cutoff_hz * self.step_length / SECOND

    def initial_state(self, keyframe: Tensor) -> Tensor:
        return torch.zeros_like(keyframe[:, :1])

    def forward(self, context: KeyframeContext, event_bins: Tensor, ages: Tensor, state: Tensor) -> IntegrationOutput:
        step_length = ages[:, 1].view(-1, 1, 1, 1)
        decay = (-self._decay_per_step * step_length).exp()
        events = (event_bins[:, STEP_BINS] * decay ** _STEP_BIN_AGES.to(decay)).sum(1, keepdim=True)
        return IntegrationOutput(decay * state + events * context.contrast_threshold)

    def decode(self, context: KeyframeContext, output: IntegrationOutput) -> tuple[Tensor, Tensor]:
        gain = output.state.clamp(-_MAX_LOG_CHANGE, _MAX_LOG_CHANGE).exp()
        return context.keyframe * gain, rough_log_error(output.state)


class Hold(Integration):
    """Shows the key-frame until the next."""

    def decode(self, context: KeyframeContext, output: IntegrationOutput) -> tuple[Tensor, Tensor]:
        return context.keyframe, rough_log_error(_HOLD_ERROR_FACTOR * output.state)
