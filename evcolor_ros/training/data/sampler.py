"""Seeded random values, one for each sample of a batch."""

import math

import torch
from torch import Tensor


class BatchSampler:
    """Every result has the shape (samples, *shape). A `shape` of ones makes it broadcast against images."""

    def __init__(self, samples: int, seed: int, device: torch.device) -> None:
        self.samples = samples
        self.device = device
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

    def either(self, probability: float, first: Tensor | float, second: Tensor | float) -> Tensor:
        """For each sample, `first` with the given probability, else `second`. At least one must be a tensor."""
        axes = max(value.ndim for value in (first, second) if isinstance(value, Tensor))
        return torch.where(self.chance(probability, *[1] * (axes - 1)) > 0, first, second)

    def sometimes(self, probability: float, values: Tensor) -> Tensor:
        """For each sample, `values` with the given probability, else zero."""
        return self.either(probability, values, 0.0)
