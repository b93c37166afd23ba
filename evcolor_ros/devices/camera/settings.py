"""The settings of a physical camera."""

from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges


@dataclass(frozen=True)
class CameraSettings:
    serial: str | None = None
    """The camera to open, if several are attached."""
    address: tuple[str, ...] = ()
    """Instead of USB: the IP:PORT of each dv-processing network stream, events first."""
    calibration: Path | None = None
    """A camera_info YAML file, as camera_calibration saves it."""
    exposure_ms: float = ranged(0.0, 0, 1000)
    """A DAVIS's exposure. 0 is automatic."""
    frames: bool = True
    """False switches a DAVIS's frames off. Their shutter disturbs the event pixels."""
    frame_rate: float = ranged(0.0, 0, 1000)
    """A DAVIS's frames per second. 0 keeps the camera's default."""
    bit_depth: int | None = ranged(None, 8, 16)
    """How many bits of 16-bit frames are in use. By default, as many as their values show."""
    biases: tuple[str, ...] = ()
    """NAME=COARSE:FINE for a DAVIS, such as On=5:255. On=N and Off=N for a DVXplorer."""
    background_filter_ms: float = ranged(0.0, 0, 1000)
    """Drop events with no neighbour within this time. 0 is off."""
    refractory_filter_ms: float = ranged(0.0, 0, 1000)
    """Drop a pixel's events for this long after each one. 0 is off."""
    triggers: bool = False
    """Report the edges at the trigger input."""

    def __post_init__(self) -> None:
        require_ranges(self)
        require(not (self.serial and self.address), "Give the camera a serial or an address, not both.")
