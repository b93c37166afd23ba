"""The settings of synthesis, shared by the command line and the node. Importing this does not import torch."""

from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.core.ticks import require_rate


@dataclass(frozen=True)
class SynthesisSettings:
    rate: float = 20.0
    """Output frames per second. 0 gives one at the time of each camera frame, withheld or not."""
    keyframe_every: int = 1
    """Use every Nth camera frame as a key-frame and withhold the rest."""
    registration: Path | None = None
    """The file from `evcolor register`, if the key-frames come from another camera."""
    weights: Path | None = None
    """Weights from `evcolor train`, instead of the shipped ones."""
    device: str = "auto"
    """auto, cpu or cuda."""

    def __post_init__(self) -> None:
        if self.rate != 0:
            require_rate(self.rate)
        require(self.keyframe_every >= 1, f"keyframe_every is {self.keyframe_every}, and must be at least 1.")
