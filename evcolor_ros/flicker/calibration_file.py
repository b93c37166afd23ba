"""A fitted estimator and the rig that it is good for, on disk."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.flicker.calibration_format import CALIBRATION
from evcolor_ros.flicker.estimators.base import Estimator
from evcolor_ros.flicker.estimators.cohen_cnn import CnnEstimator
from evcolor_ros.flicker.estimators.cohen_linear import LinearEstimator
from evcolor_ros.flicker.estimators.timing import TimingEstimator
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.torch_utils import to_arrays, with_weights

_ESTIMATORS: dict[str, type[Estimator]] = {"timing": TimingEstimator, "linear": LinearEstimator, "cnn": CnnEstimator}


@dataclass(frozen=True, eq=False)
class ColourCalibration:
    estimator: Estimator
    error: float
    """The RMSE, from 0 to 255, on what was held out."""
    held_out: str
    """What that was, in words."""
    view: Floats
    """A thumbnail of the calibration's scene, as the estimator saw it. Each cycle is compared with it."""
    chart: Floats
    """The part of that scene whose colours were known, in more detail. `check_rig` searches for it."""
    trigger_lead: Nanoseconds | None
    """How long before the first step's events the sync pulse came, if the sync pin was wired."""

    def save(self, path: Path, overwrite: bool = False) -> None:
        arrays = to_arrays(self.estimator.state_dict(prefix="estimator."))
        arrays["view"] = self.view
        arrays["chart"] = self.chart
        result = {"error": self.error, "held_out": self.held_out, "trigger_lead": self.trigger_lead}
        notes = {
            "rig": self.estimator.rig.to_json(),
            "fitting": json.dumps(asdict(self.estimator.config)),
            "result": json.dumps(result),
        }
        CALIBRATION.save(path, arrays, notes, overwrite)

    @classmethod
    def load(cls, path: Path | str) -> "ColourCalibration":
        path = Path(path)
        arrays, notes = CALIBRATION.load(path)
        rig = Rig.from_metadata(notes, path)
        try:
            config = FitConfig(**json.loads(notes["fitting"]))
            estimator = with_weights(lambda: _ESTIMATORS[config.estimator](rig, config), arrays, path, "estimator.")
            return cls(estimator, view=arrays["view"], chart=arrays["chart"], **json.loads(notes["result"]))
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged: {error}.") from error
