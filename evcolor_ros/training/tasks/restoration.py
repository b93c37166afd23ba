"""Trains the two restoration networks on simulated clips. Each round is a function of the seed and the round before."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import require_free
from evcolor_ros.synthesis.restoration.pixel_ops import Observation
from evcolor_ros.synthesis.restoration.reconstruction_network import Memory
from evcolor_ros.synthesis.restoration.weights import RestorationNetworks, load_networks, save_networks
from evcolor_ros.training.data.assets import Assets, gather_assets
from evcolor_ros.training.data.restoration_blur import BlurExample, blur_example
from evcolor_ros.training.data.restoration_clips import SimulatedClips, simulate_clips
from evcolor_ros.training.data.restoration_streams import ClipPlayer, ReconstructionExample
from evcolor_ros.training.tasks.optimiser import Optimiser

_RECONSTRUCTION_ROUNDS = 17
_DEBLUR_ROUNDS = 9
ROUNDS = _RECONSTRUCTION_ROUNDS + _DEBLUR_ROUNDS

_STEPS_PER_ROUND = 750
_CLIPS_PER_ROUND = 150
_GENERATED_TEXTURES = 256
# The shares of the clips that are from a fixed camera. Events show nothing of its background to reconstruct.
_RECONSTRUCTION_FIXED_SHARE = 0.12
_DEBLUR_FIXED_SHARE = 0.4
_LEARNING_RATE_SCALE = 1.2
_SIZE = 128
_BATCH = 8
_STREAMS = 40
"""Each batch advances a few of this many streams, so that one batch is unlike the next."""
_SCALE_WEIGHTS = (0.15, 0.25, 0.3, 0.2, 0.1)
"""How much the edges count at full size, at half size, and so on."""
_FINE_SCALES = 2
_NEGLIGIBLE_GRADIENT_POWER = 2e-4
_NEGLIGIBLE_SQUARED_ERROR = 4e-5
"""44 dB. An example that is already this good gets no more effort."""


def train_restoration(
    videos: Sequence[Path], out: Path, seed: int, *, resume: bool, overwrite: bool, effort: float = 1.0
) -> Iterator[float]:
    """Yield the mean loss of each of the ROUNDS that is still to do. After the last, `out` holds the weights.

    `effort` scales the work in each round.
    """
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    require_free(out, overwrite)
    require(
        resume or overwrite or not checkpoint.exists(),
        f"{checkpoint} holds an unfinished run. Continue it with --resume, or start again with --overwrite.",
    )
    recipe = json.dumps({"videos": [path.name for path in videos], "seed": seed, "length": effort})
    torch.manual_seed(seed)
    networks = RestorationNetworks()
    first_round = 0
    if resume:
        networks, notes = load_networks(checkpoint)
        require(notes.get("recipe") == recipe, f"{checkpoint} was started with other settings: {notes.get('recipe')}")
        first_round = int(notes["rounds_done"])

    assets = gather_assets(videos, math.ceil(_GENERATED_TEXTURES * effort), seed, torch.device("cpu"))
    for index in range(first_round, ROUNDS):
        loss = train_round(networks, assets, index, seed, effort)
        save_networks(networks, checkpoint, {"recipe": recipe, "rounds_done": str(index + 1)}, overwrite=True)
        yield loss
    save_networks(networks, out, {"recipe": recipe}, overwrite)
    checkpoint.unlink()


def train_round(networks: RestorationNetworks, assets: Assets, index: int, seed: int, effort: float) -> float:
    """Simulate new clips and learn from them. The first rounds train reconstruction, and the rest deblurring."""
    random = np.random.default_rng([seed, index])
    simulate = partial(simulate_clips, assets, math.ceil(_CLIPS_PER_ROUND * effort), _SIZE, int(random.integers(2**62)))
    network: nn.Module
    if index < _RECONSTRUCTION_ROUNDS:
        network = networks.reconstruction
        rounds_done = index
        rounds = _RECONSTRUCTION_ROUNDS
        losses = _reconstruction_losses(network, simulate(_RECONSTRUCTION_FIXED_SHARE), random)
    else:
        network = networks.deblur
        rounds_done = index - _RECONSTRUCTION_ROUNDS
        rounds = _DEBLUR_ROUNDS
        losses = _deblur_losses(network, simulate(_DEBLUR_FIXED_SHARE), random)

    optimiser = Optimiser(network, _LEARNING_RATE_SCALE)
    steps = math.ceil(_STEPS_PER_ROUND * effort)
    total = 0.0
    for step, loss in enumerate(islice(losses, steps)):
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step(progress=(rounds_done + step / steps) / rounds)
        total += loss.item()
    require(math.isfinite(total), "Training diverged. Try another --seed.")
    return total / steps


def _reconstruction_losses(network: nn.Module, clips: SimulatedClips, random: Generator) -> Iterator[Tensor]:
    """The loss of one batch after another. The network gets its own earlier output, but no gradient through it."""
    streams = [ClipPlayer(clips, random) for _ in range(_STREAMS)]
    while True:
        streams = [ClipPlayer(clips, random) if stream.has_ended else stream for stream in streams]
        chosen = [streams[index] for index in random.permutation(_STREAMS)[:_BATCH]]
        step = ReconstructionExample(*map(torch.stack, zip(*(stream.step() for stream in chosen), strict=True)))
        memory = Memory(*map(torch.cat, zip(*(stream.memory for stream in chosen), strict=True)))
        seen = Observation(step.keyframe_luma, step.keyframe_weight, step.keyframe_clipped)
        with torch.autocast("cpu", torch.bfloat16):
            memory, flow = network(memory, step.events, seen)
        for index, stream in enumerate(chosen):
            stream.memory = Memory(*(field[index, None].detach() for field in memory))

        error = (memory.luma - step.truth).abs()
        yield (
            _edge_loss(memory.luma, step.truth)
            + 1.5 * error.mean()
            + 0.15 * _flow_loss(flow, step.flow)
            + 0.03 * _uncertainty_loss(memory.log_error, error)
        )


def _deblur_losses(network: nn.Module, clips: SimulatedClips, random: Generator) -> Iterator[Tensor]:
    """The loss of one batch after another."""
    while True:
        batch = BlurExample(*map(torch.stack, zip(*(blur_example(clips, random) for _ in range(_BATCH)), strict=True)))
        with torch.autocast("cpu", torch.bfloat16):
            sharp = network(batch.keyframe, batch.background, batch.log_changes, batch.elapsed)
        error = (sharp.intensity - batch.truth).abs()
        # The logarithm, as in PSNR, keeps the most blurred examples from drowning the others.
        log_squared_error = (error.square().mean((1, 2, 3)) + _NEGLIGIBLE_SQUARED_ERROR).log().mean()
        yield (
            0.25 * log_squared_error
            + 0.3 * _edge_loss(sharp.intensity, batch.truth)
            + 0.1 * _flow_loss(sharp.flow, batch.flow)
            + 0.03 * _uncertainty_loss(sharp.log_error, error)
        )


def _edge_loss(picture: Tensor, truth: Tensor) -> Tensor:
    """The squared error of the gradients at several scales, relative to their power.

    At coarse scales the picture's own power counts too, as in SSIM, so the network does not fade out shapes that it is
    unsure of. At fine scales that would reward invented texture.
    """
    loss = picture.new_zeros(())
    for scale, weight in enumerate(_SCALE_WEIGHTS):
        ours, true = _gradients(picture), _gradients(truth)
        power = (
            (true if scale < _FINE_SCALES else ours).square().mean(1)
            + true.square().mean(1)
            + _NEGLIGIBLE_GRADIENT_POWER
        )
        loss = loss + weight * ((ours - true).square().mean(1) / power).mean()
        picture, truth = avg_pool2d(picture, 2), avg_pool2d(truth, 2)
    return loss


def _gradients(picture: Tensor) -> Tensor:
    return torch.cat([picture.diff(dim=2).flatten(1), picture.diff(dim=3).flatten(1)], dim=1)


def _flow_loss(flow: Tensor, truth: Tensor) -> Tensor:
    """Relative to each example's own motion, plus a pixel."""
    return ((flow - truth).abs().mean((1, 2, 3)) / (truth.abs().mean((1, 2, 3)) + 1)).mean()


def _uncertainty_loss(log_error: Tensor, error: Tensor) -> Tensor:
    """The negative log-likelihood of a Laplace distribution. It does not change the picture."""
    return (error.detach() * (-log_error).exp() + log_error).mean()
