"""The methods of synthesis by name, made ready for inference."""

from pathlib import Path
from typing import get_args

import torch

from evcolor_ros.core.errors import require
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.baselines import Hold, Integration
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.synthesis.settings import Backend, MethodName
from evcolor_ros.torch_utils import fastest_precision

_COMPLEMENTARY_CUTOFF_HZ = 0.5


def load_method(
    name: MethodName, weights: Path | str | None, device: torch.device, backend: Backend, step_length: Nanoseconds = 0
) -> Method:
    """A `step_length` above zero applies to the networks of Pini et al. alone."""
    require(name in get_args(MethodName), f"There is no method {name!r}.")
    require(backend in get_args(Backend), f"There is no backend {backend!r}. Use auto or torch.")
    if name == "hold":
        return Hold()
    if name == "integration":
        return Integration()
    if name == "complementary":
        return Integration(_COMPLEMENTARY_CUTOFF_HZ)

    network = load_network(Path(weights or SHIPPED)).to(device).requires_grad_(False)
    network.refines = name == "network"
    if not isinstance(network, Network):
        network.step_length = step_length or network.step_length
    elif backend == "auto" and device.type == "cpu":
        from evcolor_ros.synthesis.cpu.backend import accelerate

        accelerate(network, fastest_precision(device))
    return network
