"""Seeded random values, one for each sample of a batch."""

import math

import torch
from torch import Tensor


class BatchSampler:
    def __init__(self, samples: int, seed: int, device: torch.device) -> None:
        self.samples, self.device = samples, device
        self.random = torch.Generator(device).manual_seed(seed)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self.samples, *shape, generator=self.random, device=self.device)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, spread: float, *shape: int) -> Tensor:
        return spread * torch.randn(self.samples, *shape, generator=self.random, device=self.device)

    def chance(self, probability: float, *shape: int) -> Tensor:
        """1 with the given probability, else 0."""
        return (self.uniform(0, 1, *shape) < probability).float()

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self.samples,), generator=self.random, device=self.device)
