"""Our estimator, from the counts and the times of each pixel's events.

A pixel of reflectance r receives I_k = r . (light_k + ambient) in step k. At a contrast threshold C it answers with

    n_k = log(I_k / I_(k-1)) / C  events,  over a time that grows as 1 / I_k.

The scale of r cancels in n_k. So counts give the ratios between colours, and timing gives brightness. A small network
inverts this for each pixel, given the conditions of the whole view, and a denoiser then adds spatial context.
"""

from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator
from evcolor_ros.flicker.estimators.conditions import AMBIENT, THRESHOLD, ConditionEstimator, decode
from evcolor_ros.flicker.estimators.denoiser import Denoiser
from evcolor_ros.flicker.estimators.features import PER_STEP, Features
from evcolor_ros.flicker.estimators.pixel_mlp import PixelMlp, from_opponent
from evcolor_ros.flicker.estimators.weights import load_shipped
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.torch_utils import fastest_precision

_CONDITION_PIXELS = 4096  # The size of the sample that the conditions are estimated from.
# How far outside `ambient_range`, encoded, the wide-ambient model begins to take over, and where it has.
_BLEND_START = 0.25
_BLEND_END = 0.75


class TimingEstimator(Estimator):
    ambient_range: Tensor
    """The least and the most ambient light, encoded, that `model` saw on the real rig."""

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        super().__init__(rig, config)
        inputs = len(rig.pattern) * PER_STEP
        self.condition_estimator = ConditionEstimator(inputs)
        self.model = PixelMlp(inputs)
        self.wide_ambient_model = PixelMlp(inputs)  # Better in other rooms, and a little worse in the calibration's.
        self.register_buffer("ambient_range", torch.tensor([-99.0, 99.0]))
        self.denoiser = Denoiser()

    @classmethod
    def uncalibrated(cls, rig: Rig) -> "TimingEstimator":
        """For a shipped pattern on a typical rig."""
        estimator = cls(rig, FitConfig())
        load_shipped(estimator.condition_estimator, f"{rig.pattern.name}.condition_estimator")
        load_shipped(estimator.model, f"{rig.pattern.name}.model")
        load_shipped(estimator.denoiser, "denoiser")
        return estimator

    @torch.inference_mode()
    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        height, width = features.values.shape[:2]
        conditions = self.encoded_conditions(features.values)
        model, denoiser = self._inference_copy
        self._blend_into(model, conditions[AMBIENT])
        pixels = model(torch.from_numpy(features.values).view(height * width, -1), conditions)
        colours = from_opponent(denoiser(pixels.view(1, height, width, -1))[0])
        # The worse the simulation fits the rig, the more the reading of the thresholds depends on the scene.
        margin = self.condition_estimator.offset[THRESHOLD].abs() / 2
        conditions[THRESHOLD] -= conditions[THRESHOLD].clamp(-margin, margin)
        return ColourEstimate(colours.numpy(), decode(conditions))

    @torch.no_grad()
    def encoded_conditions(self, values: Floats) -> Tensor:
        """From the features of a whole view, (height, width, steps, PER_STEP)."""
        pixels = values.reshape(values.shape[0] * values.shape[1], -1)
        sample = np.random.default_rng(0).integers(len(pixels), size=_CONDITION_PIXELS)
        return self.condition_estimator(torch.from_numpy(pixels[sample]))

    def _blend_into(self, blended: PixelMlp, ambient: Tensor) -> None:
        """One model was fine-tuned from the other, so their weights can be blended, and colours never jump."""
        outside = (ambient - ambient.clamp(*self.ambient_range)).abs()
        share = ((outside - _BLEND_START) / (_BLEND_END - _BLEND_START)).clamp(0, 1)
        weights = zip(blended.parameters(), self.model.parameters(), self.wide_ambient_model.parameters(), strict=True)
        for target, narrow, wide in weights:
            target.copy_(narrow.lerp(wide, share))

    @cached_property
    def _inference_copy(self) -> tuple[PixelMlp, Denoiser]:
        """Copies in the CPU's fastest precision."""
        precision = fastest_precision(torch.device("cpu"))
        model = deepcopy(self.model)
        model.mlp.to(precision)
        return model, deepcopy(self.denoiser).to(precision)
