"""Training examples as tensors.

An episode is a key-frame, what synthesis would know at it, and `QUERIES` later frames to predict, in time order.
Each of those frames is a query. Synthesis commits, that is stores, the network's recurrent state once every `STEP`, and
every commit within the episode is itself one of the queries.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.synthesis.events.representation import STEP

QUERIES = 8
_SHORTEST_FIRST_STEP = STEP // 50

Batch = Sequence[Tensor]
"""Tensors that all start with the axis of the examples."""


class Queries(NamedTuple):
    """One query of each episode. The fields are those of `Episodes`, without the axis Q."""

    event_bins: Tensor
    ages: Tensor
    commits: Tensor
    truth: Tensor
    flow: Tensor


class Episodes(NamedTuple):
    """B episodes of Q queries, on pictures of H by W."""

    keyframe: Tensor
    """uint8 (B, 3, H, W), as is `background`."""
    background: Tensor
    contrast_threshold: Tensor
    """(B, 1, H, W)"""
    sensor_features: Tensor
    """(B, SENSOR_FEATURES)"""
    noise_variance: Tensor
    """Of the frames, (B,)."""
    event_bins: Tensor
    """int16 (B, Q, EVENT_BINS, H, W)."""
    ages: Tensor
    """(B, Q, 2): the time since the key-frame and since the last commit, in steps."""
    commits: Tensor
    """bool (B, Q): whether the recurrent state is committed."""
    truth: Tensor
    """Intensity, float16 (B, Q, 3, H, W)."""
    flow: Tensor
    """float16 (B, Q, 3, H / 4, W / 4): x and y of the flow back to the key-frame, and 1 where that is known."""
    scored: Tensor
    """(B, Q): 1 where there is a truth, else 0."""

    def queries(self) -> Iterator[Queries]:
        for index in range(QUERIES):
            # The copies have the same strides for every index, so that one compiled form serves all.
            yield Queries(*(getattr(self, name)[:, index].clone() for name in Queries._fields))

    def mirrored(self, axis: int) -> "Episodes":
        """Flipped left to right (-1) or top to bottom (-2)."""
        flipped = Episodes(*(field.flip(axis) if is_image(field) else field for field in self))
        flipped.flow[:, :, 0 if axis == -1 else 1].neg_()
        return flipped


def is_image(field: Tensor) -> bool:
    return field.ndim >= 4


def concatenate(batches: Sequence[Batch], device: torch.device) -> Batch:
    return [torch.cat([field.to(device) for field in fields]) for fields in zip(*batches, strict=True)]


def commit_times(random: Generator) -> NDArray[np.int64]:
    """The first `QUERIES` commits, in ns after the key-frame, which may fall anywhere between two of them."""
    return random.integers(_SHORTEST_FIRST_STEP, STEP + 1) + STEP * np.arange(QUERIES)


def step_starts(times: NDArray[np.int64], commits: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each time, the last commit before it, or 0 for the key-frame."""
    return np.append(0, commits)[commits.searchsorted(times)]


def ages_in_steps(times: NDArray[np.int64], starts: NDArray[np.int64]) -> Tensor:
    return torch.from_numpy(np.stack([times, times - starts], axis=-1) / STEP).float()
