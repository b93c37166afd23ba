"""The networks of Pini, Borghi and Vezzani, "Learn to See by Events". They regress each frame from the one before:

    draft(t) = G(frame(t - 1), event frame between the two)
    frame(t) = R(draft(t), R's state)

R's sequence starts with the key-frame, as in the paper's Figure 2. The paper gives the 512 channels of the ConvLSTM,
which a width of 64 has, and leaves the U-Net's depth and channels open. Images here run from 0 to 1.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.representation import NET_BIN, STEP_BINS
from evcolor_ros.synthesis.models.base import Method, rough_log_error
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import luma

LEAKY_SLOPE = 0.2
_MAX_POLARITY_SUM = 127
"""An event frame saturates, as an 8-bit image does."""

LSTMState = tuple[tuple[Tensor, Tensor], ...]
"""The hidden and cell state of each ConvLSTM layer. An empty tuple stands for zeros."""


@dataclass(frozen=True)
class PaperShape:
    """What a weights file must say for its network to be rebuilt."""

    width: int
    event_frames: Literal["log_difference", "polarity_sum"]
    step_length: Nanoseconds
    """The time between the frames it was trained on."""
    refiner_sees_keyframe: bool = False
    """False in weights from release 0.2.0, whose R was trained without it."""


class PaperState(NamedTuple):
    frame: Tensor
    """G's next input, (B, 3, H, W): the key-frame, and then R's output."""
    lstm: LSTMState


class PaperOutput(NamedTuple):
    state: PaperState
    log_change: Tensor
    """Since the key-frame, by plain integration. It only serves to estimate the error."""


class PaperNetwork(Method):
    def __init__(self, shape: PaperShape) -> None:
        super().__init__()
        self.shape = shape
        self.step_length = shape.step_length
        self.generator = UNet(4, shape.width, lstm_layers=0)
        self.refiner = UNet(3, shape.width, lstm_layers=2)
        self.refines = True
        """False shows what G does alone."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def initial_state(self, keyframe: Tensor) -> PaperState:
        return PaperState((keyframe - BLACK_LEVEL).expand(-1, 3, -1, -1), lstm=())

    def forward(self, context: KeyframeContext, event_bins: Tensor, ages: Tensor, state: PaperState) -> PaperOutput:
        polarities = event_bins[:, STEP_BINS].sum(1, keepdim=True)
        if self.shape.event_frames == "log_difference":
            event_frame = polarities * context.contrast_threshold
        else:
            event_frame = polarity_frame(polarities)
        log_change = event_bins[:, NET_BIN, None] * context.contrast_threshold
        return PaperOutput(self.next_frame(state, event_frame), log_change)

    def next_frame(self, state: PaperState, event_frame: Tensor) -> PaperState:
        """One step as in testing, where the output is fed back. `event_frame` is (B, 1, H, W)."""
        draft, _ = self.generator(torch.cat([state.frame, event_frame], dim=1))
        if not self.refines:
            return PaperState(draft, lstm=())
        lstm = state.lstm
        if not lstm and self.shape.refiner_sees_keyframe:
            _, lstm = self.refiner(state.frame)
        return PaperState(*self.refiner(draft, lstm))

    def decode(self, context: KeyframeContext, output: PaperOutput) -> tuple[Tensor, Tensor]:
        intensity = output.state.frame + BLACK_LEVEL
        if context.keyframe.shape[1] == 1:
            intensity = luma(intensity)
        return intensity, rough_log_error(output.log_change)


def polarity_frame(polarities: Tensor) -> Tensor:
    """The paper's event frame, scaled to about the size of a log difference."""
    return polarities.clamp(-_MAX_POLARITY_SUM, _MAX_POLARITY_SUM) * TYPICAL_THRESHOLD


class UNet(nn.Module):
    """Four levels, from `width` to 8 times as many channels, with `lstm_layers` of ConvLSTM at the bottom."""

    def __init__(self, inputs: int, width: int, lstm_layers: int) -> None:
        super().__init__()
        levels = list(pairwise([width, 2 * width, 4 * width, 8 * width]))
        bottom = 8 * width
        self.down = nn.ModuleList([_conv(inputs, width), *(_conv(upper, lower, stride=2) for upper, lower in levels)])
        self.lstm = nn.ModuleList(nn.Conv2d(2 * bottom, 4 * bottom, 3, padding=1) for _ in range(lstm_layers))
        self.up = nn.ModuleList(_conv(upper + lower, upper) for upper, lower in reversed(levels))
        self.head = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, image: Tensor, state: LSTMState = ()) -> tuple[Tensor, LSTMState]:
        """From (B, inputs, H, W) to RGB (B, 3, H, W), and the next state."""
        x = (2 * image - 1).contiguous(memory_format=torch.channels_last)
        skips = []
        for layer in self.down:
            x = layer(x)
            skips.append(x)

        next_state = []
        for index, gates in enumerate(self.lstm):
            hidden, cell = state[index] if state else (torch.zeros_like(x), torch.zeros_like(x))
            input_gate, forget_gate, output_gate, candidate = gates(torch.cat([x, hidden], dim=1)).chunk(4, dim=1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            x = output_gate.sigmoid() * cell.tanh()
            next_state.append((x, cell))

        for layer, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = layer(torch.cat([interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x).float().sigmoid(), tuple(next_state)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(convolution.weight, a=LEAKY_SLOPE)
    return nn.Sequential(convolution, nn.LeakyReLU(LEAKY_SLOPE, inplace=True))
