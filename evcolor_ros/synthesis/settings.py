"""The settings of synthesis, shared by the command line and the node. Importing this does not import torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.time.schedule import MAX_RATE, require_rate
from evcolor_ros.core.units import MILLISECOND

MethodName = Literal["network", "generator", "hold", "integration", "complementary"]
Backend = Literal["auto", "torch"]

MIN_PIXELS = 16 * 16
MAX_PIXELS = 640 * 480
LONGEST_KEYFRAME_WAIT = 1250 * MILLISECOND
"""After this, restoration takes the frame camera to have stopped. Key-frames at 1 Hz are still on time."""


@dataclass(frozen=True)
class SynthesisSettings:
    rate: float = ranged(20.0, 0, MAX_RATE)
    """Output frames per second. 0 gives one at the time of each camera frame, withheld or not."""
    keyframe_every: int = ranged(1, 1, 2**31 - 1)
    """Use every Nth camera frame as a key-frame and withhold the rest."""
    restore: bool = True
    """Show the scene even where the frames are blurred, clipped, dark or absent. Off, output imitates the camera."""
    registration: Path | None = None
    """The file from `evcolor register`, if the key-frames come from another camera."""
    weights: Path | None = None
    """Weights from `evcolor train`, instead of the shipped ones."""
    method: MethodName = "network"
    """The network, its G alone, or a classical baseline."""
    contrast: float = ranged(0.0, 0, 2)
    """The sensor's contrast threshold, to assume until two key-frames have shown it. 0 assumes a typical one."""
    step_ms: float = ranged(0.0, 0, 1000)
    """For weights of the paper preset: how often its output is fed back. 0 is as in its training."""
    max_pixels: int = ranged(MAX_PIXELS, MIN_PIXELS, 4096 * 4096)
    """A larger sensor's motion is estimated on half as many pixels, and rendered at full size."""
    tolerance: float = ranged(0.03, 0, 1)
    """The expected error, as a share of full scale, above which a new key-frame is needed."""
    on_demand: bool = False
    """Take a camera frame as a key-frame only when one is needed, or the last is a second old."""
    device: str = "auto"
    """auto, cpu or cuda."""
    backend: Backend = "auto"
    """On a CPU, auto uses compiled loops and bfloat16. torch is the plain network, which is slower."""

    def __post_init__(self) -> None:
        if self.rate != 0:
            require_rate(self.rate)
        require_ranges(self)
        require(self.contrast == 0 or self.contrast >= 0.01, "The contrast threshold must lie between 0.01 and 2.")
        require(self.step_ms == 0 or self.step_ms >= 1, "step_ms must lie between 1 and 1000.")
        require(self.tolerance > 0, "The tolerance must be above 0.")

    @property
    def restores(self) -> bool:
        """The baselines, and G alone, always imitate the camera."""
        return self.restore and self.method == "network"

    def for_synthesizer(self) -> dict[str, Any]:
        """Those that are keywords of `Synthesizer`."""
        names = "restore", "registration", "weights", "device", "backend", "method", "contrast", "step_ms", "max_pixels"
        return {name: getattr(self, name) for name in names}
