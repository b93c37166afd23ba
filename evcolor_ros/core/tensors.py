"""Networks to and from the arrays of a stored file."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stored import Arrays

Module = TypeVar("Module", bound=nn.Module)


def to_arrays(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def restore(build: Callable[[], Module], arrays: Arrays, path: Path, prefix: str = "") -> Module:
    """A network with the weights whose names start with `prefix`, which came from `path`."""
    with torch.random.fork_rng(devices=[]):  # Initialising the layers must not disturb the caller's seed.
        network = build()
    own = {name[len(prefix) :]: torch.from_numpy(array) for name, array in arrays.items() if name.startswith(prefix)}
    try:
        network.load_state_dict(own)
    except RuntimeError as error:
        raise InputError(f"{path} holds weights that do not fit the network.") from error
    require(all(tensor.isfinite().all() for tensor in own.values()), f"{path} is damaged: not all weights are numbers.")
    return network.eval()
