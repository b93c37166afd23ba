"""The training loop: rounds of simulating and learning, each a function of the seed and the one before."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.errors import require
from evcolor_ros.core.output import require_free
from evcolor_ros.core.stored import StoredFormat
from evcolor_ros.core.tensors import to_arrays
from evcolor_ros.synthesis.network import Network
from evcolor_ros.synthesis.weights import WEIGHTS, choose_device
from evcolor_ros.training.episodes import Episodes, simulate_episodes
from evcolor_ros.training.loss import EpisodeLoss
from evcolor_ros.training.materials import gather_materials
from evcolor_ros.training.optimiser import Optimiser
from evcolor_ros.training.settings import Recipe

CHECKPOINT = StoredFormat("evcolor training checkpoint", version=1)


def train(
    recipe: Recipe, out: Path, *, device: str = "auto", resume: bool = False, overwrite: bool = False
) -> Iterator[tuple[int, float]]:
    """Yield the number of each finished round and its mean PSNR. After the last, `out` holds the weights."""
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    require_free(out, overwrite)
    require(
        resume or overwrite or not checkpoint.exists(),
        f"{checkpoint} holds an unfinished run. Continue it with --resume, or start again with --overwrite.",
    )
    trainer = Trainer(recipe, choose_device(device))
    for index in range(trainer.restore(checkpoint) if resume else 0, recipe.rounds):
        psnr = trainer.run_round(index)
        trainer.save(checkpoint, rounds_done=index + 1)
        yield index + 1, psnr
    WEIGHTS.save(out, to_arrays(trainer.network.state_dict()), {"recipe": _describe(recipe)}, overwrite)
    checkpoint.unlink()


class Trainer:
    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        self.network = Network().to(device)
        self._recipe, self._device = recipe, device
        self._materials = gather_materials(recipe.videos, min(recipe.episodes, 384), recipe.seed, device)
        self._optimiser = Optimiser(self.network)
        self._loss: Any = None

    def run_round(self, index: int) -> float:
        recipe = self._recipe
        random = np.random.default_rng([recipe.seed, index])
        episodes = self._simulate(random)
        batches = recipe.episodes // recipe.batch
        order = [random.permutation(recipe.episodes)[: batches * recipe.batch] for _ in range(recipe.passes)]
        steps = torch.from_numpy(np.concatenate(order)).to(self._device).view(-1, recipe.batch)
        total = torch.zeros((), device=self._device)
        for step, chosen in enumerate(steps):
            batch = Episodes(*(field[chosen] for field in episodes))
            for axis in (-1, -2):
                batch = batch.mirrored(axis) if random.integers(2) else batch
            total += self._learn(batch, progress=(index + step / len(steps)) / recipe.rounds)
        require(total.isfinite(), "Training diverged. Try another --seed.")
        return total.item() / len(steps)

    def save(self, path: Path, rounds_done: int) -> None:
        parts = {"network": self.network.state_dict(), "optimiser": self._optimiser.state()}
        tensors = {f"{part}/{name}": value for part, state in parts.items() for name, value in state.items()}
        notes = {"recipe": _describe(self._recipe), "rounds_done": str(rounds_done)}
        CHECKPOINT.save(path, to_arrays(tensors), notes, overwrite=True)

    def restore(self, path: Path) -> int:
        """Return the number of rounds already done."""
        arrays, notes = CHECKPOINT.load(path)
        require(
            notes["recipe"] == _describe(self._recipe), f"{path} was started with other settings: {notes['recipe']}"
        )
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}}
        for key, array in arrays.items():
            part, name = key.split("/")
            parts[part][name] = torch.from_numpy(array)
        self.network.load_state_dict(parts["network"])
        self._optimiser.restore(parts["optimiser"])
        return int(notes["rounds_done"])

    def _simulate(self, random: np.random.Generator) -> Episodes:
        recipe, at_once = self._recipe, 1024 if self._device.type == "cuda" else 16
        counts = [min(at_once, recipe.episodes - done) for done in range(0, recipe.episodes, at_once)]
        lots = [simulate_episodes(self._materials, n, recipe.size, int(random.integers(2**62))) for n in counts]
        return Episodes(*map(torch.cat, zip(*lots, strict=True)))

    def _learn(self, batch: Episodes, progress: float) -> Tensor:
        if self._loss is None:
            on_gpu = self._device.type == "cuda"
            self._loss = EpisodeLoss(self.network, compiled=on_gpu)
            if on_gpu:
                # The network is so small that launching its kernels one by one would take longer than running them.
                torch.backends.cudnn.benchmark = True
                self._loss = torch.cuda.make_graphed_callables(self._loss, tuple(batch))
        loss, psnr = self._loss(*batch)
        loss.backward()
        self._optimiser.step(progress)
        return psnr.detach()


def _describe(recipe: Recipe) -> str:
    return json.dumps({**asdict(recipe), "videos": [path.name for path in recipe.videos]})
