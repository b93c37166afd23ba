"""Our estimator, from the counts and the times of each pixel's events.

A pixel of reflectance r receives I_k = r . (light_k + ambient) in step k. At a contrast threshold C it responds with

    n_k = log(I_k / I_(k-1)) / C  events,  over a time that grows as 1 / I_k.

The scale of r cancels in n_k. So counts give the ratios between colours, and timing gives brightness. A small network
inverts this for each pixel, given the conditions of the whole view, and a denoiser then adds spatial context.
"""

from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator
from evcolor_ros.flicker.estimators.conditions import AMBIENT, PHASE, THRESHOLD, ConditionEstimator, decode
from evcolor_ros.flicker.estimators.denoiser import Denoiser
from evcolor_ros.flicker.estimators.features import PER_STEP, Features
from evcolor_ros.flicker.estimators.pixel_mlp import LOG_SIGMA_OFFSET, OUTPUT_SPLIT, PixelMlp, from_opponent
from evcolor_ros.flicker.estimators.weights import load_shipped
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.torch_utils import fastest_precision

_CONDITION_PIXELS = 2048  # The size of the sample that the conditions are estimated from.
_STATISTICS_PIXELS = 512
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
        self.moving_model = PixelMlp(inputs)  # For features whose steps come from different pixels.
        self.register_buffer("ambient_range", torch.tensor([-99.0, 99.0]))
        self.denoiser = Denoiser()

    @classmethod
    def uncalibrated(cls, rig: Rig) -> "TimingEstimator":
        """For a shipped pattern on a typical rig."""
        estimator = cls(rig, FitConfig())
        load_shipped(estimator.condition_estimator, f"{rig.pattern.name}.condition_estimator")
        load_shipped(estimator.model, f"{rig.pattern.name}.model")
        load_shipped(estimator.moving_model, f"{rig.pattern.name}.moving_model")
        load_shipped(estimator.denoiser, "denoiser")
        return estimator

    @torch.inference_mode()
    def estimate(self, cycle: Cycle, features: Features, is_moving: NDArray[np.bool_] | None = None) -> ColourEstimate:
        height, width = features.values.shape[:2]
        pixels = torch.from_numpy(features.values).view(height * width, -1)
        conditions = self.encoded_conditions(features)
        still_model, moving_model, _ = self._inference_copy
        self._blend_into(still_model, conditions[AMBIENT])
        statistics = still_model.scene_statistics(_sample(features, _STATISTICS_PIXELS), conditions)

        # Choosing pixels costs a copy, so the model for the majority simply runs on all of them.
        moving = (
            torch.zeros(len(pixels), dtype=torch.bool) if is_moving is None else torch.from_numpy(is_moving.ravel())
        )
        if 2 * moving.sum() > len(moving):
            outputs = moving_model(pixels, conditions, statistics)
            outputs[~moving] = still_model(pixels[~moving], conditions, statistics)
        else:
            outputs = still_model(pixels, conditions, statistics)
            outputs[moving] = moving_model(pixels[moving], conditions, statistics)

        colours, log_sigma, steady_light = outputs.view(height, width, -1).split(OUTPUT_SPLIT, dim=-1)
        # The worse the simulation fits the rig, the more the reading of the thresholds depends on the scene.
        margin = self.condition_estimator.offset[THRESHOLD].abs() / 2
        conditions[THRESHOLD] -= conditions[THRESHOLD].clamp(-margin, margin)
        planes = colours, log_sigma - LOG_SIGMA_OFFSET, steady_light[..., 0]
        colours_array, log_sigma_array, steady_light_array = (plane.contiguous().numpy() for plane in planes)
        return ColourEstimate(colours_array, log_sigma_array, steady_light_array, decode(conditions))

    @torch.inference_mode()
    def to_srgb(self, estimate: ColourEstimate) -> Floats:
        assert estimate.log_sigma is not None
        *_, denoiser = self._inference_copy
        pixels = np.concatenate([estimate.colours, estimate.log_sigma + LOG_SIGMA_OFFSET], axis=2)
        return from_opponent(denoiser(torch.from_numpy(pixels)[None])[0]).numpy()

    def phase_error_ms(self, features: Features) -> float:
        if self.model.context_input.weight[:, PHASE].any():
            return 0.0  # The models of format version 1 take the phase error as an input, and allow for it themselves.
        return decode(self.encoded_conditions(features)).phase_error_ms

    @torch.no_grad()
    def encoded_conditions(self, features: Features) -> Tensor:
        return self.condition_estimator(_sample(features, _CONDITION_PIXELS))

    def _blend_into(self, blended: PixelMlp, ambient: Tensor) -> None:
        """One model was fine-tuned from the other, so their weights can be blended, and colours never jump."""
        outside = (ambient - ambient.clamp(*self.ambient_range)).abs()
        share = ((outside - _BLEND_START) / (_BLEND_END - _BLEND_START)).clamp(0, 1)
        weights = zip(blended.parameters(), self.model.parameters(), self.wide_ambient_model.parameters(), strict=True)
        for target, narrow, wide in weights:
            target.copy_(narrow.lerp(wide, share))

    @cached_property
    def _inference_copy(self) -> tuple[PixelMlp, PixelMlp, Denoiser]:
        """The models for still and moving pixels, and the denoiser, in the CPU's fastest precision."""
        precision = fastest_precision(torch.device("cpu"))
        still_model = deepcopy(self.model)
        moving_model = deepcopy(self.moving_model)
        still_model.set_precision(precision)
        moving_model.set_precision(precision)
        return still_model, moving_model, deepcopy(self.denoiser).to(precision)


def _sample(features: Features, count: int) -> Tensor:
    """The features of so many pixels from all over the view, (count, inputs). They are the same ones in each cycle."""
    height, width = features.values.shape[:2]
    chosen = np.random.default_rng(0).integers(height * width, size=count)
    return torch.from_numpy(features.values.reshape(height * width, -1)[chosen])
