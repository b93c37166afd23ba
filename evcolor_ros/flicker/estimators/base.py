"""What every way of turning a cycle of events into colour provides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle


class ColourEstimate(NamedTuple):
    """One cycle's colours, before any smoothing. The estimators of Cohen et al. give `colours` alone."""

    colours: Floats
    """(height, width, 3), in coordinates of the estimator's choice. Its `to_srgb` makes a picture of them."""
    log_sigma: Floats | None = None
    """The logarithm of the standard deviation of each of those values."""
    steady_light: Floats | None = None
    """(height, width): the log odds that a steady light, such as a lamp or the sun, drowns the flicker there."""
    conditions: Conditions | None = None


class Estimator(nn.Module, ABC):
    """All that a calibration finds is in the `state_dict`."""

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        super().__init__()
        self.rig = rig
        self.config = config

    @abstractmethod
    def estimate(self, cycle: Cycle, features: Features, is_moving: NDArray[np.bool_] | None = None) -> ColourEstimate:
        """`is_moving`, (height, width), marks the pixels whose steps have been aligned."""

    def to_srgb(self, estimate: ColourEstimate) -> Floats:
        """The picture, (height, width, 3). What is brighter than the calibration's white lies above 1."""
        return estimate.colours

    def phase_error_ms(self, features: Features) -> float:
        """How much later the steps began than these features assume, if the estimator can tell."""
        return 0.0
