"""One pixel's colour from its own events, given the context of the whole view.

    (colour, log sigma, steady light) = mlp(input(features) + context_input(conditions, colour statistics))

Colour is in opponent coordinates: a rotation of sRGB into brightness and two hues, whose errors are nearly independent.
The statistics of the scene's colours act as a prior, which decides where the events leave doubt, as in dark pixels.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from evcolor_ros.flicker.estimators.conditions import CONDITION_COUNT
from evcolor_ros.flicker.estimators.layers import mlp_layers

OUTPUT_SPLIT = [3, 3, 1]
"""The colour, the logarithm of its standard deviation, and the log odds that a steady light drowns the flicker."""
LOG_SIGMA_OFFSET = 3
"""The network's output is log sigma plus this, so that it lies near 0."""
VARIED_SCENE = torch.tensor([0.0, 0.0, 0.0, 1.0])
"""The `colour_statistics` of a scene with all kinds of colour."""

_OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / torch.tensor([[3], [2], [6]]).sqrt()
_PIXELS_AT_ONCE = 4096  # So that the activations stay in the cache.
# These bring the statistics to a range of about -1 to 1.
_MEAN_GAINS = torch.tensor([3.0, 6.0, 6.0])
_HUE_SPREAD_GAIN = 8
_HUE_SPREAD_OFFSET = 1.5


class PixelMlp(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 80)
        self.context_input = nn.Linear(CONDITION_COUNT + len(VARIED_SCENE), 80, bias=False)
        self.mlp = nn.Sequential(nn.SiLU(inplace=True), *mlp_layers(80, 48, 48, sum(OUTPUT_SPLIT)))

    def forward(self, features: Tensor, conditions: Tensor, statistics: Tensor) -> Tensor:
        """From (pixels, inputs), one scene's encoded conditions and its `colour_statistics`, to (pixels, 7)."""
        precision = self.input.weight.dtype
        bias = (self.input.bias + self.context_input(torch.cat([conditions, statistics]))).to(precision)
        outputs = []
        for part in features.split(_PIXELS_AT_ONCE):
            outputs.append(self.mlp(linear(part.to(precision), self.input.weight, bias)))
        return torch.cat(outputs).float()

    def set_precision(self, precision: torch.dtype) -> None:
        """For the layers that run on every pixel. Their bias is summed in float32 first."""
        self.input.weight.data = self.input.weight.data.to(precision)
        self.mlp.to(precision)

    def scene_statistics(self, features: Tensor, conditions: Tensor) -> Tensor:
        """The `colour_statistics` of a sample of pixels, by fixed-point iteration from those of a varied scene."""
        statistics = VARIED_SCENE
        for _ in range(3):
            statistics = colour_statistics(self(features, conditions, statistics)[:, :3])
        return statistics


def colour_statistics(colours: Tensor) -> Tensor:
    """From opponent colours, (..., pixels, 3), to their mean and the spread of their hues, (..., 4)."""
    hue_spread = colours[..., 1:].var(-2, correction=0).sum(-1, keepdim=True).sqrt()
    return torch.cat([_MEAN_GAINS * colours.mean(-2), _HUE_SPREAD_GAIN * hue_spread - _HUE_SPREAD_OFFSET], dim=-1)


def to_opponent(srgb: Tensor) -> Tensor:
    return (srgb - 0.5) @ _OPPONENT.T


def from_opponent(opponent: Tensor) -> Tensor:
    return opponent @ _OPPONENT + 0.5
