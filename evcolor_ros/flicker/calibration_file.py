"""A fitted estimator and the rig it is good for, on disk."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.flicker.estimators.base import Estimator
from evcolor_ros.flicker.estimators.cohen_cnn import CnnEstimator
from evcolor_ros.flicker.estimators.cohen_linear import LinearEstimator
from evcolor_ros.flicker.estimators.timing import TimingEstimator
from evcolor_ros.flicker.rig import CALIBRATION, Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.torch_utils import restore, to_arrays

ESTIMATORS: dict[str, type[Estimator]] = {"timing": TimingEstimator, "linear": LinearEstimator, "cnn": CnnEstimator}


@dataclass(frozen=True, eq=False)
class ColourCalibration:
    estimator: Estimator
    error: float
    """The RMSE, from 0 to 255, on what was held out."""
    held_out: str
    view: Floats
    """A thumbnail of the scene as it was seen. If it is seen again at another brightness, the light has changed."""
    trigger_lead: Nanoseconds | None

    def save(self, path: Path, overwrite: bool = False) -> None:
        arrays = {f"estimator.{name}": array for name, array in to_arrays(self.estimator.state_dict()).items()}
        result = {name: getattr(self, name) for name in ("error", "held_out", "trigger_lead")}
        notes = {
            "rig": self.estimator.rig.to_json(),
            "fitting": json.dumps(asdict(self.estimator.fitting)),
            "result": json.dumps(result),
        }
        CALIBRATION.save(path, {**arrays, "view": self.view}, notes, overwrite)

    @classmethod
    def load(cls, path: Path | str) -> "ColourCalibration":
        path = Path(path)
        arrays, notes = CALIBRATION.load(path)
        rig = Rig.from_metadata(notes, path)
        try:
            fitting = FitConfig(**json.loads(notes["fitting"]))
            estimator = restore(lambda: ESTIMATORS[fitting.estimator](rig, fitting), arrays, path, "estimator.")
            return cls(estimator, view=arrays["view"], **json.loads(notes["result"]))
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged: {error}.") from error
