"""The processes that `torchrun` started, or this one alone."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.utils import parameters_to_vector

from evcolor_ros.torch_utils import choose_device


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    def mean(self, value: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(value := value / self.size)
        return value

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        if self.size > 1:
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            flat = self.mean(parameters_to_vector(gradient.contiguous() for gradient in gradients))
            for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view(gradient.shape))

    def share(self, value: Any, owner: int) -> Any:
        """Everyone gets the owner's value."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, owner)
        return values[0]


@contextmanager
def join_team(device_name: str) -> Iterator[ProcessGroup]:
    device = choose_device(device_name)
    if "WORLD_SIZE" not in os.environ:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
