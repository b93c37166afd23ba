"""Trains the two small networks of the timing estimator.

Both train on whitened features, which converges several times faster. The whitening is then folded into the first
layer, so that inference does not know of it.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from evcolor_ros.flicker.estimators.conditions import CONDITION_COUNT, THRESHOLD, ConditionEstimator, encode
from evcolor_ros.flicker.estimators.layers import mlp_layers
from evcolor_ros.flicker.estimators.pixel_mlp import LOG_SIGMA_OFFSET, PixelMlp, to_opponent
from evcolor_ros.flicker.fitting.base import ProgressCallback, ignore_progress
from evcolor_ros.flicker.fitting.samples import GROUPS, Samples

_WARM_UP_STEPS = 50
_LEARNING_RATE = 6e-3
_BATCH_GROUPS = 96
_USUAL_THRESHOLD_CHANGE = 0.1  # As a log ratio. Beyond it a cycle is refused, so its colours do not matter.
_CONDITION_NOISE = 0.1  # The error of the estimated conditions, encoded, that the colour model must put up with.
_DOMAIN_EMBEDDING_GAIN = 5  # So that this one vector learns as fast as a whole layer.
_DOMAIN_OFFSET_GAIN = 0.2
_NOISE_WEIGHT = 0.25  # Neighbours will be averaged, which removes noise and leaves bias. So bias must cost more.
_SIGMA_WEIGHT = 0.003
_INPUT_WEIGHT_DECAY = 8e-5
_NOT_THRESHOLD = torch.arange(CONDITION_COUNT) != THRESHOLD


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

    @torch.no_grad()
    def fold_into(self, layer: nn.Linear) -> None:
        """Turn a layer on whitened features into the same function of raw ones."""
        layer.weight.copy_(layer.weight @ self.matrix.T)
        layer.bias.sub_(layer.weight @ self.centre)


class _Batches:
    """Draws random groups of pixels from samples."""

    def __init__(self, samples: Samples, whitening: Whitening) -> None:
        self._features = (torch.from_numpy(samples.features) - whitening.centre) @ whitening.matrix
        self._colours = to_opponent(torch.from_numpy(samples.colours))
        self._conditions = encode(torch.from_numpy(samples.conditions))

    def draw(self, scenes: int, groups: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Features and opponent colours, (scenes, groups, MEMBERS, ...), and each scene's conditions and index."""
        scene = torch.randint(len(self._features), (scenes,))
        group = torch.randint(GROUPS, (scenes, groups))
        chosen = scene[:, None], group
        return self._features[chosen], self._colours[chosen], self._conditions[scene], scene


def train_conditions(
    simulated: Samples, whitening: Whitening, steps: int, progress: ProgressCallback = ignore_progress
) -> ConditionEstimator:
    estimator = ConditionEstimator(len(whitening.centre))
    batches = _Batches(simulated, whitening)
    # Other thresholds look much like another room, and are far rarer. So they may not sway the other readings.
    counts = _has_usual_thresholds(simulated)[:, None] | ~_NOT_THRESHOLD

    def loss() -> Tensor:
        features, _, conditions, scene = batches.draw(scenes=8, groups=36)
        errors = smooth_l1_loss(estimator(features.flatten(1, 2)), conditions, reduction="none", beta=0.1)
        return (errors * counts[scene]).mean()

    optimise(estimator.parameters(), loss, steps, _LEARNING_RATE, progress)
    whitening.fold_into(estimator.encoder[0])  # type: ignore[arg-type]
    return estimator


class ColourTrainer(nn.Module):
    """Trains a `PixelMlp` on simulated samples, which cover every colour, and real ones, which are exact but few.

    The network is told which of the two a sample is, by a learned vector added to its first layer. So it takes the
    shape of the response from the simulation and the details from the rig. Inference always says "real".
    """

    def __init__(self, simulated: Samples, whitening: Whitening) -> None:
        super().__init__()
        self._whitening = whitening
        usual = _has_usual_thresholds(simulated).numpy()
        self._simulated = _Batches(Samples(*(field[usual] for field in simulated)), whitening)
        self.model = PixelMlp(len(whitening.centre))
        self.domain_embedding = nn.Parameter(torch.zeros(self.model.input.out_features))
        self.domain_offset = nn.Sequential(*mlp_layers(3, 32, 3))
        """The colour offset between simulated and real samples, as a function of the colour."""

    def train_colour(
        self,
        real: Samples | None,
        steps: int,
        learning_rate: float = _LEARNING_RATE,
        mix_domains: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> PixelMlp:
        """Train on from the last call, and return a copy for inference. Half of each batch is real, if any is.

        With `mix_domains`, two thirds of the simulated half are labelled real too. That teaches the real side other
        rooms, at some cost in this one.
        """
        sources = [self._simulated] if real is None else [self._simulated, _Batches(real, self._whitening)]
        place = torch.arange(_BATCH_GROUPS).view(-1, 1, 1)
        is_real = place >= (0 if real is None else _BATCH_GROUPS // 2)
        is_relabelled = ~is_real & (place % 3 > 0) & mix_domains
        domain = _DOMAIN_EMBEDDING_GAIN * (is_real | is_relabelled)

        def loss() -> Tensor:
            parts = [source.draw(_BATCH_GROUPS // len(sources), groups=1) for source in sources]
            features, truth, conditions, _ = map(torch.cat, zip(*parts, strict=True))
            truth = truth[:, 0]
            conditions = _NOT_THRESHOLD * (conditions + _CONDITION_NOISE * torch.randn(conditions.shape))
            bias = self.model.condition_input(conditions)[:, None] + domain * self.domain_embedding
            colour, log_sigma = self.model.mlp(self.model.input(features[:, 0]) + bias).split(3, dim=-1)

            offset = _DOMAIN_OFFSET_GAIN * self.domain_offset(3 * truth[:, :1]) * is_relabelled
            error = colour - truth - offset  # (groups, MEMBERS, 3)
            noise_and_bias = _NOISE_WEIGHT * error.square().mean((1, 2)) + error.mean(1).square().mean(1)
            colour_loss = (noise_and_bias + 1e-4).sqrt().mean() + offset.square().mean()
            sigmas_off = error.detach() * (LOG_SIGMA_OFFSET - log_sigma).exp()
            sigma_loss = (log_sigma + 0.5 * sigmas_off.square().clamp(max=50)).mean()
            weight_loss = self.model.input.weight.square().sum()
            return colour_loss + _SIGMA_WEIGHT * sigma_loss + _INPUT_WEIGHT_DECAY * weight_loss

        optimise(self.parameters(), loss, steps, learning_rate, progress)
        return self._for_inference()

    @torch.no_grad()
    def _for_inference(self) -> PixelMlp:
        model = deepcopy(self.model)
        self._whitening.fold_into(model.input)
        model.input.bias.add_(_DOMAIN_EMBEDDING_GAIN * self.domain_embedding)
        model.condition_input.weight.mul_(_NOT_THRESHOLD)
        return model


def _has_usual_thresholds(samples: Samples) -> Tensor:
    return torch.from_numpy(samples.conditions[:, THRESHOLD]).abs() < _USUAL_THRESHOLD_CHANGE
