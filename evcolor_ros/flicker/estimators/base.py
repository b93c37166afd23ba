"""What every way of turning a cycle of events into colour provides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import nn

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle


class ColourEstimate(NamedTuple):
    colours: Floats
    """sRGB with shape (height, width, 3). What is brighter than the calibration's white lies above 1."""
    conditions: Conditions | None = None


class Estimator(nn.Module, ABC):
    """All that a calibration finds is in the `state_dict`."""

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        super().__init__()
        self.rig = rig
        self.config = config

    @abstractmethod
    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        """The picture from this one cycle."""
