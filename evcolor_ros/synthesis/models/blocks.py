"""The building blocks of the network."""

import platform
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from evcolor_ros.synthesis.cpu import kernels
from evcolor_ros.synthesis.fusion import Formula, per_pixel

_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"


class Conv(nn.Conv2d):
    """Works on interleaved channels, which is fastest."""

    precision = torch.float32
    _packed: tuple[Any, ...] | None = None

    def __call__(self, *stacks: Tensor, through: Formula | None = None, relu: bool = False) -> Tensor:
        """Several inputs are stacked along the channels, or go `through` a formula."""
        if through:
            x = per_pixel(through, *stacks, interleaved=self.precision)
        else:
            x = torch.cat(stacks, dim=1) if len(stacks) > 1 else stacks[0]
        if kernels.applies(x) and _ONEDNN and not self.training:
            # As torch.compile would: with the weights laid out once, and the ReLU fused.
            if self._packed is None:
                geometry = self.padding, self.stride, self.dilation, 1
                weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, x.shape)
                self._packed = weight, self.bias, *geometry
            return cast(Tensor, _fused()(x, *self._packed, "relu" if relu else "none", [], ""))
        # Training keeps the weights themselves exact.
        bias = None if self.bias is None else self.bias.to(self.precision)
        x = torch.conv2d(x.to(self.precision), self.weight.to(self.precision), bias, self.stride, self.padding)
        return x.relu_() if relu else x


@cache
def _fused() -> Any:
    return torch.ops.mkldnn._convolution_pointwise.default._op


class ConvRelu(nn.Sequential):
    def __call__(self, *stacks: Tensor, through: Formula | None = None) -> Tensor:
        return cast(Conv, self._modules["0"])(*stacks, through=through, relu=True)


def use_precision(network: nn.Module, precision: torch.dtype) -> None:
    """Of the convolutions alone. Pictures, flow and event counts stay float32."""
    for module in network.modules():
        if isinstance(module, Conv):
            module.precision, module._packed = precision, None
            if not network.training:
                module.to(precision)


class ConvLstm(nn.Module):
    """A ConvLSTM whose four gates share one 3x3 convolution, at under half the usual cost."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.mix = conv_relu(inputs + hidden, inputs)
        self.gates = Conv(inputs, 4 * hidden, 1)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mixed = self.mix(x, hidden)
        write, keep, read, candidate = self.gates(mixed).sigmoid().chunk(4, dim=1)
        cell = (keep * cell - write).addcmul(write, candidate, value=2)
        return mixed, read * cell.tanh(), cell


class Modulation(nn.Module):
    """Scales and shifts each channel by what is known of the camera and the time."""

    def __init__(self, channels: int, context: int) -> None:
        super().__init__()
        self.head = zeroed(nn.Linear(context, 2 * channels))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.head(context).to(x.dtype).view(x.shape[0], 2, -1, 1, 1).unbind(1)
        return torch.addcmul(shift, x, 1 + scale)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = conv_relu(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layer(x)


class Surroundings(nn.Module):
    """Tells each place the average of a wide neighbourhood, so that blank areas can move with the rest."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = conv_relu(channels, channels, size=1)

    def forward(self, x: Tensor) -> Tensor:
        rows = avg_pool2d(x, (9, 1), 1, (4, 0), count_include_pad=False)
        return x + self.layer(avg_pool2d(rows, (1, 9), 1, (0, 4), count_include_pad=False))


def conv_relu(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = Conv(inputs, outputs, size, stride, padding=(size - 1) // 2)
    nn.init.kaiming_normal_(convolution.weight, a=0.5)
    return ConvRelu(convolution)


def zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def separate(features: Tensor) -> Tensor:
    return features.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def unfold(planes: Tensor) -> Tensor:
    """A pixel shuffle to twice the size, faster than torch's on a CPU."""
    if planes.dtype == torch.bfloat16 and kernels.applies(planes):
        return kernels.unfold(planes)
    batch, _, height, width = planes.shape
    left, right = planes.unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3).unbind(-1)
    return torch.stack([left, right], dim=-1).view(batch, -1, 2 * height, 2 * width).float()
