"""Spatial context: noisy per-pixel colours and their uncertainty in, a clean picture out.

From the coarsest scale to the finest, with `trust` and `correction` predicted by a small U-Net:

    colour = (1 - trust) * mean of the pixels at this scale + trust * upsampled coarser colour + correction

One set of weights serves every rig.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from evcolor_ros.torch_utils import halve

_WIDTHS = (16, 32, 32, 48, 48)
_INPUT_GAINS = torch.tensor([4, 6, 6, 0.7, 0.7, 0.7]).view(6, 1, 1)  # They bring each input to a spread of about 1.
_CORRECTION_GAIN = 0.05


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pairs = list(zip(_WIDTHS, _WIDTHS[1:], strict=False))
        self.stem = nn.Conv2d(6, _WIDTHS[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, stride=2, padding=1) for fine, coarse in pairs)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.mix = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in _WIDTHS)
        self.heads = nn.ModuleList(nn.Conv2d(width, 6, 1) for width in _WIDTHS)
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> Tensor:
        """From (batch, height, width, 6), as `PixelMlp` gives it, to opponent colours, (batch, height, width, 3)."""
        _, height, width, _ = pixels.shape
        cell = 2 ** len(self.down)
        padded = pad(pixels.permute(0, 3, 1, 2), (0, -width % cell, 0, -height % cell), "replicate")
        padded = padded.contiguous(memory_format=torch.channels_last)

        means = [padded[:, :3].contiguous()]
        skips = [self.stem((padded * _INPUT_GAINS).to(self.stem.weight.dtype)).relu_()]
        for layer in self.down:
            skips.append(layer(skips[-1]).relu_())
            means.append(halve(means[-1]))

        hidden = skips[-1]
        colour = means[-1]
        for level in reversed(range(len(skips))):
            if level < len(self.up):
                hidden = interpolate(self.up[level](hidden), scale_factor=2).add_(skips[level])
                colour = interpolate(colour, scale_factor=2, mode="bilinear")
            hidden = hidden + self.mix[level](hidden).relu_()
            trust_logit, correction = self.heads[level](hidden).contiguous().float().split(3, dim=1)
            colour = means[level].lerp(colour, (trust_logit - 1).sigmoid()).add(correction, alpha=_CORRECTION_GAIN)
        return colour[..., :height, :width].permute(0, 2, 3, 1)
