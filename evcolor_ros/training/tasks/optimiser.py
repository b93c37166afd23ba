"""Muon for the hidden convolutions and AdamW for the rest, with their learning-rate schedule."""

import torch
from torch import Tensor, nn

_LEARNING_RATE = 2e-3
_WARM_UP = 0.01
"""The share of the run over which the rate rises, from `_INITIAL_RATE` of its peak."""
_INITIAL_RATE = 0.05
_COOL_DOWN = 0.7
"""The share of the run over which it falls to zero."""
_WEIGHT_DECAY = 0.03
_ADAM_BETAS = (0.9, 0.98)
_MAX_GRADIENT_NORM = 1.0
_OUTPUT_LAYERS = ("flow_head.weight", "conv_out.weight")
"""Muon's steps have a fixed size, which is too coarse for these."""


class Optimiser:
    def __init__(self, network: nn.Module, rate: float = 1) -> None:
        """`rate` scales the learning rate. The network must be in the channels-last layout."""
        self._network = network
        self._peak_rate = rate * _LEARNING_RATE
        self._kernels: list[Tensor] = []
        others = []
        for name, parameter in network.named_parameters():
            if parameter.ndim == 4 and not name.endswith(_OUTPUT_LAYERS):
                self._kernels.append(parameter)
            else:
                others.append(parameter)
        # Muon takes matrices. These share their memory with the kernels.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        self.parts: list[torch.optim.Optimizer] = [
            _matrix_optimiser(self._matrices),
            torch.optim.AdamW(others, betas=_ADAM_BETAS, weight_decay=0.0, fused=True),
        ]

    def step(self, progress: float) -> None:
        """Apply and clear the gradients. `progress` through training, from 0 to 1, sets the learning rate."""
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        schedule = min(_INITIAL_RATE + progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)
        for part in self.parts:
            part.param_groups[0]["lr"] = self._peak_rate * schedule
            part.step()
        self._network.zero_grad()


def _matrix_optimiser(matrices: list[Tensor]) -> torch.optim.Optimizer:
    """Muon came with torch 2.9. Its rate is matched to AdamW's, so that can stand in."""
    if hasattr(torch.optim, "Muon"):
        return torch.optim.Muon(matrices, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    return torch.optim.AdamW(matrices, betas=_ADAM_BETAS, weight_decay=_WEIGHT_DECAY)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
