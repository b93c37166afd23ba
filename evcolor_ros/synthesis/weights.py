"""The network's weights on disk."""

from importlib.resources import files
from pathlib import Path

import torch

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stored import StoredFormat
from evcolor_ros.core.tensors import restore
from evcolor_ros.synthesis.network import Network

WEIGHTS = StoredFormat("evcolor synthesis weights", version=1)
SHIPPED = Path(str(files("evcolor_ros") / "models" / "synthesis.safetensors"))


def load_network(path: Path) -> Network:
    return restore(Network, WEIGHTS.load(path)[0], path)


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where present, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        raise InputError(f"The device {name!r} is not available. Use auto, cpu or cuda.") from error


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 on a CPU that has instructions for it. Anywhere else it would be slower, or no use."""
    has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_bfloat16 else torch.float32
