"""The settings of a physical camera."""

from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import require


@dataclass(frozen=True)
class CameraSettings:
    serial: str | None = None
    """The camera to open, if several are attached."""
    address: tuple[str, ...] = ()
    """Instead of USB: the IP:PORT of each dv-processing network stream, events first."""
    calibration: Path | None = None
    """A camera_info YAML file, as camera_calibration saves it."""
    exposure_ms: float = 0.0
    """A DAVIS's exposure. 0 is automatic."""
    frames: bool = True
    """False switches a DAVIS's frames off. Their shutter disturbs the event pixels."""
    frame_rate: float = 0.0
    """A DAVIS's frames per second. 0 keeps the camera's default."""
    biases: tuple[str, ...] = ()
    """NAME=COARSE:FINE for a DAVIS, such as On=5:255. On=N and Off=N for a DVXplorer."""
    background_filter_ms: float = 0.0
    """Drop events with no neighbour within this time. 0 is off."""
    refractory_filter_ms: float = 0.0
    """Drop a pixel's events for this long after each one. 0 is off."""
    triggers: bool = False
    """Report the edges at the trigger input."""

    def __post_init__(self) -> None:
        times = (self.exposure_ms, self.frame_rate, self.background_filter_ms, self.refractory_filter_ms)
        require(all(0 <= value <= 1000 for value in times), "Exposure, frame rate and filters take 0 to 1000.")
        require(not (self.serial and self.address), "Give the camera a serial or an address, not both.")
