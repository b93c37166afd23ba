"""Fits the simulation to the real rig. With x the rig's unknowns in standard deviations from the start:

    minimise  weight * |summary(simulate(x)) - summary(real)|^2 + |x|^2

The simulation is noisy and has no gradient. So each round tries rigs around the best one so far, regresses the
residuals on x to get a Jacobian, and takes a Gauss-Newton step.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import FIRST, LAST, TIME_BINS, features_of
from evcolor_ros.flicker.fitting.base import LabelledScene, ProgressCallback
from evcolor_ros.flicker.fitting.rig_model import FAST_PIXELS, UNKNOWNS, RigModel
from evcolor_ros.flicker.fitting.samples import ShuffledLayout, same_colour_groups
from evcolor_ros.flicker.rig import Rig

Residuals = Callable[[RigModel, int], NDArray[np.float64]]
"""From a rig and a seed for the simulation's noise, to its differences from the real rig."""

_START_THRESHOLDS = (0.1, 0.14, 0.2, 0.3, 0.42)
_START_DYNAMICS = ({"speed": 400.0}, {"speed": 1500.0}, {"speed": 6000.0}, FAST_PIXELS)
_GROUPS = 192
_SHORT_PATTERN_STEPS = 8  # A longer pattern says more about each colour, and is slower to simulate.
_REAL_MEMBERS = 32
_SIMULATED_MEMBERS = 4
_ROUNDS = 9
_TRIAL_PAIRS = UNKNOWNS + 1
_INDEPENDENT_RESIDUALS = 6000  # The model's errors are shared between residuals, which count as only this many.
_MIN_SCALES = np.array([0.3] * TIME_BINS + [0.1, 0.1, 0.5, 0.5, 0.2])  # For each value of `_summary`.
_DAMPING = 0.1
_MAX_STEP = 5  # In units of the trials' spread.
# The spread of the trials, in standard deviations: at first, at most, and at least as the rounds go by.
_FIRST_SPREAD = 0.4
_MAX_SPREAD = 0.35
_MIN_SPREADS = np.maximum(0.3 * 0.72 ** np.arange(_ROUNDS), 0.03)


def fit_rig_model(scene: LabelledScene, rig: Rig, random: Generator, progress: ProgressCallback) -> RigModel:
    values = features_of(scene.cycles[-1], rig.size, rig.readout_rate).values
    groups = _GROUPS if len(rig.pattern) <= _SHORT_PATTERN_STEPS else _GROUPS // 2
    pixels = same_colour_groups(scene, groups, _REAL_MEMBERS, random)
    colours = scene.colours.reshape(-1, 3)[pixels[:, :_SIMULATED_MEMBERS]]
    real = values.reshape(-1, *values.shape[2:])[pixels]

    # While fitting, the chosen pixels get the share of the readout that they took of the events.
    share = np.abs(real[..., :TIME_BINS]).mean() / (np.abs(values[..., :TIME_BINS]).mean() + 1e-9)
    pixel_rate = rig.readout_rate / scene.known.size
    residuals = _residual_function(colours, real, random)
    starts = _starting_points(RigModel.typical(rig.pattern, pixel_rate * share))
    start = min(starts, key=lambda rig_model: float(np.square(residuals(rig_model, 0)).sum()))
    return replace(_gauss_newton(start, residuals, random, progress), pixel_rate=pixel_rate)


def _starting_points(typical: RigModel) -> list[RigModel]:
    """The fit finds only the nearest minimum. So it starts from the best of a grid of very different rigs."""
    starts = []
    for threshold, dynamics in product(_START_THRESHOLDS, _START_DYNAMICS):
        params = typical.params._replace(on_threshold=threshold, off_threshold=threshold, **dynamics)  # type: ignore[arg-type]
        starts.append(replace(typical, params=params))
    return starts


def _residual_function(colours: Floats, real: Floats, random: Generator) -> Residuals:
    """`colours` and the `real` features come in groups of one colour: (groups, members, ...)."""
    layout = ShuffledLayout(len(colours), _SIMULATED_MEMBERS, random)
    target = _summary(real)
    scale = np.sqrt(target.var(0).mean(0) + _MIN_SCALES**2)

    def residuals(rig_model: RigModel, seed: int) -> NDArray[np.float64]:
        recorded = rig_model.record(layout.scatter(colours), Conditions(rig_model.ambient), np.random.default_rng(seed))
        simulated = layout.gather(recorded.features().values)
        return np.arcsinh((_summary(simulated) - target) / scale).ravel()  # Outliers count less.

    return residuals


def _gauss_newton(start: RigModel, residuals: Residuals, random: Generator, progress: ProgressCallback) -> RigModel:
    best = np.zeros(UNKNOWNS)
    spread = _FIRST_SPREAD * np.eye(UNKNOWNS)  # A trial is best + spread @ direction.
    for index, min_spread in enumerate(_MIN_SPREADS):
        directions = _opposed_directions(random)
        seed = int(random.integers(2**62))  # The same noise in every trial, so that it cancels.
        trials: list[NDArray[np.float64]] = []
        for direction in directions:
            progress((index + len(trials) / len(directions)) / _ROUNDS)
            trials.append(residuals(start.varied(best + spread @ direction), seed))
        jacobian = directions.T @ np.array(trials) / len(directions)
        residual = np.mean(trials, axis=0)

        weight = _INDEPENDENT_RESIDUALS / (residual @ residual)
        hessian = weight * jacobian @ jacobian.T + spread.T @ spread
        gradient = weight * jacobian @ residual + spread.T @ best
        step = np.linalg.solve(hessian + _DAMPING * np.eye(UNKNOWNS), -gradient)
        best = best + spread @ step / max(1, np.linalg.norm(step) / _MAX_STEP)

        # The next trials spread as far as the unknowns are still uncertain.
        variances, axes = np.linalg.eigh(spread @ np.linalg.inv(hessian) @ spread.T)
        spread = axes * np.sqrt(variances).clip(min_spread, _MAX_SPREAD)
    return start.varied(best)


def _opposed_directions(random: Generator) -> NDArray[np.float64]:
    """Random directions and their opposites, (2 * _TRIAL_PAIRS, UNKNOWNS), with the identity as covariance."""
    orthonormal, _ = np.linalg.qr(random.standard_normal((_TRIAL_PAIRS, UNKNOWNS)))
    return np.concatenate([orthonormal, -orthonormal]) * math.sqrt(_TRIAL_PAIRS)


def _summary(features: Floats) -> NDArray[np.float64]:
    """For each group and step: the mean count over time, the mean first and last event times, and the scatter."""
    counts = features[..., :TIME_BINS].cumsum(-1)
    times = features[..., [FIRST, LAST]]
    scatter = np.stack([counts[..., -1], counts[..., TIME_BINS // 2], times[..., 0]], axis=-1).std(1, ddof=1)
    return np.concatenate([counts.mean(1), times.mean(1), scatter], axis=-1, dtype=float)
