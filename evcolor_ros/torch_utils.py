"""What the networks of both jobs need of torch: stored weights, a device, a precision, and fast pooling."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import Arrays

Module = TypeVar("Module", bound=nn.Module)

_log = logging.getLogger(__name__)

# OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever.
os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def to_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def with_weights(build: Callable[[], Module], arrays: Arrays, path: Path, prefix: str = "") -> Module:
    """`build` a network and load the `arrays` whose names start with `prefix` into it. `path` is for errors."""
    with torch.random.fork_rng(devices=[]):  # Initialising the layers must not disturb the caller's seed.
        network = build()
    own = {name[len(prefix) :]: torch.from_numpy(array) for name, array in arrays.items() if name.startswith(prefix)}
    try:
        network.load_state_dict(own)
    except RuntimeError as error:
        raise InputError(f"{path} holds weights that do not fit the network.") from error
    require(all(tensor.isfinite().all() for tensor in own.values()), f"{path} is damaged: not all weights are numbers.")
    return network.eval()


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where it works, else the CPU."""
    if name == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        # A driver that is too old, or a GPU that this build has no code for, fails only once something is computed.
        probe = torch.ones(1, 1, 1, 1, device="cuda" if name == "auto" else name)
        torch.conv2d(probe, probe).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # A build without CUDA asserts.
        if name != "auto":
            raise InputError(f"The device {name!r} is not available. Use auto, cpu or cuda.") from error
        _log.warning("CUDA is present but does not work, so the CPU is used: %s", str(error).partition("\n")[0])
        return torch.device("cpu")
    return probe.device


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 on a CPU that has instructions for it. Anywhere else it would be slower, or no use."""
    has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    has_bfloat16 = has_avx512 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def pool(planes: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combine each 2x2 block. On a CPU this is several times faster than torch's pooling of separate planes."""
    rows = combine(planes[..., ::2, :], planes[..., 1::2, :])
    return combine(rows[..., ::2], rows[..., 1::2])


def halve(planes: Tensor) -> Tensor:
    """The mean of each 2x2 block of (..., H, W)."""
    return pool(planes, torch.add).mul_(0.25)
