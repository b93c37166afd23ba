"""What a calibration is good for."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_format import CALIBRATION

SATURATED = 0.8
"""A step that keeps the readout busy for this share of its length has lost events."""

_UNLIMITED = 1e12
_RATES = {(240, 180): 12e6, (346, 260): 12e6, (320, 240): 100e6, (640, 480): 165e6}
_TYPICAL_AMBIENT = 0.03


@dataclass(frozen=True)
class Rig:
    pattern: Pattern
    size: tuple[int, int]
    readout_rate: float
    light: str | None = None
    """None, here and below, where no one has said."""
    camera: str | None = None
    biases: str | None = None

    def require_same(self, other: "Rig") -> None:
        """Refuse `other`, the rig at hand, if it is known to differ from this calibrated one."""
        described = (
            ("pattern", self.pattern != other.pattern, self.pattern.name, other.pattern.name),
            ("sensor", self.size != other.size, *("{}x{}".format(*rig.size) for rig in (self, other))),
            *(
                (name, None not in (then, now) and then != now, repr(then), repr(now))
                for name in ("light", "camera", "biases")
                for then, now in [(getattr(self, name), getattr(other, name))]
            ),
        )
        for name, differs, then, now in described:
            require(not differs, f"The calibration is for the {name} {then}, not {now}. Recalibrate.")

    def to_json(self) -> str:
        return json.dumps({**vars(self), "pattern": self.pattern.steps, "pattern_name": self.pattern.name})

    @classmethod
    def from_calibration(cls, path: Path) -> "Rig":
        return cls.from_metadata(CALIBRATION.load(path)[1], path)

    @classmethod
    def from_metadata(cls, notes: dict[str, str], path: Path) -> "Rig":
        try:
            saved = json.loads(notes["rig"])
            pattern = Pattern.of(saved.pop("pattern"), saved.pop("pattern_name"))
            return cls(**{**saved, "pattern": pattern, "size": tuple(saved["size"])})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from error


def readout_rate(size: tuple[int, int], stated: float) -> float:
    """Events per second: as stated or, for 0, that of the iniVation camera of this size. Others have no limit."""
    return stated or _RATES.get(size, _UNLIMITED)


def loads(pattern: Pattern, size: tuple[int, int], rate: float, threshold: float) -> NDArray[np.float64]:
    """For each step, the share of its length that a grey scene's events would keep the readout busy."""
    levels = np.log(np.mean(pattern.colours, axis=1) + _TYPICAL_AMBIENT)
    # A pixel comes to rest short of its next event, on the way up and on the way down.
    events = size[0] * size[1] * (np.abs(levels - np.roll(levels, 1)) / threshold - 1).clip(0)
    return events / rate / np.array(pattern.durations) * SECOND
