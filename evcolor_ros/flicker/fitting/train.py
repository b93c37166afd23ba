"""Trains the two small networks of the timing estimator.

Both train on whitened features, which converges several times faster. The whitening is then folded into the first
layer, so that inference does not know of it.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from evcolor_ros.flicker.estimators.conditions import CONDITION_COUNT, PHASE, THRESHOLD, ConditionEstimator, encode
from evcolor_ros.flicker.estimators.pixel_mlp import (
    LOG_SIGMA_OFFSET,
    OUTPUT_SPLIT,
    VARIED_SCENE,
    PixelMlp,
    colour_statistics,
    to_opponent,
)
from evcolor_ros.flicker.fitting.base import ProgressCallback, ignore_progress
from evcolor_ros.flicker.fitting.samples import GROUPS, MEMBERS, Samples

_WARM_UP_STEPS = 50
_LEARNING_RATE = 6e-3

_CONDITION_BATCH_SCENES = 24
_USUAL_THRESHOLD_CHANGE = 0.1  # As a log ratio.

_COLOUR_BATCH_GROUPS = 96
_CONDITION_NOISE = 0.1  # The errors of the estimated context, encoded, that the colour model must put up with.
_STATISTICS_NOISE = 0.2
_DOMAIN_EMBEDDING_GAIN = 5  # So that this one vector learns as fast as a whole layer.
_NOISE_WEIGHT = 0.25  # Neighbours will be averaged, which removes noise and leaves bias. So bias must cost more.
_SIGMA_WEIGHT = 0.003
_STEADY_LIGHT_WEIGHT = 0.02
_INPUT_WEIGHT_DECAY = 1e-5
# The colour model is not told of other thresholds, which are refused, nor of the phase, which has been corrected.
_USED_CONTEXT = torch.tensor([index not in (THRESHOLD, PHASE) for index in range(CONDITION_COUNT + len(VARIED_SCENE))])


def optimise(
    parameters: Iterable[Tensor],
    loss: Callable[[], Tensor],
    steps: int,
    learning_rate: float,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """AdamW, with a short warm-up and then a linear decay."""
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.02, betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        progress(step / steps)
        optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


class Whitening(NamedTuple):
    """whitened = (features - centre) @ matrix"""

    centre: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, samples: Samples) -> "Whitening":
        """Only partial, and regularised, so that directions that hold nothing but noise are not blown up."""
        features = torch.from_numpy(samples.features[:, :, 0]).flatten(0, 1)
        spread = features.std(0) + 0.02
        variances, directions = torch.linalg.eigh((features / spread).T.cov())
        return cls(features.mean(0), directions / spread[:, None] / (variances.relu() + 0.1).pow(0.4))

    def apply(self, samples: Samples) -> Tensor:
        return (torch.from_numpy(samples.features) - self.centre) @ self.matrix

    @torch.no_grad()
    def fold_into(self, layer: nn.Linear) -> None:
        """Turn a layer on whitened features into the same function of raw ones."""
        layer.weight.copy_(layer.weight @ self.matrix.T)
        layer.bias.sub_(layer.weight @ self.centre)


def train_conditions(
    sources: Sequence[Samples], whitening: Whitening, steps: int, progress: ProgressCallback = ignore_progress
) -> ConditionEstimator:
    estimator = ConditionEstimator(len(whitening.centre))
    features = torch.cat([whitening.apply(samples) for samples in sources])
    conditions = torch.cat([torch.from_numpy(samples.conditions) for samples in sources])
    targets = encode(conditions)
    # Other thresholds look much like another room, and are far rarer. So they may not sway the other readings.
    has_usual_thresholds = conditions[:, THRESHOLD, None].abs() < _USUAL_THRESHOLD_CHANGE
    is_scored = has_usual_thresholds | (torch.arange(CONDITION_COUNT) == THRESHOLD)

    def loss() -> Tensor:
        scenes = torch.randint(len(features), (_CONDITION_BATCH_SCENES,))
        pixels = features[scenes[:, None], torch.arange(GROUPS), torch.randint(MEMBERS, (GROUPS,))]
        errors = smooth_l1_loss(estimator(pixels), targets[scenes], reduction="none", beta=0.1)
        return (errors * is_scored[scenes]).mean()

    optimise(estimator.parameters(), loss, steps, _LEARNING_RATE, progress)
    whitening.fold_into(estimator.encoder[0])  # type: ignore[arg-type]
    return estimator


class Groups(NamedTuple):
    """Groups of pixels, ready for training. The first axis of each field counts the groups."""

    features: Tensor
    """Whitened, (groups, MEMBERS, inputs)."""
    colours: Tensor
    """In opponent coordinates, (groups, MEMBERS, 3)."""
    conditions: Tensor
    """Encoded."""
    statistics: Tensor
    """The `colour_statistics` of the group's scene."""
    has_steady_light: Tensor

    @classmethod
    def of(cls, samples: Samples, whitening: Whitening) -> "Groups":
        colours = to_opponent(torch.from_numpy(samples.colours))
        return cls(
            whitening.apply(samples).flatten(0, 1),
            colours.flatten(0, 1),
            encode(torch.from_numpy(samples.conditions)).repeat_interleave(GROUPS, dim=0),
            colour_statistics(colours[:, :, 0]).repeat_interleave(GROUPS, dim=0),
            torch.from_numpy(samples.has_steady_light).flatten(),
        )

    @classmethod
    def join(cls, parts: Iterable["Groups"]) -> "Groups":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def where(self, chosen: Tensor) -> "Groups":
        return Groups(*(field[chosen] for field in self))


class ColourTrainer(nn.Module):
    """Trains a `PixelMlp` on simulated samples, which cover every colour, and real ones, which are exact but few.

    The network is told which of the two a sample is, by a learned vector added to its first layer. So it takes the
    shape of the response from the simulation and the details from the rig. Inference always says "real".
    """

    def __init__(self, whitening: Whitening) -> None:
        super().__init__()
        self._whitening = whitening
        self.model = PixelMlp(len(whitening.centre))
        self.domain_embedding = nn.Parameter(torch.zeros(self.model.input.out_features))

    def train_colour(
        self,
        as_real: Groups,
        as_simulated: Groups | None,
        steps: int,
        learning_rate: float = _LEARNING_RATE,
        progress: ProgressCallback = ignore_progress,
    ) -> PixelMlp:
        """Train on from the last call, and return a copy for inference. Every group is drawn equally often."""
        groups = as_real if as_simulated is None else Groups.join([as_real, as_simulated])
        is_real = torch.arange(len(groups.features)) < len(as_real.features)
        domain = _DOMAIN_EMBEDDING_GAIN * is_real[:, None].float()
        context = torch.cat([groups.conditions, groups.statistics], dim=1) * _USED_CONTEXT
        noise = torch.tensor([_CONDITION_NOISE] * CONDITION_COUNT + [_STATISTICS_NOISE] * len(VARIED_SCENE))
        context_noise = noise * _USED_CONTEXT

        def loss() -> Tensor:
            batch = torch.randint(len(context), (_COLOUR_BATCH_GROUPS,))
            noisy_context = torch.normal(context[batch], context_noise)
            bias = self.model.context_input(noisy_context) + domain[batch] * self.domain_embedding
            outputs = self.model.mlp(self.model.input(groups.features[batch]) + bias[:, None])
            weight_loss = _INPUT_WEIGHT_DECAY * self.model.input.weight.square().sum()
            return _pixel_loss(outputs, groups.colours[batch], groups.has_steady_light[batch]) + weight_loss

        optimise(self.parameters(), loss, steps, learning_rate, progress)
        return self._for_inference()

    @torch.no_grad()
    def _for_inference(self) -> PixelMlp:
        model = deepcopy(self.model)
        self._whitening.fold_into(model.input)
        model.input.bias.add_(_DOMAIN_EMBEDDING_GAIN * self.domain_embedding)
        model.context_input.weight.mul_(_USED_CONTEXT)
        return model


def _pixel_loss(outputs: Tensor, truth: Tensor, has_steady_light: Tensor) -> Tensor:
    """From (groups, MEMBERS, 7), (groups, MEMBERS, 3) and (groups,). Under a steady light, colour is not scored."""
    colour, log_sigma, steady_light = outputs.split(OUTPUT_SPLIT, dim=-1)
    error = colour - truth
    bias_and_noise = error.mean(1).square().mean(1) + _NOISE_WEIGHT * error.square().mean((1, 2))
    colour_loss = (bias_and_noise + 1e-4).sqrt()
    error_in_sigmas = error.detach() * (LOG_SIGMA_OFFSET - log_sigma).exp()
    sigma_loss = (log_sigma + 0.5 * error_in_sigmas.square().clamp(max=50)).mean((1, 2))
    steady_light_loss = binary_cross_entropy_with_logits(steady_light.mean((1, 2)), has_steady_light)
    flicker_lit_loss = (colour_loss + _SIGMA_WEIGHT * sigma_loss) * (1 - has_steady_light)
    return flicker_lit_loss.mean() + _STEADY_LIGHT_WEIGHT * steady_light_loss
