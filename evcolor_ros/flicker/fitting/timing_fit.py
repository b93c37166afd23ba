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
from evcolor_ros.flicker.fitting.samples import (
    CORRECTED_PHASE_ERROR_MS,
    MIN_JITTER_MS,
    TRACKED_PHASE_ERROR_MS,
    Samples,
    moving_samples,
    real_samples,
    still_samples,
)
from evcolor_ros.flicker.fitting.sensor_fit import fit_rig_model
from evcolor_ros.flicker.fitting.train import ColourTrainer, Groups, Whitening, train_conditions
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig

_DEFAULT_STEPS = 3600
# How the training steps are shared out. The condition estimator's come on top.
_FIRST_PASS_SHARE = 0.2
_SECOND_PASS_SHARE = 0.5
_WIDE_AMBIENT_SHARE = 0.15
_MOVING_SHARE = 0.15
_CONDITION_SHARE = 0.29

# Simulated scenes, for a pattern of four steps. A longer one gets fewer.
_STILL_SCENES = 600
_MOVING_SCENES = 90
_MIN_SCENES = 16
_RIG_MODEL_ERROR = 0.04  # In standard deviations. Each simulated scene has a slightly different rig.
_NEAR_AMBIENT = 0.6  # Encoded. Rooms this close to a real one count as the calibration's.
_FAR_COLOUR = 0.3  # In sRGB. This far from its real match, a simulated colour always stands in for it.


class TimingFit(EstimatorFit):
    estimator: TimingEstimator
    # The first pass leaves these for the second.
    _rig_model: RigModel
    _simulated: Samples
    _moving: Samples
    _whitening: Whitening
    _trainer: ColourTrainer

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        self.estimator = TimingEstimator(rig, config)
        load_shipped(self.estimator.denoiser, "denoiser")
        self._rig = rig
        self._total_steps = config.steps or _DEFAULT_STEPS
        self._random = np.random.default_rng(config.seed)

    def fit(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        self._rig_model = fit_rig_model(scenes[0], self._rig, self._random, stage(progress, 0, 0.3))
        jitter_ms = _jitter_ms(scenes)
        tracked_still, self._simulated = still_samples(
            self._draw_rig, self._scenes(_STILL_SCENES), jitter_ms, self._random, stage(progress, 0.3, 0.5)
        )
        tracked_moving, self._moving = moving_samples(
            self._draw_rig, self._scenes(_MOVING_SCENES), jitter_ms, self._random, stage(progress, 0.5, 0.6)
        )
        self._whitening = Whitening.of(tracked_still)
        self._fit_conditions(scenes[0], tracked_still, tracked_moving, stage(progress, 0.6, 0.8))

        self._trainer = ColourTrainer(self._whitening)
        simulated, real = self._paired_groups(scenes)
        is_near = _is_near(simulated, real)
        self.estimator.model = self._trainer.train_colour(
            _with_stand_ins(real.where(is_near), simulated.where(is_near)),
            simulated.where(is_near),
            self._steps(_FIRST_PASS_SHARE),
            progress=stage(progress, 0.8, 1),
        )

    def refine(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        """Each of the three models is fine-tuned from the one before."""
        simulated, real = self._paired_groups(scenes)
        is_near = _is_near(simulated, real)
        as_real = _with_stand_ins(real.where(is_near), simulated.where(is_near))
        self.estimator.ambient_range = _ambient_range(real)
        self.estimator.model = self._trainer.train_colour(
            as_real, simulated.where(is_near), self._steps(_SECOND_PASS_SHARE), 6e-3, stage(progress, 0, 0.6)
        )

        other_rooms = simulated.where(~is_near)
        self.estimator.wide_ambient_model = self._trainer.train_colour(
            Groups.join([as_real, other_rooms, other_rooms]),
            None,
            self._steps(_WIDE_AMBIENT_SHARE),
            4e-3,
            stage(progress, 0.6, 0.8),
        )

        moving_groups = Groups.of(self._moving, self._whitening)
        anchors = as_real.where(torch.randint(len(as_real.features), (len(moving_groups.features) // 3,)))
        self.estimator.moving_model = self._trainer.train_colour(
            Groups.join([moving_groups, anchors]), None, self._steps(_MOVING_SHARE), 4e-3, stage(progress, 0.8, 1)
        )

    def _fit_conditions(
        self, scene: LabelledScene, still: Samples, moving: Samples, progress: ProgressCallback
    ) -> None:
        """Parts of the real chart serve as scenes of an unchanged rig, so that no odd scene is taken for a fault."""
        fitted = Conditions(self._rig_model.ambient)
        some_scenes = still.where(np.arange(len(still.colours)) % 3 == 0)
        real = real_samples([scene], [fitted], self._rig, some_scenes, TRACKED_PHASE_ERROR_MS, self._random)
        estimator = train_conditions([still, moving, real], self._whitening, self._steps(_CONDITION_SHARE), progress)
        self.estimator.condition_estimator = estimator
        estimator.offset = self._encoded_conditions(scene) - encode(torch.tensor(fitted))

    def _paired_groups(self, scenes: Sequence[LabelledScene]) -> tuple[Groups, Groups]:
        """The simulated groups, and for each a real one of similar colour, set in the same scene."""
        conditions = [decode(self._encoded_conditions(scene)) for scene in scenes]
        real = real_samples(scenes, conditions, self._rig, self._simulated, CORRECTED_PHASE_ERROR_MS, self._random)
        simulated = Groups.of(self._simulated, self._whitening)
        return simulated, Groups.of(real, self._whitening)._replace(statistics=simulated.statistics)

    def _encoded_conditions(self, scene: LabelledScene) -> Tensor:
        return self.estimator.encoded_conditions(features_of(scene.cycles[-1], self._rig.size, self._rig.readout_rate))

    def _draw_rig(self, random: Generator) -> RigModel:
        return self._rig_model.varied(random.normal(0, _RIG_MODEL_ERROR, UNKNOWNS))

    def _steps(self, share: float) -> int:
        return 1 + int(share * self._total_steps)

    def _scenes(self, usual_count: int) -> int:
        effort = min(self._total_steps / _DEFAULT_STEPS, 1)
        return max(round(usual_count * effort * (4 / len(self._rig.pattern)) ** 0.7), _MIN_SCENES)


def _with_stand_ins(real: Groups, simulated: Groups) -> Groups:
    """The real groups, but the simulated ones for what the chart lacks: far colours, and steady light."""
    distance = (real.colours[:, 0] - simulated.colours[:, 0]).norm(dim=1)
    is_far = distance > _FAR_COLOUR * torch.empty(len(distance)).uniform_(0.5, 1)
    is_lacking = is_far | (simulated.has_steady_light > 0)
    return Groups.join([real.where(~is_lacking), simulated.where(is_lacking)])


def _ambient_range(real: Groups) -> Tensor:
    return torch.stack(real.conditions[:, AMBIENT].aminmax())


def _is_near(simulated: Groups, real: Groups) -> Tensor:
    """Which simulated groups are in a room like one of the real ones. If none is, all count."""
    ambient = simulated.conditions[:, AMBIENT]
    is_near = (ambient - ambient.clamp(*_ambient_range(real))).abs() < _NEAR_AMBIENT
    return is_near if is_near.any() else ~is_near


def _jitter_ms(scenes: Sequence[LabelledScene]) -> float:
    return max(MIN_JITTER_MS, *(cycle.jitter / MILLISECOND for scene in scenes for cycle in scene.cycles))
