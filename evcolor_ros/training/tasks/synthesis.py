"""How our network learns: from simulated cameras and, half the time if there are any, from recordings."""

from typing import Any, cast

import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.training.data.assets import gather_materials
from evcolor_ros.training.data.clips import gather_clips
from evcolor_ros.training.data.recorded import recorded_episodes
from evcolor_ros.training.data.simulated import Sequences, simulate_episodes
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Batch, Task
from evcolor_ros.training.tasks.loss import EpisodeLoss
from evcolor_ros.training.tasks.optimiser import Optimiser

_FINE_TUNING_RATE = 0.15
_VALIDATION_EPISODES = 48


class DefaultCourse(Task):
    network: Network

    def __init__(self, recipe: TrainConfig, team: ProcessGroup) -> None:
        super().__init__(recipe, team)
        self.network = cast(Network, self.initial(Network) or Network()).to(team.device)
        self._optimiser = Optimiser(self.network, _FINE_TUNING_RATE if recipe.init else 1)
        self.optimisers = self._optimiser.parts
        self._materials = gather_materials(recipe.videos, min(recipe.episodes, 384), recipe.seed, team.device)
        self._clips = gather_clips(recipe.split[0], recipe.span, 2, recipe.seed)
        held_out = gather_clips(recipe.split[1], (0, 1), 2, recipe.seed)
        self._held_out = recorded_episodes(held_out, _VALIDATION_EPISODES, recipe.size, 0) if held_out else None
        self._loss: Any = None

    def examples(self, count: int, seed: int) -> Batch:
        # Fine-tuning on recordings alone is a wish to specialise. With videos too, simulation keeps it general.
        recorded = 0 if not self._clips else count if self.recipe.init and not self.recipe.videos else count // 2
        lots = (
            [simulate_episodes(self._materials, count - recorded, self.recipe.size, seed)] if count > recorded else []
        )
        lots += [recorded_episodes(self._clips, recorded, self.recipe.size, seed)] if recorded else []
        return [torch.cat([field.to(self.team.device) for field in fields]) for fields in zip(*lots, strict=True)]

    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        episodes = Sequences(*batch)
        for axis in (-1, -2):
            episodes = episodes.mirrored(axis) if random.integers(2) else episodes
        if self._loss is None:
            on_gpu = self.team.device.type == "cuda"
            self._loss = EpisodeLoss(self.network, compiled=on_gpu, precision=self.precision)
            if on_gpu:
                # The network is so small that launching its kernels one by one would take longer than running them.
                torch.backends.cudnn.benchmark = True
                self._loss = torch.cuda.make_graphed_callables(self._loss, tuple(episodes))
        loss, psnr = self._loss(*episodes)
        loss.backward()
        self.team.average_gradients(self.network.parameters())
        self._optimiser.step(progress)
        return cast(Tensor, psnr.detach())

    @torch.no_grad()
    def validate(self) -> float | None:
        if self._held_out is None:
            return None
        return float(EpisodeLoss(self.network, compiled=False)(*(f.to(self.team.device) for f in self._held_out))[1])
