"""The networks' weights on disk."""

import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import Arrays, Notes, StoredFormat
from evcolor_ros.core.settings import build_settings
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.pini import PaperNetwork, PaperShape
from evcolor_ros.torch_utils import to_arrays, with_weights

SHIPPED = Path(str(files("evcolor_ros") / "models" / "synthesis.safetensors"))

_MIN_STEP_LENGTH = MILLISECOND // 10

_VERSION_1_LAYERS = {
    # In version 1: today. A layer that is not listed has kept its name.
    "weights": "bin_weights",
    "weights_head": "bin_weights_head",
    "context.0": "condition.0",
    "context.2": "condition.2",
    "generator.stem.0.0": "generator.conv_in.0",
    "generator.stem.1.0": "generator.conv_in.1",
    "generator.down.0": "generator.down",
    "generator.tune.head": "generator.film.linear",
    "generator.recall.0": "generator.fuse_state",
    "generator.wide.0.0": "generator.bottleneck.0",
    "generator.wide.1.layer.0": "generator.bottleneck.1.conv",
    "generator.wide.2.layer.0": "generator.bottleneck.2.conv",
    "generator.wide.3.layer.0": "generator.bottleneck.3.conv",
    "generator.wide.4.layer.0": "generator.bottleneck.4.conv",
    "generator.wide.5": "generator.bottleneck.5",
    "generator.up.0.0": "generator.up.0",
    "generator.up.1.layer.0": "generator.up.1.conv",
    "refiner.stem": "refiner.conv_in",
    "refiner.look.0": "refiner.encode",
    "refiner.down.0": "refiner.down",
    "refiner.lstm.mix.0": "refiner.lstm.shared",
    "refiner.lift.0.0": "refiner.bottleneck.0",
    "refiner.lift.1.layer.0": "refiner.bottleneck.1.conv",
    "refiner.lift.2": "refiner.bottleneck.2",
    "refiner.tune.head": "refiner.film.linear",
    "refiner.up.0": "refiner.up",
    "painter.stem": "blend_head.conv_in",
    "painter.lift": "blend_head.project",
    "painter.body.0.0": "blend_head.body.0",
    "painter.body.1.0": "blend_head.body.1",
    "painter.choices_head": "blend_head.conv_out",
}


def rename_version_1_layers(arrays: Arrays, notes: Notes, prefix: str = "") -> tuple[Arrays, Notes]:
    """Migrates the arrays whose names start with `prefix`. Those of Pini et al.'s networks have kept their names."""
    if f"{prefix}painter.stem.weight" not in arrays:
        return arrays, notes
    names = {
        f"{prefix}{old}{suffix}": f"{prefix}{new}{suffix}"
        for old, new in _VERSION_1_LAYERS.items()
        for suffix in ("", ".weight", ".bias")
    }
    return {names.get(name, name): array for name, array in arrays.items()}, notes


WEIGHTS = StoredFormat("evcolor synthesis weights", version=2, migrations={1: rename_version_1_layers})


def load_network(path: Path) -> Network | PaperNetwork:
    arrays, notes = WEIGHTS.load(path)
    if "paper" not in notes:
        return with_weights(Network, arrays, path)
    try:
        shape = build_settings(PaperShape, json.loads(notes["paper"]))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    # Checked before building, since a false width could ask for any amount of memory.
    width_fits = len(arrays.get("generator.down.0.0.bias", ())) == shape.width
    require(width_fits and shape.step_length >= _MIN_STEP_LENGTH, f"{path} holds weights that do not fit the network.")
    return with_weights(lambda: PaperNetwork(shape), arrays, path)


def save_network(network: Method, path: Path, recipe: str, overwrite: bool) -> None:
    notes = {"recipe": recipe}
    if isinstance(network, PaperNetwork):
        notes["paper"] = json.dumps(asdict(network.shape))
    WEIGHTS.save(path, to_arrays(network.state_dict()), notes, overwrite)
