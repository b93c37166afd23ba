"""What every way of synthesis provides: our network, the paper's, and the classical baselines."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.events.representation import STEP
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.image_ops import log_lumas, shrink
from evcolor_ros.torch_utils import pool


class KeyframeContext(NamedTuple):
    """All that stays fixed from one key-frame to the next."""

    key: Tensor
    backdrop: Tensor
    log_key: Tensor
    log_backdrop: Tensor
    half_key: Tensor
    """The log luma at half size."""
    half_backdrop: Tensor
    worth: Tensor
    half_worth: Tensor
    traits: Tensor

    @classmethod
    def of(cls, key: Tensor, backdrop: Tensor, worth: Tensor, traits: Tensor) -> "KeyframeContext":
        logs = per_pixel(log_lumas, key, backdrop)
        (log_key, log_backdrop), (half_key, half_backdrop) = logs.split(1, dim=1), shrink(logs).split(1, dim=1)
        half_worth = pool(worth, torch.minimum)
        return cls(key, backdrop, log_key, log_backdrop, half_key, half_backdrop, worth, half_worth, traits)


class Method(nn.Module, ABC):
    step_length: Nanoseconds = STEP
    """How often the memory is committed, counted from the key-frame."""
    ignores_noise = False
    """Whether to leave the picture alone where events are no more than noise."""

    def blank(self, key: Tensor) -> Any:
        """The memory at a key-frame."""
        return None

    @abstractmethod
    def step(self, anchor: KeyframeContext, counts: Tensor, ages: Tensor, memory: Any) -> Any:
        """Advance from `memory`, to something with the new `memory` that `paint` can take.

        `counts` holds the event planes, and `ages` the key-frame's age and the step's length, in whole steps.
        """

    @abstractmethod
    def paint(self, anchor: KeyframeContext, step: Any) -> tuple[Tensor, Tensor]:
        """The picture at the end of `step`, and the logarithm of the error expected at each pixel."""

    def flow(self, step: Any) -> Tensor | None:
        """At quarter size, where each pixel was in the key-frame, if the method knows."""
        return None


def rough_log_error(change: Tensor) -> Tensor:
    """For methods that do not predict their error. It grows with the change in log brightness."""
    return (0.005 + 0.05 * change.abs()).log()
