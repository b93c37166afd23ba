"""The flicker weights that come with the package."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from torch import nn

from evcolor_ros.core.files.versioned import Arrays, Notes, StoredFormat
from evcolor_ros.devices.light.pattern import SHIPPED
from evcolor_ros.flicker.calibration_format import condition_estimator_from_version_1, pixel_mlp_from_version_1
from evcolor_ros.torch_utils import with_weights


def _from_version_1(arrays: Arrays, notes: Notes) -> tuple[Arrays, Notes]:
    migrated = {name: array for name, array in arrays.items() if name.startswith("denoiser.")}
    for pattern in SHIPPED:
        migrated |= condition_estimator_from_version_1(arrays, pattern, f"{pattern}.condition_estimator")
        migrated |= pixel_mlp_from_version_1(arrays, pattern, f"{pattern}.model")
        migrated |= pixel_mlp_from_version_1(arrays, pattern, f"{pattern}.moving_model")
    return migrated, notes


FLICKER_WEIGHTS = StoredFormat("evcolor flicker weights", version=2, migrations={1: _from_version_1})
SHIPPED_WEIGHTS = Path(str(files("evcolor_ros") / "models" / "flicker.safetensors"))


def load_shipped(network: nn.Module, name: str) -> None:
    """Fill `network` with the shipped weights of that name."""
    with_weights(lambda: network, _shipped_arrays(), SHIPPED_WEIGHTS, f"{name}.")


@cache
def _shipped_arrays() -> Arrays:
    return FLICKER_WEIGHTS.load(SHIPPED_WEIGHTS)[0]
