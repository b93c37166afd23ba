"""A registration: how a separate frame camera lines up with the event camera, in space and in time. And its file."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import atomic_output
from evcolor_ros.core.files.versioned import require_version
from evcolor_ros.core.image.lens import Points, distort, undistort
from evcolor_ros.core.stream import Intrinsics, require_size
from evcolor_ros.core.units import SECOND, Nanoseconds

_FORMAT = "evcolor registration"
_VERSION = 1
_MAX_FRAME_DELAY = SECOND // 4
_MAX_CONDITION_NUMBER = 1e12


@dataclass(frozen=True)
class Camera:
    size: tuple[int, int]
    """Width and height."""
    lens: Intrinsics = Intrinsics()


@dataclass(frozen=True, eq=False)
class Registration:
    events: Camera
    frames: Camera
    homography: NDArray[np.float64]
    """From the event camera's pixels to the frame camera's, both free of distortion."""
    frame_delay: Nanoseconds
    """How much later than the events the frames are stamped."""
    residual_px: float = 0.0
    """The misalignment that remained, in event pixels."""
    correlation: float = 1.0
    """Between the two cameras' changes in log intensity, once aligned."""

    def to_frames(self, points: Points) -> Points:
        return distort(project(self.homography, undistort(points, self.events.lens)), self.frames.lens)

    def to_events(self, points: Points) -> Points:
        return distort(project(np.linalg.inv(self.homography), undistort(points, self.frames.lens)), self.events.lens)

    def save(self, path: Path, overwrite: bool) -> None:
        fields = {
            "format": _FORMAT,
            "version": _VERSION,
            "frame_delay_ns": self.frame_delay,
            "homography": self.homography.tolist(),
            "residual_px": self.residual_px,
            "correlation": self.correlation,
            "events": asdict(self.events),
            "frames": asdict(self.frames),
        }
        with atomic_output(path, overwrite) as draft:
            draft.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None))

    @classmethod
    def load(cls, path: Path) -> "Registration":
        require(path.is_file(), f"{path} does not exist.")
        try:
            fields = yaml.safe_load(path.read_bytes())
            require_version(path, fields, _FORMAT, _VERSION)
            homography = np.array(fields["homography"], float).reshape(3, 3)
            delay = int(fields["frame_delay_ns"])
            require(np.linalg.cond(homography) < _MAX_CONDITION_NUMBER, f"The homography in {path} cannot be inverted.")
            require(abs(delay) <= _MAX_FRAME_DELAY, f"The frame delay in {path} is over 250 ms.")
            cameras = _camera(**fields["events"]), _camera(**fields["frames"])
            return cls(*cameras, homography, delay, float(fields["residual_px"]), float(fields["correlation"]))
        except InputError:
            raise
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged or not an {_FORMAT} file.") from error


def project(homography: NDArray[np.floating], points: Points) -> Points:
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[..., :2] / projected[..., 2:]


def _camera(size: list[int], lens: dict[str, list[float]]) -> Camera:
    width, height = map(int, size)
    require_size(width, height)
    d, k, r, p = (tuple(map(float, lens[name])) for name in "dkrp")
    return Camera((width, height), Intrinsics(str(lens["distortion_model"]), d, tuple(np.reshape(k, 9).tolist()), r, p))
