"""What a fixed camera usually sees: the scene with movers gone and noise averaged down."""

from collections.abc import Sequence

import torch
from torch import Tensor

KEYFRAMES = 5


def backdrop(keyframes: Sequence[Tensor]) -> Tensor:
    """The per-pixel median of up to five key-frames, oldest first. The older ones break ties."""
    a, b, c, d, e = (keyframes[i % len(keyframes)] for i in range(KEYFRAMES))
    # Neither the least nor the greatest of four can be the median of five. Far faster than sorting.
    low = torch.maximum(torch.minimum(a, b), torch.minimum(c, d))
    high = torch.minimum(torch.maximum(a, b), torch.maximum(c, d))
    return e.clamp(torch.minimum(low, high), torch.maximum(low, high))
