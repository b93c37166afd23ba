"""The settings of a simulated recording. Importing this does not import torch."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.time.schedule import MAX_RATE, MIN_RATE

MAX_EXPOSURE_MS = 200
_MAX_SECONDS = 86_400


@dataclass(frozen=True)
class SimConfig:
    seconds: float = ranged(10.0, 0.001, _MAX_SECONDS)
    """The length of the built-in drive."""
    height: int = ranged(260, 16, 2160)
    """The sensor's rows. Larger footage is shrunk to fit."""
    width: int = ranged(0, 0, 4096)
    """The sensor's columns. Footage is then stretched to fit. 0 keeps its shape."""
    frame_rate: float = ranged(20.0, MIN_RATE, MAX_RATE)
    """The frame rate of the built-in drive, and of image folders that have no timestamps."""
    threshold: float = ranged(0.2, 0.01, 2)
    """The contrast threshold, in log brightness."""
    noise_hz: float = ranged(0.1, 0, 100)
    """Background events per pixel and second."""
    ideal: bool = False
    """A faultless sensor, whose events add up to the log differences of the frames, as in Pini et al."""
    mosaic: bool = False
    """Put the events behind a Bayer mosaic, as in a colour DAVIS."""
    seed: int = ranged(0, 0, 2**32 - 1)
    """Seeds the street and the sensor."""
    failure: Literal["blur", "glare", "dark", "no-frames"] | None = None
    """Make the frame camera fail in this way. The events are unaffected."""
    failure_start: float = ranged(0.0, 0, _MAX_SECONDS)
    """The frames are good for this many seconds first."""
    failure_seconds: float = ranged(0.0, 0, _MAX_SECONDS)
    """How long the failure lasts. 0 is to the end."""
    exposure_ms: float = ranged(30.0, 0.1, MAX_EXPOSURE_MS)
    """The exposure time under the failure `blur`."""
    hazards: bool = False
    """Take the built-in drive through motion blur, a dark tunnel and the glare at its exit, as the demo does."""

    def __post_init__(self) -> None:
        require_ranges(self)
        require(self.width == 0 or self.width >= 16, "A simulated sensor has 16 to 4096 columns.")

    def fails_at(self, seconds: float) -> bool:
        """Whether the failure is under way, so long after the first frame."""
        elapsed = seconds - self.failure_start
        has_ended = 0 < self.failure_seconds <= elapsed
        return self.failure is not None and elapsed >= 0 and not has_ended
