"""Trains the shipped flicker weights: the denoiser, and for each shipped pattern the networks for an unknown rig."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from evcolor_ros.core.files.atomic import require_free
from evcolor_ros.core.image.colour import chart
from evcolor_ros.core.stream import Floats
from evcolor_ros.devices.light.pattern import SHIPPED, Pattern
from evcolor_ros.flicker.estimators.conditions import Conditions, encode
from evcolor_ros.flicker.estimators.denoiser import Denoiser
from evcolor_ros.flicker.estimators.pixel_mlp import to_opponent
from evcolor_ros.flicker.estimators.weights import FLICKER_WEIGHTS
from evcolor_ros.flicker.fitting.rig_model import UNKNOWNS, RigModel
from evcolor_ros.flicker.fitting.samples import CORRECTED_PHASE_ERROR_MS, MIN_JITTER_MS, moving_samples, still_samples
from evcolor_ros.flicker.fitting.train import ColourTrainer, Groups, Whitening, optimise, train_conditions
from evcolor_ros.torch_utils import fastest_precision, to_arrays
from evcolor_ros.training.data.assets import Assets, gather_assets

_SIDE = 64  # Of the denoiser's training pictures, in pixels.
_DAVIS_PIXEL_RATE = 12e6 / (346 * 260)  # The readout's events per second, for each pixel.
_UNLIMITED_PIXEL_RATE = 1e9
_DENOISER_PATTERNS = ("fast",) * 7 + ("medium",) * 2 + ("slow", "paper", "paper")  # A random rig plays each.
# How far the random rigs stray from a typical one, as a share of how far rigs differ.
_PREVIEW_VARIETY = 0.4
_DENOISER_VARIETY = 0.7
# The amounts at an effort of 1.
_SCENES = 400
_CONDITION_STEPS = 600
_COLOUR_STEPS = 2400
_MOVING_STEPS = 600
_TEXTURES = 128
_PICTURES_PER_RIG = 300
_DENOISER_STEPS = 9000

STAGES = len(SHIPPED) + len(_DENOISER_PATTERNS) + 1


def train_flicker(videos: Sequence[Path], out: Path, seed: int, overwrite: bool, effort: float = 1.0) -> Iterator[None]:
    """Yield after each of the `STAGES`. `effort` scales the amount of data and the number of steps."""
    require_free(out, overwrite)
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    networks = nn.ModuleDict()
    for name in SHIPPED:
        networks[name] = _networks(partial(_random_rig, Pattern.load(name), _PREVIEW_VARIETY), effort, random)
        yield

    assets = gather_assets(videos, _scaled(_TEXTURES, effort), seed, torch.device("cpu"))
    examples = []
    for name in _DENOISER_PATTERNS:
        rig_model = _random_rig(Pattern.load(name), _DENOISER_VARIETY, random)
        examples += _denoiser_examples(rig_model, assets, effort, random)
        yield
    noisy, truth = map(torch.stack, zip(*examples, strict=True))
    networks["denoiser"] = _train_denoiser(noisy, truth, _scaled(_DENOISER_STEPS, effort))
    FLICKER_WEIGHTS.save(out, to_arrays(networks.state_dict()), {}, overwrite)
    yield


def _scaled(amount: int, effort: float) -> int:
    return 1 + int(amount * effort)


def _random_rig(pattern: Pattern, variety: float, random: Generator) -> RigModel:
    """Behind a slow readout the thresholds are high, as they must be. Behind a fast one they are low."""
    is_limited = random.random() < 0.5 and pattern.name != "paper"
    typical = RigModel.typical(pattern, _DAVIS_PIXEL_RATE if is_limited else _UNLIMITED_PIXEL_RATE)
    rig_model = typical.varied(variety * random.standard_normal(UNKNOWNS).clip(-1.5, 1.5))
    threshold = random.uniform(0.27, 0.38) if is_limited else random.uniform(0.12, 0.3)
    speed = rig_model.params.speed * random.uniform(0.35, 1.2)
    params = rig_model.params._replace(on_threshold=threshold, off_threshold=threshold, speed=speed)
    return replace(rig_model, params=params)


def _networks(draw_rig: Callable[[Generator], RigModel], effort: float, random: Generator) -> nn.ModuleDict:
    """The networks of a `TimingEstimator`, from simulation alone."""
    scenes = max(_scaled(_SCENES, effort), 8)
    tracked_still, still = still_samples(draw_rig, scenes, MIN_JITTER_MS, random)
    tracked_moving, moving = moving_samples(draw_rig, scenes // 4, MIN_JITTER_MS, random)
    whitening = Whitening.of(tracked_still)
    trainer = ColourTrainer(whitening)
    networks = nn.ModuleDict()
    networks["condition_estimator"] = train_conditions(
        [tracked_still, tracked_moving], whitening, _scaled(_CONDITION_STEPS, effort)
    )
    networks["model"] = trainer.train_colour(Groups.of(still, whitening), None, _scaled(_COLOUR_STEPS, effort))
    networks["moving_model"] = trainer.train_colour(Groups.of(moving, whitening), None, _scaled(_MOVING_STEPS, effort))
    return networks


def _denoiser_examples(
    rig_model: RigModel, assets: Assets, effort: float, random: Generator
) -> list[tuple[Tensor, Tensor]]:
    """Pairs of a `PixelMlp`'s output on this rig, (side, side, 6), and the true opponent colours, (side, side, 3)."""
    _, samples = still_samples(lambda _: rig_model, max(_scaled(_SCENES, effort / 2), 8), MIN_JITTER_MS, random)
    whitening = Whitening.of(samples)
    model = ColourTrainer(whitening).train_colour(
        Groups.of(samples, whitening), None, _scaled(_COLOUR_STEPS, effort / 2)
    )
    model.requires_grad_(False)

    conditions = Conditions(rig_model.ambient)
    encoded = encode(torch.tensor(conditions))
    examples = []
    for _ in range(_scaled(_PICTURES_PER_RIG, effort)):
        picture = _random_picture(assets, random)
        recorded = rig_model.record(picture, conditions, random)
        values = recorded.features(random.normal(0, CORRECTED_PHASE_ERROR_MS)).values
        pixels = torch.from_numpy(values).view(_SIDE * _SIDE, -1)
        outputs = model(pixels, encoded, model.scene_statistics(pixels[::7], encoded))
        examples.append((outputs.view(_SIDE, _SIDE, -1)[..., :6], to_opponent(torch.from_numpy(picture))))
    return examples


def _random_picture(assets: Assets, random: Generator) -> Floats:
    """A chart of flat patches, or a crop of a video or a texture with random saturation and gamma."""
    if random.random() < 0.2:
        patch_side = int(random.integers(6, 60))
        patches = _SIDE // patch_side + 2
        picture = chart(random.random((patches, patches, 3)), random.random() ** 3, patch_side)
    else:
        source = assets.clips[:, 0] if random.random() < 0.8 else assets.textures
        frame = source[random.integers(len(source))].permute(1, 2, 0).numpy()
        side = int(random.integers(_SIDE, 200))
        picture = cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)[..., random.permutation(3)] / 255
        grey = picture.mean(2, keepdims=True)
        picture = (grey + (picture - grey) * random.uniform(0.7, 2.2)).clip(0, 1)
        log_gamma = random.normal(0.1, 0.25) + random.normal(0, 0.3, 3) * random.integers(2)
        picture = picture ** np.exp(log_gamma)
    top, left = random.integers(len(picture) - _SIDE + 1, size=2)
    return picture[top : top + _SIDE, left : left + _SIDE].astype(np.float32)


def _train_denoiser(noisy: Tensor, truth: Tensor, steps: int) -> Denoiser:
    """The loss is the mean log MSE, as in PSNR, so that quiet rigs count as much as noisy ones."""
    denoiser = Denoiser()

    def loss() -> Tensor:
        chosen = torch.randint(len(noisy), (8,))
        flips = [axis for axis in (1, 2) if torch.rand(()) < 0.5]
        with torch.autocast("cpu", enabled=fastest_precision(torch.device("cpu")) == torch.bfloat16):
            denoised = denoiser(noisy[chosen].flip(flips))
        error = denoised - truth[chosen].flip(flips)
        return (error.square().mean((1, 2, 3)) + 2e-5).log().mean()

    optimise(denoiser.parameters(), loss, steps, learning_rate=3e-3)
    return denoiser
