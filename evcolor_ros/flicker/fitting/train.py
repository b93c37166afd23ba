"""The one training loop of the flicker networks, which are small enough to need no more."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def optimise(parameters: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.02, betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
