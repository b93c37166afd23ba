"""From one pixel's events to its colour, given the conditions, which a gauge reads off the whole scene."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from evcolor_ros.flicker.fitting.samples import GROUPS, Samples
from evcolor_ros.flicker.fitting.sensor_fit import Conditions
from evcolor_ros.flicker.fitting.train import optimise

_OPPONENT = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / torch.tensor([[3], [2], [6]]).sqrt()
"""A rotation of RGB into brightness and two hues, in which errors are nearly independent."""

_WIDE, _NARROW, _POOLED = 80, 48, 32
_BATCH = 96
_AT_ONCE = 2048  # Pixels whose activations stay in the cache.
_CONDITIONS = len(Conditions._fields)
_STEERING = torch.tensor([name != "log_threshold_ratio" for name in Conditions._fields])


class PixelModel(nn.Module):
    centre: Tensor
    whitening: Tensor
    offset: Tensor
    """What the gauge, which learns from simulation alone, misreads on the real rig."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("whitening", torch.eye(inputs))
        self.register_buffer("offset", torch.zeros(_CONDITIONS))
        self.sense, self.tune = nn.Linear(inputs, _WIDE), nn.Linear(_CONDITIONS, _WIDE, bias=False)
        self.realism = nn.Parameter(torch.zeros(_WIDE))
        self.decide = nn.Sequential(nn.SiLU(inplace=True), *_layers(_WIDE, _NARROW, _NARROW, 6))
        self.disguise = nn.Sequential(*_layers(3, 32, 3))
        """How far the real side misreads the twin's colours, which is no fault of its own. Used only in training."""
        self.survey = nn.Sequential(*_layers(inputs, 64, 64, _POOLED))
        self.conclude = nn.Sequential(*_layers(_POOLED, 64, _CONDITIONS))

    def gauge(self, features: Tensor) -> Tensor:
        """The conditions, as `encode` gives them, from a sample of a scene's pixels: (..., pixels, inputs)."""
        return self.conclude(self.survey((features - self.centre) @ self.whitening).mean(-2)) - self.offset

    def forward(self, features: Tensor, conditions: Tensor, real: Tensor | float = 1.0) -> Tensor:
        """Each pixel's opponent colour, and how unsure each of the three is, as a logarithm.

        Told whether a pixel is `real`, the model takes the shape of the response from the twin, which shows it
        every colour, and the fine print from the rig, which shows it few.
        """
        weight = self.sense.weight @ self.whitening.T  # Folded, so that the pixels pass through one product less.
        bias = self.sense.bias - weight @ self.centre + self.tune(conditions * _STEERING) + 5 * real * self.realism
        if features.ndim > 2:
            return self.decide((features @ weight.T).add_(bias.unsqueeze(-2)))
        # The whitening needs full precision, whatever the later layers have.
        precision = next(self.decide.parameters()).dtype
        parts = (self.decide(torch.addmm(bias, part, weight.T).to(precision)) for part in features.split(_AT_ONCE))
        return torch.cat(list(parts)).float()


def encode(conditions: Tensor) -> Tensor:
    """`Conditions` on scales of about 1."""
    ambient, log_threshold_ratio, lateness, *tints = conditions.unbind(-1)
    encoded = 2.5 * (ambient / 0.06).log1p() - 1, 5 * log_threshold_ratio, 2.5 * lateness
    return torch.stack([*encoded, *(8 * ambient * tint for tint in tints)], dim=-1)


def decode(encoded: Tensor) -> Tensor:
    ambient, log_threshold_ratio, lateness, *tints = encoded.unbind(-1)
    ambient = 0.06 * ((ambient + 1).clamp(min=0.01) / 2.5).expm1()
    return torch.stack(
        [ambient, log_threshold_ratio / 5, lateness / 2.5, *(tint / (8 * ambient) for tint in tints)], dim=-1
    )


def to_opponent(srgb: Tensor) -> Tensor:
    return (srgb - 0.5) @ _OPPONENT.T


def from_opponent(opponent: Tensor) -> Tensor:
    return opponent @ _OPPONENT + 0.5


def train_conditions(model: PixelModel, simulated: Samples, steps: int) -> None:
    rows = torch.from_numpy(simulated.features[:, :, 0]).flatten(0, 1).flatten(1)
    spread = rows.std(0) + 0.02
    values, vectors = torch.linalg.eigh((rows / spread).T.cov())
    model.centre, model.whitening = rows.mean(0), vectors / spread[:, None] / (values.relu() + 0.1).pow(0.4)

    def loss() -> Tensor:
        features, _, conditions = _draw(simulated, scenes=8, groups=48, members=6)
        misses = smooth_l1_loss(model.gauge(features.flatten(1, 2)), conditions, reduction="none", beta=0.1)
        # Other thresholds look much like another room, and are far rarer. So they may not sway the other readings.
        return (misses * (_usual(decode(conditions))[:, None] | ~_STEERING)).mean()

    optimise([*model.survey.parameters(), *model.conclude.parameters()], loss, steps, 6e-3)


def train_colour(
    model: PixelModel,
    simulated: Samples,
    real: Samples | None,
    steps: int,
    rate: float = 6e-3,
    mix_domains: bool = False,
) -> None:
    """Half of each batch is real, if any is.

    With `posing`, most of the rest poses as real. That teaches the real side other rooms, at some cost in this one.
    """
    simulated = Samples(*(field[_usual(simulated.conditions)] for field in simulated))
    sources, places = [simulated, real] if real else [simulated], torch.arange(_BATCH)[:, None]
    is_real = places >= (_BATCH // 2 if real else 0)
    poses = ~is_real & (places % 3 > 0) & mix_domains

    def loss() -> Tensor:
        parts = (_draw(samples, _BATCH // len(sources), groups=1, members=8) for samples in sources)
        features, colours, conditions = map(torch.cat, zip(*parts, strict=True))
        misread = conditions + 0.1 * torch.randn(conditions.shape)
        colour, log_error = model(features[:, 0], misread, is_real | poses).split(3, dim=-1)
        true = to_opponent(colours[:, 0])
        shift = 0.2 * model.disguise(3 * true[:, :1]) * poses[..., None]
        miss = colour - true - shift
        surprise = (log_error + 0.5 * (miss.detach() * (3 - log_error).exp()).square().clamp(max=50)).mean()
        # Neighbours will be averaged, which removes noise and leaves bias. So bias must cost more.
        error = (0.25 * miss.square().mean((1, 2)) + miss.mean(1).square().mean(1) + 1e-4).sqrt().mean()
        return 10 * (error + shift.square().mean()) + 0.03 * surprise + 8e-4 * model.sense.weight.square().sum()

    taught = (model.sense, model.tune, model.decide, model.disguise)
    optimise([model.realism, *(parameter for layer in taught for parameter in layer.parameters())], loss, steps, rate)


def _usual(conditions: Any) -> Any:
    return abs(conditions[:, Conditions._fields.index("log_threshold_ratio")]) < 0.1


def _draw(samples: Samples, scenes: int, groups: int, members: int) -> tuple[Tensor, Tensor, Tensor]:
    features, colours, conditions = map(torch.from_numpy, samples)
    scene, group = torch.randint(len(features), (scenes, 1)), torch.randint(GROUPS, (scenes, groups))
    first = int(torch.randint(features.shape[2] - members + 1, ()))
    chosen = scene, group, slice(first, first + members)
    return features[chosen].flatten(3), colours[chosen], encode(conditions[scene[:, 0]])


def _layers(*widths: int) -> list[nn.Module]:
    layers: list[tuple[nn.Module, nn.Module]] = [
        (nn.Linear(a, b), nn.SiLU(inplace=True)) for a, b in zip(widths, widths[1:], strict=False)
    ]
    return [layer for pair in layers for layer in pair][:-1]
