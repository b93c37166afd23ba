"""Spatial context: each pixel's colour and doubt in, a clean picture out. One set of weights serves every rig."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from evcolor_ros.torch_utils import halve

_WIDTHS = (16, 32, 32, 48, 48)


class Denoiser(nn.Module):
    """A U-Net that decides, at each scale, how far to trust the coarser estimate over the local mean."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(zip(_WIDTHS, _WIDTHS[1:], strict=False))
        self.stem = nn.Conv2d(6, _WIDTHS[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairs)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.mix = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in _WIDTHS)
        self.heads = nn.ModuleList(nn.Conv2d(width, 6, 1) for width in _WIDTHS)
        for head in self.heads.parameters():
            nn.init.zeros_(head)

    def forward(self, pixels: Tensor) -> Tensor:
        """From (batch, height, width, 6), as `PixelModel` gives it, to opponent colours."""
        _, height, width, _ = pixels.shape
        cell = 2 ** len(self.down)
        x = pad(pixels.permute(0, 3, 1, 2), (0, -width % cell, 0, -height % cell), "replicate")
        x = x.contiguous(memory_format=torch.channels_last)
        means = [x[:, :3].contiguous()]
        skips = [
            self.stem((x * torch.tensor([4, 6, 6, 0.7, 0.7, 0.7]).view(6, 1, 1)).to(self.stem.weight.dtype)).relu_()
        ]
        for layer in self.down:
            skips.append(layer(skips[-1]).relu_())
            means.append(halve(means[-1]))
        x, colour = skips[-1], means[-1]
        for level in reversed(range(len(skips))):
            if level < len(self.up):
                x = interpolate(self.up[level](x), scale_factor=2).add_(skips[level])
                colour = interpolate(colour, scale_factor=2, mode="bilinear")
            x = x + self.mix[level](x).relu_()
            trust, correction = self.heads[level](x).contiguous().float().split(3, dim=1)
            colour = means[level].lerp(colour, (trust - 1).sigmoid()).add(correction, alpha=0.05)
        return colour[..., :height, :width].permute(0, 2, 3, 1)
