"""The settings of colour from flicker, shared by the command line and the nodes. Importing this is quick."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges

EstimatorName = Literal["timing", "linear", "cnn"]


@dataclass(frozen=True)
class FitConfig:
    estimator: EstimatorName = "timing"
    """Ours, or one of the two of Cohen et al."""
    max_error: float = ranged(30.0, 1e-6, 1e6)
    """Refuse a fit whose RMSE on held-out colours, on the scale of 0 to 255, is above this."""
    steps: int = ranged(0, 0, 10**9)
    """Training steps. 0 takes the estimator's own number: 3600 for timing, and 900 for cnn."""
    depth: int = ranged(8, 0, 64)
    """The separable layers in the middle of the cnn estimator."""
    seed: int = ranged(0, 0, 2**32 - 1)
    """Seeds the simulated samples and the training."""

    def __post_init__(self) -> None:
        require_ranges(self)


@dataclass(frozen=True)
class Readout:
    readout_rate: float = ranged(0.0, 0, 1e12)
    """The events per second that the sensor can put out. 0 takes the figure for its size."""

    def __post_init__(self) -> None:
        require_ranges(self)
        require(
            self.readout_rate == 0 or self.readout_rate >= 1e4, "readout_rate is in events per second, such as 12e6."
        )


@dataclass(frozen=True)
class Equipment:
    """A calibration records these, and refuses others. A recording does not tell them."""

    light: str | None = None
    """A name for the light."""
    camera: str | None = None
    """A name for the camera and its lens."""
    biases: str | None = None
    """The camera's biases."""
