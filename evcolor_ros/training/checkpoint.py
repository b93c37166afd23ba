"""All that an unfinished run needs to go on."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.versioned import StoredFormat
from evcolor_ros.synthesis.models.weights import rename_version_1_layers
from evcolor_ros.torch_utils import to_arrays
from evcolor_ros.training.tasks.base import Task

CHECKPOINT = StoredFormat(
    "evcolor training checkpoint", version=2, migrations={1: partial(rename_version_1_layers, prefix="network/")}
)


@dataclass
class History:
    rounds_done: int = 0
    seconds: float = 0.0
    curves: list[dict[str, float | None]] = field(default_factory=list)


def save_checkpoint(path: Path, course: Task, history: History) -> None:
    tensors = {f"network/{name}": value for name, value in course.network.state_dict().items()}
    tensors |= {f"helpers/{name}": value for name, value in course.helpers.state_dict().items()}
    for number, optimiser in enumerate(course.optimisers):
        for index, values in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}.{index}.{name}": value for name, value in values.items()}
    notes = {name: json.dumps(value) for name, value in vars(history).items()}
    CHECKPOINT.save(path, to_arrays(tensors), {"recipe": course.recipe.describe(), **notes}, overwrite=True)


def load_checkpoint(path: Path, course: Task) -> History:
    arrays, notes = CHECKPOINT.load(path)
    require(course.recipe.matches(notes["recipe"]), f"{path} was started with other settings: {notes['recipe']}")
    parts: dict[str, dict[str, torch.Tensor]] = {"network": {}, "helpers": {}, "optimiser": {}}
    for key, array in arrays.items():
        part, name = key.split("/")
        parts[part][name] = torch.from_numpy(array)
    course.network.load_state_dict(parts["network"])
    course.helpers.load_state_dict(parts["helpers"])
    states = [optimiser.state_dict() for optimiser in course.optimisers]
    for key, value in parts["optimiser"].items():
        number, index, name = key.split(".")
        states[int(number)]["state"].setdefault(int(index), {})[name] = value
    for optimiser, state in zip(course.optimisers, states, strict=True):
        optimiser.load_state_dict(state)
    return History(**{name: json.loads(notes[name]) for name in vars(History()) if name in notes})
