"""The settings of the nodes for colour from flicker. Importing this is quick and needs no ROS."""

from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.codecs.topic_names import INFO
from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges


@dataclass(frozen=True)
class ControllerSettings:
    pattern: str | None = None
    """A YAML file, or fast, medium, slow or paper. By default the calibration's, or else the fastest that fits."""
    calibration: Path | None = None
    """A colour calibration. Once the file exists, its pattern is played."""
    threshold: float = ranged(0.2, 0.001, 10)
    """The sensor's contrast threshold. It only picks the pattern that plays until the readout's load is measured."""
    duration: float = ranged(60.0, 0, 1e9)
    """How many seconds a start lasts. 0 is until stopped."""
    start: bool = False
    """Start the light once, as soon as it is connected. Flashing light can cause seizures."""
    camera_info: str = INFO
    """The topic that tells the sensor's size."""

    def __post_init__(self) -> None:
        require_ranges(self)


@dataclass(frozen=True)
class ReconstructionSettings:
    calibration: Path | None = None
    """The colour calibration to use. If it does not exist yet, the calibrate service makes it."""
    pattern: str | None = None
    """What the light plays, if there is neither a controller nor a calibration to tell."""
    frame_id: str = "camera"
    """The frame_id of the output."""


@dataclass(frozen=True)
class SnapshotSettings:
    snapshots: Path = Path("snapshots")
    """The folder that gets a folder for each snapshot."""
    reference: str | None = None
    """The image topic of a colour camera beside the event camera, for photos to calibrate against."""


@dataclass(frozen=True)
class StageSettings:
    port: Path | None = None
    """The path at which the simulated light's serial port appears. It must not exist."""
    scene: Path | None = None
    """A picture to put before the camera. By default, a ColorChecker."""
    height: int = ranged(260, 48, 1080)
    """The sensor's height in pixels. Its shape is a DAVIS346's."""
    ambient: float = ranged(0.03, 0, 1000)
    """The room's light, as a share of the RGB light's white."""
    contrast_threshold: float = ranged(0.3, 0.05, 1)
    """The change in log intensity that fires an event."""

    def __post_init__(self) -> None:
        require(self.port, "Set the parameter port to a new path, and give the controller the same.")
        require_ranges(self)
