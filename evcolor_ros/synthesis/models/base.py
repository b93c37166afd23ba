"""What every method of synthesis provides: our network, that of Pini et al., and the classical baselines."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.events.representation import STEP
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.pixel_ops import PixelOps

_STILL_ERROR = 0.005
_ERROR_PER_LOG_CHANGE = 0.05


class Method(nn.Module, ABC):
    """A method advances in steps from a key-frame. After each whole step its recurrent state is committed."""

    step_length: Nanoseconds = STEP
    commits_on_grid = False
    """If so, commits fall on the multiples of `step_length`. If not, on whole steps from the key-frame."""
    has_noise_gate = False
    """Whether the key-frame is shown unchanged wherever the events are no more than noise."""

    def __init__(self) -> None:
        super().__init__()
        self.ops = PixelOps()

    def initial_state(self, keyframe: Tensor) -> Any:
        """The recurrent state at a key-frame, whose intensity is (B, 1 or 3, H, W)."""
        return None

    @abstractmethod
    def forward(self, context: KeyframeContext, event_bins: Tensor, ages: Tensor, state: Any) -> Any:
        """Advance from `state` by at most a step. The result has the next `state`, and is what `decode` takes.

        `event_bins` is (B, EVENT_BINS, H, W). `ages` is (B, 2): the time since the key-frame and since `state`, both
        in units of `step_length`.
        """

    @abstractmethod
    def decode(self, context: KeyframeContext, output: Any) -> tuple[Tensor, Tensor]:
        """The intensity (B, 1 or 3, H, W), and the logarithm of the error expected at each pixel (B, 1, H, W)."""

    def flow(self, output: Any) -> Tensor | None:
        """Where each pixel was in the key-frame, if the method knows: (B, 2, H / 4, W / 4), in full-size pixels."""
        return None


def rough_log_error(log_change: Tensor) -> Tensor:
    """For methods that do not predict their error: it grows with the change in log intensity."""
    return (_STILL_ERROR + _ERROR_PER_LOG_CHANGE * log_change.abs()).log()
