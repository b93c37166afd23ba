"""Muon for the hidden convolutions and AdamW for the rest, behind one step."""

import torch
from torch import Tensor, nn

_LEARNING_RATE = 2e-3
_OUTPUTS = ("flow_head.weight", "conv_out.weight")


class Optimiser:
    def __init__(self, network: nn.Module, rate: float = 1) -> None:
        """`rate` scales the learning rate."""
        self._network, self._rate = network, rate * _LEARNING_RATE
        hidden = {name: p for name, p in network.named_parameters() if p.ndim == 4 and not name.endswith(_OUTPUTS)}
        rest = [p for name, p in network.named_parameters() if name not in hidden]
        # Muon takes matrices. These share their memory with the kernels.
        self._kernels = [(kernel, _as_matrix(kernel.detach())) for kernel in hidden.values()]
        matrices = [matrix for _, matrix in self._kernels]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        ]

    def step(self, progress: float) -> None:
        """Apply and clear the gradients. `progress` through training, from 0 to 1, sets the learning rate."""
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for kernel, matrix in self._kernels:
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = self._rate * min(0.05 + progress / 0.01, 1, (1 - progress) / 0.7)
            part.step()
        self._network.zero_grad()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
