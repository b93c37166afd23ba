"""One pixel's colour from its own events, given the conditions.

    (colour, log sigma) = mlp(input(features) + condition_input(conditions))

Colour is in opponent coordinates: a rotation of sRGB into brightness and two hues, whose errors are nearly independent.
"""

import torch
from torch import Tensor, nn

from evcolor_ros.flicker.estimators.conditions import CONDITION_COUNT
from evcolor_ros.flicker.estimators.layers import mlp_layers

LOG_SIGMA_OFFSET = 3
"""The predicted standard deviation of a coordinate is exp(output - LOG_SIGMA_OFFSET)."""

_OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / torch.tensor([[3], [2], [6]]).sqrt()
_PIXELS_AT_ONCE = 2048  # So that the activations stay in the cache.


class PixelMlp(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 80)
        self.condition_input = nn.Linear(CONDITION_COUNT, 80, bias=False)
        self.mlp = nn.Sequential(nn.SiLU(inplace=True), *mlp_layers(80, 48, 48, 6))

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        """From (pixels, inputs) and one scene's encoded conditions, to (pixels, 6): the colour, then log sigma."""
        bias = self.input.bias + self.condition_input(conditions)
        mlp_precision = next(self.mlp.parameters()).dtype
        outputs = []
        for part in features.split(_PIXELS_AT_ONCE):
            # The first layer takes small differences of large features, so it stays in float32.
            hidden = torch.addmm(bias, part, self.input.weight.T)
            outputs.append(self.mlp(hidden.to(mlp_precision)))
        return torch.cat(outputs).float()


def to_opponent(srgb: Tensor) -> Tensor:
    return (srgb - 0.5) @ _OPPONENT.T


def from_opponent(opponent: Tensor) -> Tensor:
    return opponent @ _OPPONENT + 0.5
