"""The flicker weights that come with the package."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

from evcolor_ros.core.files.versioned import Arrays, StoredFormat
from evcolor_ros.torch_utils import Module, restore

FLICKER_WEIGHTS = StoredFormat("evcolor flicker weights", version=1)
SHIPPED_WEIGHTS = Path(str(files("evcolor_ros") / "models" / "flicker.safetensors"))


def shipped(build: Callable[[], Module], name: str) -> Module:
    return restore(build, _arrays(), SHIPPED_WEIGHTS, f"{name}.")


@cache
def _arrays() -> Arrays:
    return FLICKER_WEIGHTS.load(SHIPPED_WEIGHTS)[0]
