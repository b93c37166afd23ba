"""Fits the simulation to the real rig. With x the rig's unknowns in standard deviations from a typical rig:

    minimise  weight * |summary(simulate(x)) - summary(real)|^2 + |x|^2

The simulation is noisy and has no gradient. So each round tries rigs around the best one so far, regresses the
residuals on x to get a Jacobian, and takes a Gauss-Newton step.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import FIRST, LAST, TIME_BINS, features_of
from evcolor_ros.flicker.fitting.base import LabelledScene, ProgressCallback
from evcolor_ros.flicker.fitting.rig_model import UNKNOWNS, RigModel
from evcolor_ros.flicker.fitting.samples import GROUPS, same_colour_groups
from evcolor_ros.flicker.rig import Rig

_ROUNDS = 14
_TRIAL_PAIRS = UNKNOWNS + 1
_INDEPENDENT_RESIDUALS = 2000  # The model's errors are shared between residuals, which count as only this many.
_DAMPING = 0.1
_MAX_STEP = 5  # In units of the trials' spread.
# The spread of the trials, in standard deviations: at first, at most, and at least as the rounds go by.
_FIRST_SPREAD = 0.4
_MAX_SPREAD = 0.35
_MIN_SPREADS = np.maximum(0.3 * 0.75 ** np.arange(_ROUNDS), 0.03)


def fit_rig_model(scene: LabelledScene, rig: Rig, random: Generator, progress: ProgressCallback) -> RigModel:
    values = features_of(scene.cycles[-1], rig.size, rig.readout_rate).values
    members = 16 if len(rig.pattern) > 8 else 48  # A long pattern says more about each pixel, and simulates slower.
    pixels = same_colour_groups(scene, GROUPS, members, random)
    colours = scene.colours.reshape(-1, 3)[pixels]
    real = values.reshape(-1, *values.shape[2:])[pixels]

    # While fitting, the chosen pixels get the share of the readout that they took of the events.
    share = np.abs(real[..., :TIME_BINS]).mean() / (np.abs(values[..., :TIME_BINS]).mean() + 1e-9)
    pixel_rate = rig.readout_rate / scene.known.size
    deviations = _gauss_newton(RigModel.typical(rig.pattern, pixel_rate * share), colours, real, random, progress)
    return RigModel.typical(rig.pattern, pixel_rate).varied(deviations)


def _gauss_newton(
    start: RigModel, colours: Floats, real: Floats, random: Generator, progress: ProgressCallback
) -> NDArray[np.float64]:
    """`colours` and the `real` features come in groups of one colour: (groups, members, ...)."""
    target = _summary(real)
    scale = np.sqrt(target.var(0).mean(0) + 1e-3)

    def residuals(deviations: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
        rig_model = start.varied(deviations)
        simulated = rig_model.simulate(colours, Conditions(rig_model.ambient), np.random.default_rng(seed)).values
        return np.arcsinh((_summary(simulated) - target) / scale).ravel()  # Outliers count less.

    best = np.zeros(UNKNOWNS)
    spread = _FIRST_SPREAD * np.eye(UNKNOWNS)  # A trial is best + spread @ direction.
    for index, min_spread in enumerate(_MIN_SPREADS):
        directions = _opposed_directions(random)
        seed = int(random.integers(2**62))  # The same noise in every trial, so that it cancels.
        trials: list[NDArray[np.float64]] = []
        for direction in directions:
            progress((index + len(trials) / len(directions)) / _ROUNDS)
            trials.append(residuals(best + spread @ direction, seed))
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
    return best


def _opposed_directions(random: Generator) -> NDArray[np.float64]:
    """Random directions and their opposites, (2 * _TRIAL_PAIRS, UNKNOWNS), with the identity as covariance."""
    orthonormal, _ = np.linalg.qr(random.standard_normal((_TRIAL_PAIRS, UNKNOWNS)))
    return np.concatenate([orthonormal, -orthonormal]) * math.sqrt(_TRIAL_PAIRS)


def _summary(features: Floats) -> NDArray[np.float64]:
    """For each group and step: the mean count over time, the mean first and last event times, and the scatter."""
    counts = features[..., :TIME_BINS].cumsum(-1)
    times = features[..., [FIRST, LAST]]
    scatter = np.stack([counts[..., -1], counts[..., TIME_BINS // 2], times[..., 0]], axis=-1).std(1)
    return np.concatenate([counts.mean(1), times.mean(1), scatter], axis=-1, dtype=float)
