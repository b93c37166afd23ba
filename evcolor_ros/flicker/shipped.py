"""The flicker weights that come with the package."""

from importlib.resources import files
from pathlib import Path

from evcolor_ros.core.stored import StoredFormat

FLICKER_WEIGHTS = StoredFormat("evcolor flicker weights", version=1)
SHIPPED_WEIGHTS = Path(str(files("evcolor_ros") / "models" / "flicker.safetensors"))
