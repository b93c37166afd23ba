"""A pattern: the colours that a light steps through in each cycle, and for how long."""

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
"""The names of the patterns in config/, fastest first."""
MIN_STEPS = 4  # With fewer, the changes in a cycle cannot tell three colours apart.
MAX_STEPS = 32  # What the firmware has room for.
MAX_PERIOD = 10 * SECOND

Colour = tuple[float, float, float]
"""Red, green and blue from 0 to 1, linear in light."""
DARK: Colour = (0.0, 0.0, 0.0)

_FORMAT = "evcolor pattern"
_VERSION = 1
_MAX_FILE_BYTES = 64_000


@dataclass(frozen=True)
class Pattern:
    colours: tuple[Colour, ...]
    durations: tuple[Nanoseconds, ...]
    name: str = field(default="custom", compare=False)

    @classmethod
    def load(cls, source: Path | str) -> "Pattern":
        """Read a YAML file, or the shipped pattern of this name."""
        if str(source) in SHIPPED:
            name = str(source)
            path = Path(str(files("evcolor_ros") / "config" / f"pattern_{name}.yaml"))
        else:
            path = Path(source).expanduser()
            name = path.name
        require(path.is_file(), f"The pattern {source} is neither a file nor one of {', '.join(SHIPPED)}.")
        require(path.stat().st_size <= _MAX_FILE_BYTES, f"{path} is too large to be a pattern.")
        wrong_form = f"{path} is not of the form `steps: [{{rgb: [1, 0, 0], ms: 24}}, ...]`"
        try:
            saved = {"format": _FORMAT, "version": 1, **yaml.safe_load(path.read_bytes())}
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{wrong_form}: {' '.join(str(error).split())}") from error
        require_version(path, saved, _FORMAT, _VERSION)
        try:
            return cls.of(saved["steps"], name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{wrong_form}: {error}") from error

    @classmethod
    def of(cls, steps: list[dict[str, Any]], name: str = "custom") -> "Pattern":
        """The pattern with these `steps`. One that colour cannot be recovered from is refused."""
        colours = []
        durations = []
        for step in steps:
            red, green, blue = step["rgb"]
            colours.append((float(red), float(green), float(blue)))
            durations.append(round(float(step["ms"]) * MILLISECOND))
        pattern = cls(tuple(colours), tuple(durations), name)
        pattern._require_usable()
        return pattern

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The steps as a YAML file has them: `{"rgb": [1, 0, 0], "ms": 24}`."""
        return [
            {"rgb": list(colour), "ms": duration / MILLISECOND}
            for colour, duration in zip(self.colours, self.durations, strict=True)
        ]

    def to_yaml(self) -> str:
        return str(yaml.safe_dump({"version": _VERSION, "steps": self.steps}))

    def __len__(self) -> int:
        return len(self.colours)

    @property
    def period(self) -> Nanoseconds:
        return sum(self.durations)

    @property
    def needs_dimming(self) -> bool:
        """Whether any level lies between off and on."""
        return any(0 < level < 1 for colour in self.colours for level in colour)

    @property
    def rising(self) -> NDArray[np.bool_]:
        """For each step, whether it adds light and takes none away. Such a step brightens a scene of any colour."""
        changes = self._level_changes
        return (changes.min(axis=1) >= 0) & (changes.max(axis=1) > 0)

    @property
    def falling(self) -> NDArray[np.bool_]:
        """For each step, whether it takes light away and adds none."""
        changes = self._level_changes
        return (changes.max(axis=1) <= 0) & (changes.min(axis=1) < 0)

    def start_of(self, number: Any) -> Any:
        """When the step of this number, or each in an array of numbers, begins.

        Step 0 begins at time 0, and the numbers run on through later cycles and back through earlier ones.
        """
        cycle, step = np.divmod(number, len(self))
        return cycle * self.period + np.cumsum((0, *self.durations))[step]

    def step_at(self, t: Nanoseconds) -> int:
        """The number of the step that is lit at `t`: the inverse of `start_of`."""
        cycle, time_in_cycle = divmod(t, self.period)
        step = np.cumsum(self.durations).searchsorted(time_in_cycle, "right")
        return int(cycle * len(self) + step)

    @property
    def _level_changes(self) -> NDArray[np.float64]:
        """Each step's levels less those of the step before, with shape (steps, 3)."""
        return np.array(self.colours) - np.roll(self.colours, 1, axis=0)

    def _require_usable(self) -> None:
        require(
            MIN_STEPS <= len(self) <= MAX_STEPS, f"A pattern has {MIN_STEPS} to {MAX_STEPS} steps, not {len(self)}."
        )
        require(all(0 <= level <= 1 for colour in self.colours for level in colour), "Each rgb level runs from 0 to 1.")
        require(
            min(self.durations) >= MILLISECOND and self.period <= MAX_PERIOD,
            f"A step lasts at least 1 ms, and a whole pattern at most {MAX_PERIOD // SECOND} s.",
        )
        require(
            np.linalg.matrix_rank(self._level_changes) == 3,
            "The steps must vary red, green and blue apart from each other.",
        )
        require(self.rising.any(), "One step must add light and take none away, so that its phase can be found.")
