"""Fits the timing estimator.

A chart shows only a few colours, in one room. So a simulation is fitted to the rig first, and supplies samples of all
other colours, rooms and phase errors. The networks then learn from both kinds of sample.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.flicker.estimators.conditions import AMBIENT, Conditions, decode, encode
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.estimators.timing import TimingEstimator
from evcolor_ros.flicker.estimators.weights import load_shipped
from evcolor_ros.flicker.fitting.base import EstimatorFit, LabelledScene, ProgressCallback, stage
from evcolor_ros.flicker.fitting.rig_model import UNKNOWNS, RigModel
from evcolor_ros.flicker.fitting.samples import MIN_JITTER_MS, Samples, real_samples, simulated_samples
from evcolor_ros.flicker.fitting.sensor_fit import fit_rig_model
from evcolor_ros.flicker.fitting.train import ColourTrainer, Whitening, train_conditions
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig

_DEFAULT_STEPS = 3000
_SIMULATED_LIGHT_STEPS = 2400  # Over all simulated scenes, so that a long pattern takes no longer than a short one.
_MIN_SIMULATED_SCENES = 32
_RIG_MODEL_ERROR = 0.04  # In standard deviations. Each simulated scene has a slightly different rig.


class TimingFit(EstimatorFit):
    estimator: TimingEstimator
    _trainer: ColourTrainer

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        self.estimator = TimingEstimator(rig, config)
        load_shipped(self.estimator.denoiser, "denoiser")
        self._rig = rig
        self._steps = config.steps or _DEFAULT_STEPS
        self._random = np.random.default_rng(config.seed)

    def fit(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        rig_model = fit_rig_model(scenes[0], self._rig, self._random, stage(progress, 0, 0.35))
        simulated = self._simulated_samples(rig_model, scenes, stage(progress, 0.35, 0.5))
        whitening = Whitening.of(simulated)

        condition_estimator = train_conditions(simulated, whitening, 1 + self._steps // 3, stage(progress, 0.5, 0.65))
        self.estimator.condition_estimator = condition_estimator
        fitted_conditions = encode(torch.tensor(Conditions(rig_model.ambient)))
        condition_estimator.offset = self._encoded_conditions(scenes[0]) - fitted_conditions

        self._trainer = ColourTrainer(simulated, whitening)
        real = self._real_samples(scenes)
        self.estimator.model = self._trainer.train_colour(real, self._steps, progress=stage(progress, 0.65, 1))

    def refine(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        real = self._real_samples(scenes)
        self.estimator.model = self._trainer.train_colour(
            real, 1 + self._steps // 2, learning_rate=3e-3, progress=stage(progress, 0, 0.33)
        )
        self.estimator.wide_ambient_model = self._trainer.train_colour(
            real, self._steps, learning_rate=4e-3, mix_domains=True, progress=stage(progress, 0.33, 1)
        )
        ambients = encode(torch.from_numpy(real.conditions))[:, AMBIENT]
        self.estimator.ambient_range = torch.stack([ambients.min(), ambients.max()])

    def _simulated_samples(
        self, rig_model: RigModel, scenes: Sequence[LabelledScene], progress: ProgressCallback
    ) -> Samples:
        def draw_rig(random: Generator) -> RigModel:
            return rig_model.varied(random.normal(0, _RIG_MODEL_ERROR, UNKNOWNS))

        jitter_ms = max(cycle.jitter for scene in scenes for cycle in scene.cycles) / MILLISECOND
        effort = min(self._steps / _DEFAULT_STEPS, 1)
        count = max(round(effort * _SIMULATED_LIGHT_STEPS / len(self._rig.pattern)), _MIN_SIMULATED_SCENES)
        return simulated_samples(draw_rig, count, max(jitter_ms, MIN_JITTER_MS), self._random, progress)

    def _real_samples(self, scenes: Sequence[LabelledScene]) -> Samples:
        conditions = [decode(self._encoded_conditions(scene)) for scene in scenes]
        return real_samples(scenes, conditions, self._rig, self._random)

    def _encoded_conditions(self, scene: LabelledScene) -> Tensor:
        features = features_of(scene.cycles[-1], self._rig.size, self._rig.readout_rate)
        return self.estimator.encoded_conditions(features.values)
