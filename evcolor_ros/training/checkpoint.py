"""All that an unfinished run needs to go on.

The arrays are named `network/NAME`, `helpers/NAME` and `optimiser/NUMBER.PARAMETER.NAME`, after their state dicts.
"""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import torch
from torch import Tensor

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import Arrays, Notes, StoredFormat
from evcolor_ros.synthesis.models.weights import rename_version_1_layers
from evcolor_ros.torch_utils import to_arrays
from evcolor_ros.training.tasks.base import Task


def _from_version_1(arrays: Arrays, notes: Notes) -> tuple[Arrays, Notes]:
    """The layers had other names, and the optimisers' kinds went without saying."""
    is_paper = json.loads(notes["recipe"]).get("preset") == "paper"
    optimisers = ["Adam"] * 3 if is_paper else ["Muon", "AdamW"]
    return rename_version_1_layers(arrays, {**notes, "optimisers": json.dumps(optimisers)}, prefix="network/")


CHECKPOINT = StoredFormat("evcolor training checkpoint", version=2, migrations={1: _from_version_1})


@dataclass
class TrainingHistory:
    rounds_done: int = 0
    seconds: float = 0.0
    curves: list[dict[str, float | None]] = field(default_factory=list)
    """A row for each round, as the CSV file has it."""
    initial_psnr: float | None = None
    """The validation PSNR of the weights that fine-tuning started from."""
    final_psnr: float | None = None
    """That of the weights that were saved, once the run has ended."""


def save_checkpoint(path: Path, task: Task, history: TrainingHistory) -> None:
    tensors = {f"network/{name}": value for name, value in task.network.state_dict().items()}
    tensors |= {f"helpers/{name}": value for name, value in task.helpers.state_dict().items()}
    for number, optimiser in enumerate(task.optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}.{parameter}.{name}": value for name, value in state.items()}
    notes = {name: json.dumps(value) for name, value in asdict(history).items()}
    notes["recipe"] = task.config.describe()
    notes["optimisers"] = json.dumps([type(optimiser).__name__ for optimiser in task.optimisers])
    CHECKPOINT.save(path, to_arrays(tensors), notes, overwrite=True)


def load_checkpoint(path: Path, task: Task) -> TrainingHistory:
    arrays, notes = CHECKPOINT.load(path)
    require(task.config.matches(notes["recipe"]), f"{path} was started with other settings: {notes['recipe']}")
    try:
        task.network.load_state_dict(_tensors_under("network/", arrays))
        # Version 1 has no weight average and no record of the best round. They start afresh.
        task.helpers.load_state_dict(_tensors_under("helpers/", arrays), strict=False)
    except RuntimeError as error:
        raise InputError(f"{path} holds weights that do not fit the network.") from error
    for number, kind in enumerate(json.loads(notes["optimisers"])):
        optimiser = task.optimisers[number]
        if type(optimiser).__name__ == kind:  # It depends on the release of torch. Another kind starts afresh.
            _load_optimiser(optimiser, _tensors_under(f"optimiser/{number}.", arrays))
    return TrainingHistory(
        **{entry.name: json.loads(notes[entry.name]) for entry in fields(TrainingHistory) if entry.name in notes}
    )


def _load_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state_dict = optimiser.state_dict()
    for key, value in tensors.items():
        parameter, name = key.split(".")
        state_dict["state"].setdefault(int(parameter), {})[name] = value
    optimiser.load_state_dict(state_dict)


def _tensors_under(prefix: str, arrays: Arrays) -> dict[str, Tensor]:
    return {
        key.removeprefix(prefix): torch.from_numpy(array) for key, array in arrays.items() if key.startswith(prefix)
    }
