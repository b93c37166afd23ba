"""The description of a flicker rig, which is what a calibration is valid for, and the limit of its sensor's readout."""

import json
from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_format import CALIBRATION

SATURATED = 0.8
"""A step that keeps the readout busy for this share of its duration has lost events."""

_READOUT_RATES = {
    (240, 180): 12e6,  # DAVIS240
    (346, 260): 12e6,  # DAVIS346
    (320, 240): 100e6,  # DVXplorer Lite
    (640, 480): 165e6,  # DVXplorer
}
_NO_READOUT_LIMIT = 1e12


@dataclass(frozen=True)
class Rig:
    """`light`, `camera` and `biases` are free text, or None if they are not known."""

    pattern: Pattern
    size: tuple[int, int]
    """The sensor's width and height."""
    readout_rate: float
    """The most events per second that the sensor can send."""
    light: str | None = None
    camera: str | None = None
    biases: str | None = None

    def require_same(self, other: "Rig") -> None:
        """Refuse `other`, the rig in use, if it is known to differ from this calibrated one."""
        if self.pattern != other.pattern:
            raise _mismatch("pattern", self.pattern.name, other.pattern.name)
        if self.size != other.size:
            raise _mismatch("sensor", "{}x{}".format(*self.size), "{}x{}".format(*other.size))
        for part in ("light", "camera", "biases"):
            calibrated = getattr(self, part)
            in_use = getattr(other, part)
            if calibrated is None or in_use is None:
                continue
            is_same = _bias_set(calibrated) == _bias_set(in_use) if part == "biases" else calibrated == in_use
            if not is_same:
                raise _mismatch(part, repr(calibrated), repr(in_use))

    def to_json(self) -> str:
        return json.dumps({**vars(self), "pattern": self.pattern.steps, "pattern_name": self.pattern.name})

    @classmethod
    def from_calibration(cls, path: Path) -> "Rig":
        """The rig that a calibration file is for. Unlike loading the calibration, this needs no torch."""
        _, metadata = CALIBRATION.load(path)
        return cls.from_metadata(metadata, path)

    @classmethod
    def from_metadata(cls, metadata: dict[str, str], path: Path) -> "Rig":
        """The inverse of `to_json`, from the metadata of the calibration at `path`."""
        try:
            saved = json.loads(metadata["rig"])
            pattern = Pattern.of(saved.pop("pattern"), saved.pop("pattern_name"))
            width, height = saved.pop("size")
            return cls(pattern, (width, height), **saved)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from error


def readout_rate(size: tuple[int, int], stated: float) -> float:
    """Events per second: as stated or, for 0, that of the iniVation camera of this size. Other sizes have no limit."""
    return stated or _READOUT_RATES.get(size, _NO_READOUT_LIMIT)


def _bias_set(biases: str) -> set[str]:
    """The camera node reports its biases sorted, and a user types them in any order."""
    return {bias.strip() for bias in biases.split(",")}


def _mismatch(part: str, calibrated: str, in_use: str) -> InputError:
    return InputError(f"The calibration is for the {part} {calibrated}, not {in_use}. Recalibrate.")
