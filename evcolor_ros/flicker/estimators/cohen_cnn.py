"""The CNN of Cohen et al.: a U-Net of separable convolutions on 32 frames of each flash.

The paper gives no widths, so these are ours.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from evcolor_ros.core.errors import require
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator, Example
from evcolor_ros.flicker.estimators.cohen_frames import FRAMES_PER_FLASH, flashes, frame_length, pseudo_frames
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.fitting.train import optimise
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

_WIDTHS = (32, 48, 64)
_CROP, _BATCH, _STEPS = 32, 6, 900


class CnnEstimator(Estimator):
    def __init__(self, rig: Rig, fitting: FitConfig) -> None:
        super().__init__(rig, fitting)
        pairs = list(zip(_WIDTHS, _WIDTHS[1:], strict=False))
        self.stem = nn.Sequential(
            nn.Conv2d(len(flashes(rig.pattern)) * FRAMES_PER_FLASH, _WIDTHS[0], 1), _Xception(_WIDTHS[0])
        )
        self.contracting = nn.ModuleList(nn.Sequential(_separable(a, b, stride=2), _Xception(b)) for a, b in pairs)
        self.middle = nn.Sequential(*(_Xception(_WIDTHS[-1]) for _ in range(fitting.depth)))
        self.expanding = nn.ModuleList(_separable(b, a, transposed=True) for a, b in reversed(pairs))
        self.head = nn.Sequential(_Xception(_WIDTHS[0]), nn.Conv2d(_WIDTHS[0], 3, 1), nn.Sigmoid())
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor) -> Tensor:
        height, width = frames.shape[2:]
        frames = pad(frames, (0, -width % 4, 0, -height % 4)).contiguous(memory_format=torch.channels_last)
        skips = [self.stem(frames)]
        for layer in self.contracting:
            skips.append(layer(skips[-1]))
        x = self.middle(skips.pop())
        for layer in self.expanding:
            x = layer(x) + skips.pop()
        return self.head(x)[..., :height, :width]

    def learn(self, examples: Sequence[Example]) -> None:
        from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as ms_ssim

        require(min(self.rig.size) >= _CROP, f"The cnn estimator needs a sensor of at least {_CROP}x{_CROP}.")
        scenes = [
            (self._frames(cycle).half(), torch.from_numpy(e.colours).permute(2, 0, 1), torch.from_numpy(e.known)[None])
            for e in examples
            for cycle in e.cycles
        ]

        def crop() -> list[Tensor]:
            scene, left, top = (
                int(torch.randint(n, ())) for n in (len(scenes), *(s - _CROP + 1 for s in self.rig.size))
            )
            flips = [axis for axis in (1, 2) if torch.rand(()) < 0.5]
            return [planes[:, top : top + _CROP, left : left + _CROP].flip(flips).float() for planes in scenes[scene]]

        def loss() -> Tensor:
            frames, truth, known = map(torch.stack, zip(*(crop() for _ in range(_BATCH)), strict=True))
            shown = truth.lerp(self(frames), known)
            similarity = ms_ssim(
                shown, truth, data_range=1.0, kernel_size=5, sigma=0.6, betas=(0.07, 0.45, 0.48), normalize="simple"
            )
            return 0.8 * (shown - truth).abs().mean() + 0.2 * (1 - similarity)

        self.train()
        optimise(self.parameters(), loss, self.fitting.steps or _STEPS, 4e-3)
        self.eval()

    @torch.inference_mode()
    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        return ColourEstimate(self(self._frames(cycle)[None])[0].permute(1, 2, 0).numpy())

    def _frames(self, cycle: Cycle) -> Tensor:
        length, starts = frame_length(self.rig.pattern), (cycle.span(step)[0] for step in flashes(self.rig.pattern))
        frames = [pseudo_frames(cycle.events, self.rig.size, t - length // 2, length, FRAMES_PER_FLASH) for t in starts]
        return torch.from_numpy(np.concatenate(frames))


class _Xception(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _separable(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(x)


def _separable(inputs: int, outputs: int, stride: int = 1, transposed: bool = False) -> nn.Module:
    spatial = (
        nn.ConvTranspose2d(inputs, inputs, 4, 2, 1, groups=inputs, bias=False)
        if transposed
        else nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    )
    return nn.Sequential(spatial, nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
