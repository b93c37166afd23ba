"""The shipped flicker weights: the denoiser, and for each shipped pattern a pixel model for an unknown rig."""

from collections.abc import Iterator, Sequence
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
from evcolor_ros.flicker.estimators.denoiser import Denoiser
from evcolor_ros.flicker.estimators.features import PER_STEP
from evcolor_ros.flicker.estimators.pixel_mlp import PixelModel, encode, to_opponent, train_colour, train_conditions
from evcolor_ros.flicker.estimators.weights import FLICKER_WEIGHTS
from evcolor_ros.flicker.fitting.samples import simulate_samples
from evcolor_ros.flicker.fitting.sensor_fit import UNKNOWNS, Conditions, RigModel
from evcolor_ros.flicker.fitting.train import optimise
from evcolor_ros.torch_utils import to_arrays
from evcolor_ros.training.data.assets import Assets, gather_materials

_SIDE = 64
_DAVIS_PIXEL_RATE, _UNLIMITED = 12e6 / (346 * 260), 1e9
_RIGS = ("fast",) * 7 + ("medium",) * 2 + ("slow", "paper", "paper")
STAGES = len(SHIPPED) + len(_RIGS) + 1


def train_flicker(videos: Sequence[Path], out: Path, seed: int, overwrite: bool, effort: float = 1.0) -> Iterator[None]:
    """Yield after each of the `STAGES`. `effort` scales the amount of data and the number of steps."""
    require_free(out, overwrite)
    torch.manual_seed(seed)
    random, networks = np.random.default_rng(seed), nn.ModuleDict()
    for name in SHIPPED:
        networks[name] = _pixel_model(partial(_any_rig, Pattern.load(name), 0.4), random, effort)
        yield
    materials, examples = gather_materials(videos, 1 + int(128 * effort), seed, torch.device("cpu")), []
    for name in _RIGS:
        rig_model = _any_rig(Pattern.load(name), 0.7, random)
        model = _pixel_model(partial(_same_rig, rig_model), random, 0.6 * effort)
        examples += [
            _example(rig_model, model, _picture(materials, random), random) for _ in range(1 + int(300 * effort))
        ]
        yield
    pixels, truth = map(torch.stack, zip(*examples, strict=True))
    networks["denoiser"] = _denoiser(pixels, truth, 1 + int(9000 * effort))
    FLICKER_WEIGHTS.save(out, to_arrays(networks.state_dict()), {}, overwrite)
    yield


def _any_rig(pattern: Pattern, variety: float, random: Generator) -> RigModel:
    """Behind a slow readout the thresholds are high, as they must be. Behind a fast one they are low."""
    limited = random.random() < 0.5 and pattern.name != "paper"
    typical = RigModel.typical(pattern, _DAVIS_PIXEL_RATE if limited else _UNLIMITED)
    rig_model = typical.varied(variety * random.standard_normal(UNKNOWNS).clip(-1.5, 1.5))
    threshold = random.uniform(0.27, 0.38) if limited else random.uniform(0.12, 0.3)
    speed = rig_model.params.speed * random.uniform(0.35, 1.2)
    return replace(
        rig_model, params=rig_model.params._replace(on_threshold=threshold, off_threshold=threshold, speed=speed)
    )


def _same_rig(rig_model: RigModel, _: Generator) -> RigModel:
    return rig_model


def _pixel_model(rig: "partial[RigModel]", random: Generator, effort: float) -> PixelModel:
    samples = simulate_samples(rig, 8 + int(400 * effort), 0.03, int(random.integers(2**62)))
    model = PixelModel(samples.features.shape[3] * PER_STEP)
    train_conditions(model, samples, 1 + int(600 * effort))
    train_colour(model, samples, None, 1 + int(4000 * effort))
    return model


def _picture(materials: Assets, random: Generator) -> Floats:
    """A crop of a video or a texture with its colours shaken up, or a chart of flat patches."""
    if random.random() < 0.2:
        side = int(random.integers(6, 60))
        picture = chart(random.random((_SIDE // side + 2,) * 2 + (3,)), random.random() ** 3, side)
    else:
        source = materials.clips[:, 0] if random.random() < 0.8 else materials.textures
        side = int(random.integers(_SIDE, 200))
        frame = source[random.integers(len(source))].permute(1, 2, 0).numpy()
        picture = cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)[..., random.permutation(3)] / 255
        grey = picture.mean(2, keepdims=True)
        picture = (grey + (picture - grey) * random.uniform(0.7, 2.2)).clip(0, 1)
        picture = picture ** np.exp(random.normal(0.1, 0.25) + random.normal(0, 0.3, 3) * random.integers(2))
    top, left = random.integers(len(picture) - _SIDE + 1, size=2)
    return picture[top : top + _SIDE, left : left + _SIDE].astype(np.float32)


@torch.no_grad()
def _example(rig_model: RigModel, model: PixelModel, picture: Floats, random: Generator) -> tuple[Tensor, Tensor]:
    conditions = Conditions(rig_model.ambient, 0.0, random.normal(0, 0.2))
    features = rig_model.simulate(picture.reshape(-1, 3), conditions, int(random.integers(2**62))).values
    pixels = model(torch.from_numpy(features).flatten(1), encode(torch.tensor(conditions)))
    # The twin fills its sensor column by column.
    return pixels.view(_SIDE, _SIDE, -1).transpose(0, 1), to_opponent(torch.from_numpy(picture)).transpose(0, 1)


def _denoiser(pixels: Tensor, truth: Tensor, steps: int) -> Denoiser:
    denoiser = Denoiser().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss() -> Tensor:
        chosen, flips = torch.randint(len(pixels), (8,)), [axis for axis in (1, 2) if torch.rand(()) < 0.5]
        miss = denoiser(pixels[chosen].flip(flips)) - truth[chosen].flip(flips)
        return (miss.square().mean((1, 2, 3)) + 2e-5).log().mean()

    optimise(denoiser.parameters(), loss, steps, 3e-3)
    return denoiser
