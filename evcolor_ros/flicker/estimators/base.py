"""What every way of turning a cycle of events into colour provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.fitting.sensor_fit import Conditions
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

TOO_FEW_COLOURS = "Too few of the reference's colours are in view. Check that it shows this scene, or use a chart."


class Example(NamedTuple):
    """A still scene whose colours are known."""

    cycles: list[Cycle]
    colours: Floats
    """sRGB from 0 to 1, at each of the sensor's pixels."""
    known: NDArray[np.bool_]
    """The pixels to learn from."""


class ColourEstimate(NamedTuple):
    colours: Floats
    """sRGB, in which what is brighter than the calibration's white lies above 1."""
    conditions: Conditions | None = None


class Estimator(nn.Module, ABC):
    """All that it learns is in its `state_dict`."""

    def __init__(self, rig: Rig, fitting: FitConfig) -> None:
        super().__init__()
        self.rig, self.fitting = rig, fitting

    @abstractmethod
    def learn(self, examples: Sequence[Example]) -> None:
        """A second call, with more of the same scenes, builds on the first."""

    @abstractmethod
    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        """The picture from this one cycle."""
