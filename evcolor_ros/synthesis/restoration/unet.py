"""The U-Net that both restoration networks are built on."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pad

from evcolor_ros.synthesis.restoration.pixel_ops import OUTPUTS, RestorationOps

# Channels, by the size that they are at.
_HALF = 32
_HALF_DECODER = 16
_QUARTER = 32
_EIGHTH = 64
_SIXTEENTH = 96

_FLOW_UNIT = 4.0
"""Pixels for each unit of flow inside the network, so that it works with numbers near 1."""
_MAX_HINT = 24.0
"""In pixels."""
_DIFFERENCE_SCALE = 4


class WarpingUNet(nn.Module):
    """Finds a flow at an eighth of the size, warps a picture along it, and then decodes values for every pixel."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.ops = RestorationOps()
        self.conv_in = _conv_relu(inputs, _HALF, size=2, stride=2)
        self.to_quarter = nn.Sequential(_conv_relu(_HALF, _QUARTER, stride=2), _SingleResidual(_QUARTER))
        self.to_eighth = nn.Sequential(_conv_relu(_QUARTER, _EIGHTH, stride=2), _SingleResidual(_EIGHTH))
        self.hint_in = nn.Conv2d(2, _EIGHTH, 3, padding=1, bias=False)
        self.bottleneck = nn.Sequential(
            _conv_relu(_EIGHTH, _SIXTEENTH, stride=2),
            _SingleResidual(_SIXTEENTH),
            _SingleResidual(_SIXTEENTH),
            _SingleResidual(_SIXTEENTH),
            nn.Conv2d(_SIXTEENTH, _EIGHTH, 1),
        )
        self.decode_eighth = nn.Sequential(_conv_relu(_EIGHTH, _EIGHTH), _SingleResidual(_EIGHTH))
        self.flow_head = nn.Conv2d(_EIGHTH, 2, 1)
        self.lift_eighth = nn.Conv2d(_EIGHTH, _QUARTER, 1)
        self.moved_to_quarter = nn.Conv2d(1, _QUARTER, 4, stride=4, bias=False)
        self.decode_quarter = nn.Sequential(_conv_relu(_QUARTER, _QUARTER), _SingleResidual(_QUARTER))
        self.lift_quarter = nn.Conv2d(_QUARTER, _HALF_DECODER, 1)
        self.skip_half = nn.Conv2d(_HALF, _HALF_DECODER, 1, bias=False)
        self.moved_to_half = nn.Conv2d(1, _HALF_DECODER, 2, stride=2, bias=False)
        self.decode_half = nn.Sequential(_SingleResidual(_HALF_DECODER), _SingleResidual(_HALF_DECODER))
        self.pixel_head = nn.Conv2d(_HALF_DECODER, 4 * OUTPUTS, 1)
        for parameter in (*self.flow_head.parameters(), *self.pixel_head.parameters()):
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, planes: Tensor, picture: Tensor, flow_hint: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the outputs (B, 4 * OUTPUTS, H / 2, W / 2), the warped `picture`, and the flow in pixels.

        `planes` is (B, inputs, H, W) and `picture` (B, 1, H, W), where H and W are multiples of 16. Both flows are
        (B, 2, H / 8, W / 8).
        """
        precision = self.pixel_head.weight.dtype
        half = self.conv_in(planes.to(precision, memory_format=torch.channels_last))
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter) + self.hint_in((flow_hint / _FLOW_UNIT).to(precision))
        eighth = self.decode_eighth(_doubled(self.bottleneck(eighth)).add_(eighth))

        flow = _FLOW_UNIT * self.flow_head(eighth).float().contiguous()
        warped = self.ops.warp(picture, flow)
        difference = (warped - picture).mul_(_DIFFERENCE_SCALE).to(precision)

        quarter = _doubled(self.lift_eighth(eighth)).add_(quarter).add_(self.moved_to_quarter(difference))
        quarter = self.decode_quarter(quarter)
        half = _doubled(self.lift_quarter(quarter)).add_(self.skip_half(half)).add_(self.moved_to_half(difference))
        return self.pixel_head(self.decode_half(half)), warped, flow


def least_squares_flow(picture: Tensor, change: Tensor) -> Tensor:
    """Lucas-Kanade: the flow (B, 2, H / 8, W / 8) for which `change` = flow . gradient of `picture`.

    Both are (B, 1, H / 2, W / 2). Convolutions are slow to learn such products, so the U-Net gets this as a hint.
    """
    padded = pad(picture, (1, 1, 1, 1), "replicate")
    dx = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 4
    dy = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 4
    products = torch.cat([dx * dx, dx * dy, dy * dy, dx * change, dy * change], dim=1)
    xx, xy, yy, xt, yt = avg_pool2d(avg_pool2d(products, 4), 3, 1, 1).split(1, dim=1)
    ridge = 0.05 * (xx + yy) + 1e-5
    xx = xx + ridge
    yy = yy + ridge
    flow = torch.cat([yy * xt - xy * yt, xx * yt - xy * xt], dim=1) / (xx * yy - xy * xy)
    return flow.clamp(-_MAX_HINT, _MAX_HINT)


class _SingleResidual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv.forward(features).relu_()


def _conv_relu(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, padding=(size - 1) // 2), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return interpolate(features, scale_factor=2)
