"""The colours that a light steps through, again and again."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import require_version
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

SHIPPED = ("fast", "medium", "slow", "paper")
"""Fastest first."""
MAX_STEPS = 32
MAX_PERIOD = 10 * SECOND

Colour = tuple[float, float, float]
DARK: Colour = (0.0, 0.0, 0.0)

_FORMAT = "evcolor pattern"
_MAX_FILE_BYTES = 64_000


@dataclass(frozen=True)
class Pattern:
    colours: tuple[Colour, ...]
    durations: tuple[Nanoseconds, ...]
    name: str = field(default="custom", compare=False)

    @classmethod
    def load(cls, source: Path | str) -> "Pattern":
        """A YAML file, or the name of a shipped pattern."""
        shipped = str(source) in SHIPPED
        path = Path(str(files("evcolor_ros") / "config" / f"pattern_{source}.yaml") if shipped else source).expanduser()
        require(path.is_file(), f"The pattern {source} is neither a file nor one of {', '.join(SHIPPED)}.")
        require(path.stat().st_size <= _MAX_FILE_BYTES, f"{path} is too large to be a pattern.")
        try:
            saved = yaml.safe_load(path.read_bytes())
            require_version(path, {"format": _FORMAT, "version": 1, **saved}, _FORMAT, 1)
            return cls.of(saved["steps"], str(source) if shipped else path.name)
        except InputError as error:
            raise InputError(f"{path}: {str(error).removeprefix(str(path)).strip()}") from error
        except (yaml.YAMLError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{path} is not of the form `steps: [{{rgb: [1, 0, 0], ms: 24}}, ...]`: {error}"
            ) from error

    @classmethod
    def of(cls, steps: list[dict[str, Any]], name: str = "custom") -> "Pattern":
        colours = tuple((float(r), float(g), float(b)) for r, g, b in (step["rgb"] for step in steps))
        pattern = cls(colours, tuple(round(float(step["ms"]) * MILLISECOND) for step in steps), name)
        pattern._require_usable()
        return pattern

    @property
    def steps(self) -> list[dict[str, Any]]:
        """As the YAML file has them."""
        return [{"rgb": list(rgb), "ms": t / MILLISECOND} for rgb, t in zip(self.colours, self.durations, strict=True)]

    def __len__(self) -> int:
        return len(self.colours)

    @property
    def period(self) -> Nanoseconds:
        return sum(self.durations)

    @property
    def needs_dimming(self) -> bool:
        return any(0 < level < 1 for rgb in self.colours for level in rgb)

    @property
    def rising(self) -> NDArray[np.bool_]:
        """The steps that brighten every scene, whatever its colours."""
        return (self._changes.min(1) >= 0) & (self._changes.max(1) > 0)

    @property
    def falling(self) -> NDArray[np.bool_]:
        return (self._changes.max(1) <= 0) & (self._changes.min(1) < 0)

    def start_of(self, number: Any) -> Any:
        """When a step begins, counting steps and time from the start of one cycle through any before or after."""
        cycle, step = np.divmod(number, len(self))
        return cycle * self.period + np.cumsum((0, *self.durations))[step]

    def step_at(self, t: Nanoseconds) -> int:
        """The number of the step that is lit at `t`: the inverse of `start_of`."""
        cycle, within = divmod(t, self.period)
        return int(cycle * len(self) + np.cumsum(self.durations).searchsorted(within, "right"))

    def _require_usable(self) -> None:
        require(4 <= len(self) <= MAX_STEPS, f"A pattern has 4 to {MAX_STEPS} steps, not {len(self)}.")
        require(all(0 <= level <= 1 for rgb in self.colours for level in rgb), "Each rgb level runs from 0 to 1.")
        require(
            min(self.durations) >= MILLISECOND and self.period <= MAX_PERIOD,
            f"A step lasts at least 1 ms, and a whole pattern at most {MAX_PERIOD // SECOND} s.",
        )
        require(
            np.linalg.matrix_rank(self._changes) == 3, "The steps must vary red, green and blue apart from each other."
        )
        require(self.rising.any(), "One step must add light and take none away, so that its phase can be found.")

    @property
    def _changes(self) -> NDArray[np.float64]:
        return np.array(self.colours) - np.roll(self.colours, 1, axis=0)
