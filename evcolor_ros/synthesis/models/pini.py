"""The networks of Pini et al., as published. They paint each frame from the one before and one event frame.

The paper gives the 512 channels of the ConvLSTM, which a width of 64 has, and leaves the U-Net's to the reader.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.representation import NET_BIN, STEP_BINS
from evcolor_ros.synthesis.models.base import Method, rough_log_error
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import BLACK_LEVEL, luma

Cells = tuple[tuple[Tensor, Tensor], ...]
"""The hidden and cell state of each ConvLSTM layer."""


@dataclass(frozen=True)
class PaperShape:
    width: int
    event_frames: Literal["log_difference", "polarity_sum"]
    step_length: Nanoseconds
    """The time between the frames it was trained on."""


class PaperStep(NamedTuple):
    state: tuple[Tensor, Cells]
    """The frame just painted, which is G's next input, and R's state."""
    change: Tensor


class PaperNetwork(Method):
    def __init__(self, shape: PaperShape) -> None:
        super().__init__()
        self.shape, self.step_length = shape, shape.step_length
        self.generator, self.refiner = UNet(4, shape.width, lstm_layers=0), UNet(3, shape.width, lstm_layers=2)
        self.refines = True
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def initial_state(self, key: Tensor) -> tuple[Tensor, Cells]:
        return (key - BLACK_LEVEL).expand(-1, 3, -1, -1), ()

    def forward(self, anchor: KeyframeContext, counts: Tensor, ages: Tensor, memory: tuple[Tensor, Cells]) -> PaperStep:
        (frame, cells), polarities = memory, counts[:, STEP_BINS].sum(1, keepdim=True)
        events = (
            polarities * anchor.contrast_threshold
            if self.shape.event_frames == "log_difference"
            else polarity_frame(polarities)
        )
        frame = self.draft(frame, events)
        return PaperStep(
            self.refiner(frame, cells) if self.refines else (frame, ()),
            counts[:, NET_BIN, None] * anchor.contrast_threshold,
        )

    def draft(self, frame: Tensor, events: Tensor) -> Tensor:
        return self.generator(torch.cat([frame, events], dim=1), ())[0]

    def decode(self, anchor: KeyframeContext, step: PaperStep) -> tuple[Tensor, Tensor]:
        light = step.state[0] + BLACK_LEVEL
        return light if anchor.keyframe.shape[1] == 3 else luma(light), rough_log_error(step.change)


def polarity_frame(polarities: Tensor) -> Tensor:
    """The sum saturates, as in an 8-bit image."""
    return polarities.clamp(-127, 127) * TYPICAL_THRESHOLD


class UNet(nn.Module):
    def __init__(self, inputs: int, width: int, lstm_layers: int) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        pairs = list(zip(widths, widths[1:], strict=False))
        self.down = nn.ModuleList([_conv(inputs, width), *(_conv(a, b, stride=2) for a, b in pairs)])
        self.lstm = nn.ModuleList(nn.Conv2d(16 * width, 32 * width, 3, padding=1) for _ in range(lstm_layers))
        self.up = nn.ModuleList(_conv(a + b, a) for a, b in reversed(pairs))
        self.head = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, x: Tensor, cells: Cells) -> tuple[Tensor, Cells]:
        """Pictures run from 0 to 1. No `cells` is a blank state."""
        skips = [(2 * x - 1).contiguous(memory_format=torch.channels_last)]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        x, after = skips.pop(), []
        for gates, (hidden, cell) in zip(
            self.lstm, cells or [(torch.zeros_like(x),) * 2] * len(self.lstm), strict=True
        ):
            write, keep, read, candidate = gates(torch.cat([x, hidden], dim=1)).chunk(4, dim=1)
            cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
            x = read.sigmoid() * cell.tanh()
            after.append((x, cell))
        for layer in self.up:
            x = layer(torch.cat([interpolate(x, scale_factor=2), skips.pop()], dim=1))
        return self.head(x).float().sigmoid(), tuple(after)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight, a=0.2)
    return nn.Sequential(convolution, nn.LeakyReLU(0.2, inplace=True))
