"""How our network learns: from random simulated cameras, from recordings, or from both."""

from typing import cast

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.training.data.assets import gather_assets
from evcolor_ros.training.data.batch import Batch, Episodes, concatenate
from evcolor_ros.training.data.clips import gather_split
from evcolor_ros.training.data.recorded import recorded_episodes
from evcolor_ros.training.data.simulated import simulate_episodes
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.base import Task
from evcolor_ros.training.tasks.loss import SequenceLoss
from evcolor_ros.training.tasks.optimiser import Optimiser

_FINE_TUNING_RATE = 0.15
"""As a share of the learning rate from scratch."""
_VALIDATION_EPISODES = 48
_MAX_GENERATED_TEXTURES = 384
_AVERAGED_SHARE = 0.1
"""The saved weights are a running mean over about this share of the steps so far."""


class SynthesisTask(Task):
    network: Network

    def __init__(self, config: TrainConfig, reading: ReaderConfig, group: ProcessGroup) -> None:
        super().__init__(config, group)
        self.network = (self.initial_network(Network) or Network()).to(group.device)
        self._average = AveragedModel(self.network, avg_fn=_running_mean)
        self.helpers["average"] = self._average
        self._optimiser = Optimiser(self.network, _FINE_TUNING_RATE if config.init else 1)
        self.optimisers = self._optimiser.parts
        self._loss: nn.Module | None = None

        self._clips, held_out = gather_split(config, reading, min_frames=2)
        self._validation = recorded_episodes(held_out, _VALIDATION_EPISODES, config.size, 0) if held_out else None
        # Fine-tuning on recordings alone specialises the network. With videos too, simulation keeps it general.
        self._assets = None
        if config.videos or not (config.init and config.recordings):
            textures = min(config.episodes, _MAX_GENERATED_TEXTURES)
            self._assets = gather_assets(config.videos, textures, config.seed, group.device)

    def examples(self, count: int, seed: int) -> Batch:
        parts: list[Batch] = []
        recorded_count = count
        if self._assets:
            recorded_count = count // 2 if self._clips else 0
            parts.append(simulate_episodes(self._assets, count - recorded_count, self.config.size, seed))
        if recorded_count:
            parts.append(recorded_episodes(self._clips, recorded_count, self.config.size, seed))
        return concatenate(parts, self.group.device)

    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        episodes = Episodes(*batch)
        for axis in (-1, -2):
            if random.integers(2):
                episodes = episodes.mirrored(axis)
        if self._loss is None:
            self._loss = self._training_loss(episodes)
        loss, psnr = self._loss(*episodes)
        loss.backward()
        self._optimiser.step(progress)
        self._average.update_parameters(self.network)
        return psnr.detach()

    @torch.no_grad()
    def validate(self) -> float | None:
        if self._validation is None:
            return None
        _, psnr = SequenceLoss(self.result())(*(field.to(self.group.device) for field in self._validation))
        return float(psnr)

    def result(self) -> Network:
        return cast(Network, self._average.module) if self._average.n_averaged else self.network

    def _training_loss(self, example: Episodes) -> nn.Module:
        on_gpu = self.group.device.type == "cuda"
        loss = SequenceLoss(self.network, compiled=on_gpu, mixed_precision=self.is_mixed_precision)
        if on_gpu:
            # The network is so small that launching its kernels one by one would take longer than running them.
            torch.backends.cudnn.benchmark = True
            loss = cast(SequenceLoss, torch.cuda.make_graphed_callables(loss, tuple(example)))
        return self.group.parallel(loss)


def _running_mean(mean: Tensor, newest: Tensor, count: Tensor | int) -> Tensor:
    return mean + (newest - mean) / (1 + _AVERAGED_SHARE * count)
