"""What the training loop needs of a preset."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

from evcolor_ros.core.errors import InputError
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.training.data.batch import Batch
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig

Kind = TypeVar("Kind", bound=Method)


class Task(ABC):
    network: Method
    optimisers: list[torch.optim.Optimizer]

    def __init__(self, config: TrainConfig, group: ProcessGroup) -> None:
        self.config = config
        self.group = group
        self.helpers = nn.ModuleDict()
        """Whatever else a checkpoint must hold, such as a discriminator."""
        self.is_mixed_precision = config.precision == "mixed" or (
            config.precision == "auto" and group.device.type == "cuda"
        )

    @abstractmethod
    def examples(self, count: int, seed: int) -> Batch: ...

    @abstractmethod
    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        """One step on this process's part of a batch, `progress` of the way through the run. Returns its PSNR."""

    @abstractmethod
    def validate(self) -> float | None:
        """The PSNR on the held-out frames, if there are any."""

    @abstractmethod
    def result(self) -> Method:
        """The network to save at the end."""

    def result_psnr(self) -> float | None:
        """The validation PSNR of `result`."""
        return self.validate()

    def end_round(self) -> float | None:
        """Returns the validation PSNR."""
        return self.validate()

    @property
    def has_converged(self) -> bool:
        """Whether to stop before the rounds or the minutes are up."""
        return False

    def initial_network(self, kind: type[Kind]) -> Kind | None:
        """The network to fine-tune, if the settings name one."""
        init = self.config.init
        if init is None:
            return None
        network = load_network(SHIPPED if init == "shipped" else Path(init))
        if not isinstance(network, kind):
            raise InputError(f"The weights {init} are not of the preset {self.config.preset}.")
        return network.train()
