"""The building blocks of the network. All take and return (B, C, H, W)."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

Layer = TypeVar("Layer", bound=nn.Module)

_POOL_SIZE = 9


class ConvReLU(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=(size - 1) // 2)
        nn.init.kaiming_normal_(self.weight, a=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu_()


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = ConvReLU(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x)


class ContextPool(nn.Module):
    """Adds the average of a wide neighbourhood, so that areas without texture can move with the rest."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = ConvReLU(channels, channels, size=1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = avg_pool2d(x, (_POOL_SIZE, 1), stride=1, padding=(_POOL_SIZE // 2, 0), count_include_pad=False)
        pooled = avg_pool2d(pooled, (1, _POOL_SIZE), stride=1, padding=(0, _POOL_SIZE // 2), count_include_pad=False)
        return x + self.conv(pooled)


class ConvLSTM(nn.Module):
    """A ConvLSTM whose four gates share one 3x3 convolution, at under half the usual cost."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.shared = ConvReLU(inputs + hidden, inputs)
        self.gates = nn.Conv2d(inputs, 4 * hidden, 1)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The shared convolution's features, and the next hidden and cell state."""
        features = self.shared(torch.cat([x, hidden], dim=1))
        input_gate, forget_gate, output_gate, candidate = self.gates(features).sigmoid().chunk(4, dim=1)
        cell = forget_gate * cell + input_gate * (2 * candidate - 1)
        return features, output_gate * cell.tanh(), cell


class FiLM(nn.Module):
    """Feature-wise linear modulation (Perez et al.): scales and shifts each channel by a conditioning vector."""

    def __init__(self, channels: int, condition: int) -> None:
        super().__init__()
        self.linear = zero_initialised(nn.Linear(condition, 2 * channels))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.linear(condition).to(x.dtype).view(x.shape[0], 2, -1, 1, 1).unbind(1)
        return torch.addcmul(shift, x, 1 + scale)


def zero_initialised(layer: Layer) -> Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
