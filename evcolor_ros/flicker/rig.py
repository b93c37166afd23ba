"""What a calibration is good for."""

import json
from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.versioned import StoredFormat
from evcolor_ros.devices.light.pattern import Pattern

CALIBRATION = StoredFormat("evcolor flicker calibration", version=1)


@dataclass(frozen=True)
class Rig:
    pattern: Pattern
    size: tuple[int, int]
    readout_rate: float
    light: str | None = None
    """None, here and below, where no one has said."""
    camera: str | None = None
    biases: str | None = None

    def require_like(self, other: "Rig") -> None:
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
    def calibrated_in(cls, path: Path) -> "Rig":
        return cls.noted_in(CALIBRATION.load(path)[1], path)

    @classmethod
    def noted_in(cls, notes: dict[str, str], path: Path) -> "Rig":
        try:
            saved = json.loads(notes["rig"])
            pattern = Pattern.of(saved.pop("pattern"), saved.pop("pattern_name"))
            return cls(**{**saved, "pattern": pattern, "size": tuple(saved["size"])})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from error
