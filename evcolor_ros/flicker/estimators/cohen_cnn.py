"""The CNN of Cohen et al. (their section 5): a U-Net of separable convolutions.

    colour = head(expand(middle(contract(stem(32 event frames of each flash)))))

The paper gives this outline, the input and the loss. The widths, the two levels, the additive skips, the 1x1 stem,
batch normalisation, the final sigmoid and the default depth are our own choices.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator
from evcolor_ros.flicker.estimators.cohen_frames import FRAMES_PER_FLASH, event_frames, flashes, frame_length
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

_WIDTHS = (32, 48, 64)


class CnnEstimator(Estimator):
    def __init__(self, rig: Rig, config: FitConfig) -> None:
        super().__init__(rig, config)
        inputs = len(flashes(rig.pattern)) * FRAMES_PER_FLASH
        pairs = list(zip(_WIDTHS, _WIDTHS[1:], strict=False))
        self.stem = nn.Sequential(nn.Conv2d(inputs, _WIDTHS[0], 1), _Xception(_WIDTHS[0]))
        self.contracting = nn.ModuleList(
            nn.Sequential(_separable(fine, coarse, stride=2), _Xception(coarse)) for fine, coarse in pairs
        )
        self.middle = nn.Sequential(*(_Xception(_WIDTHS[-1]) for _ in range(config.depth)))
        self.expanding = nn.ModuleList(_separable(coarse, fine, transposed=True) for fine, coarse in reversed(pairs))
        self.head = nn.Sequential(_Xception(_WIDTHS[0]), nn.Conv2d(_WIDTHS[0], 3, 1), nn.Sigmoid())
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor) -> Tensor:
        """From (batch, frames, height, width) to sRGB, (batch, 3, height, width)."""
        height, width = frames.shape[2:]
        cell = 2 ** len(self.contracting)
        padded = pad(frames, (0, -width % cell, 0, -height % cell)).contiguous(memory_format=torch.channels_last)
        skips = [self.stem(padded)]
        for layer in self.contracting:
            skips.append(layer(skips[-1]))
        hidden = self.middle(skips.pop())
        for layer in self.expanding:
            hidden = layer(hidden) + skips.pop()
        return self.head(hidden)[..., :height, :width]

    @torch.inference_mode()
    def estimate(self, cycle: Cycle, features: Features, is_moving: NDArray[np.bool_] | None = None) -> ColourEstimate:
        return ColourEstimate(self(self.input_frames(cycle)[None])[0].permute(1, 2, 0).numpy())

    def input_frames(self, cycle: Cycle) -> Tensor:
        """With shape (flashes * FRAMES_PER_FLASH, height, width). A flash begins halfway through its first frame."""
        length = frame_length(self.rig.pattern)
        starts = [cycle.span(step)[0] - length // 2 for step in flashes(self.rig.pattern)]
        frames = [event_frames(cycle.events, self.rig.size, start, length, FRAMES_PER_FLASH) for start in starts]
        return torch.from_numpy(np.concatenate(frames))


class _Xception(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _separable(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(x)


def _separable(inputs: int, outputs: int, stride: int = 1, transposed: bool = False) -> nn.Module:
    depthwise = (
        nn.ConvTranspose2d(inputs, inputs, 4, stride=2, padding=1, groups=inputs, bias=False)
        if transposed
        else nn.Conv2d(inputs, inputs, 3, stride=stride, padding=1, groups=inputs, bias=False)
    )
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
