"""The settings of a simulated recording. Importing this does not import torch."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.time.schedule import require_rate

MAX_EXPOSURE_MS = 200


@dataclass(frozen=True)
class SimConfig:
    seconds: float = 10.0
    """The length of the built-in drive."""
    height: int = 260
    """The sensor's rows. Larger footage is shrunk to fit."""
    width: int = 0
    """The sensor's columns. Footage is then stretched to fit. 0 keeps its shape."""
    frame_rate: float = 20.0
    """The frame rate of the built-in drive, and of image folders that have no timestamps."""
    threshold: float = 0.2
    """The contrast threshold, in log brightness."""
    noise_hz: float = 0.1
    """Background events per pixel and second."""
    ideal: bool = False
    """A faultless sensor, whose events add up to the log differences of the frames, as in Pini et al."""
    mosaic: bool = False
    """Put the events behind a Bayer mosaic, as in a colour DAVIS."""
    seed: int = 0
    """Seeds the street and the sensor."""
    failure: Literal["blur", "glare", "dark", "no-frames"] | None = None
    """Make the frame camera fail in this way. The events are unaffected."""
    failure_start: float = 0.0
    """The frames are good for this many seconds first."""
    failure_seconds: float = 0.0
    """How long the failure lasts. 0 is to the end."""
    exposure_ms: float = 30.0
    """The exposure time under the failure `blur`."""
    hazards: bool = False
    """Take the built-in drive through motion blur, a dark tunnel and the glare at its exit, as the demo does."""

    def __post_init__(self) -> None:
        require(0 < self.seconds <= 86_400, "A simulated drive lasts more than 0 s and at most a day.")
        require(16 <= self.height <= 2160, "A simulated sensor has 16 to 2160 rows.")
        require(self.width == 0 or 16 <= self.width <= 4096, "A simulated sensor has 16 to 4096 columns.")
        require(0.01 <= self.threshold <= 2, "The contrast threshold must lie between 0.01 and 2.")
        require(0 <= self.noise_hz <= 100, "The noise must lie between 0 and 100 Hz.")
        require(self.seed >= 0, "The seed must not be negative.")
        require_rate(self.frame_rate)
        require(self.failure_start >= 0 and self.failure_seconds >= 0, "A failure's times cannot be negative.")
        require(0 < self.exposure_ms <= MAX_EXPOSURE_MS, f"The exposure must lie between 0 and {MAX_EXPOSURE_MS} ms.")

    def fails_at(self, seconds: float) -> bool:
        """Whether the failure is under way, so long after the first frame."""
        elapsed = seconds - self.failure_start
        has_ended = 0 < self.failure_seconds <= elapsed
        return self.failure is not None and elapsed >= 0 and not has_ended
