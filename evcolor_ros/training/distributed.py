"""The processes that `torchrun` started, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from evcolor_ros.torch_utils import choose_device


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    def parallel(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the processes."""
        return DistributedDataParallel(module) if self.size > 1 else module

    def mean(self, value: Tensor) -> Tensor:
        share = value / self.size
        if self.size > 1:
            distributed.all_reduce(share)
        return share

    def broadcast(self, value: Any, source_rank: int) -> Any:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, source_rank)
        return values[0]


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    device = choose_device(device_name)
    if "WORLD_SIZE" not in os.environ:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
