"""Methods by name, and networks' weights on disk."""

import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import torch

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import StoredFormat
from evcolor_ros.core.settings import build_settings
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.baselines import Hold, Integration
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.pini import PaperNetwork, PaperShape
from evcolor_ros.synthesis.settings import MethodName
from evcolor_ros.torch_utils import restore, to_arrays

WEIGHTS = StoredFormat("evcolor synthesis weights", version=1)
SHIPPED = Path(str(files("evcolor_ros") / "models" / "synthesis.safetensors"))

_CUTOFF_HZ = 0.5


def load_method(name: MethodName, weights: Path | str | None, step_length: int = 0) -> Method:
    if name in ("network", "generator"):
        network = load_network(Path(weights or SHIPPED))
        network.refines = name == "network"
        if step_length and isinstance(network, PaperNetwork):
            network.step_length = step_length
        return network
    require(name in ("hold", "integration", "complementary"), f"There is no method {name!r}.")
    return Hold() if name == "hold" else Integration(_CUTOFF_HZ if name == "complementary" else 0)


def load_network(path: Path) -> Network | PaperNetwork:
    arrays, notes = WEIGHTS.load(path)
    if "paper" not in notes:
        return restore(Network, arrays, path)
    try:
        shape = build_settings(PaperShape, json.loads(notes["paper"]))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    fits = len(arrays.get("generator.down.0.0.bias", ())) == shape.width and shape.step_length >= 100_000
    require(fits, f"{path} holds weights that do not fit the network.")
    return restore(lambda: PaperNetwork(shape), arrays, path)


def save_network(network: Method, path: Path, recipe: str, overwrite: bool) -> None:
    shape = {"paper": json.dumps(asdict(network.shape))} if isinstance(network, PaperNetwork) else {}
    WEIGHTS.save(path, to_arrays(network.state_dict()), {"recipe": recipe, **shape}, overwrite)


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where present, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        raise InputError(f"The device {name!r} is not available. Use auto, cpu or cuda.") from error
