"""What the training loop needs of a preset."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn

from evcolor_ros.core.errors import require
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig

Batch = Sequence[Tensor]
"""Examples: tensors that all start with the sample axis."""


class Task(ABC):
    network: Method
    optimisers: list[torch.optim.Optimizer]

    def __init__(self, recipe: TrainConfig, team: ProcessGroup) -> None:
        self.recipe, self.team = recipe, team
        self.helpers = nn.ModuleDict()
        """Networks that only training needs."""
        mixed = recipe.precision == "mixed" or (recipe.precision == "auto" and team.device.type == "cuda")
        self.precision = torch.bfloat16 if mixed else torch.float32

    @abstractmethod
    def examples(self, count: int, seed: int) -> Batch: ...

    @abstractmethod
    def learn(self, batch: Batch, progress: float, random: Generator) -> Tensor:
        """One step on this process's part of a batch. Returns its PSNR."""

    @abstractmethod
    def validate(self) -> float | None:
        """The PSNR on the held-out recordings, if there are any."""

    def initial(self, kind: type[Method]) -> Method | None:
        """The network to fine-tune, if the recipe names one."""
        if (init := self.recipe.init) is None:
            return None
        network = load_network(SHIPPED if init == "shipped" else Path(init))
        require(isinstance(network, kind), f"The weights {init} are not of the preset {self.recipe.preset}.")
        return network.train()
