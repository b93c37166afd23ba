"""A simulated twin of the user's rig, and the fit that makes it behave like the real one."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.estimators.features import FIRST, FIRST_WAIT, KNOTS, Features, features_of
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.simulation.flicker_rig import TYPICAL_LEDS, AmbientLight, SimulatedRig
from evcolor_ros.simulation.sensor_params import SensorParams

_ROWS = 64
_WARM_UP = SECOND // 4
_ROUNDS, _TRIES = 14, 44
# What the fit varies in the logarithm, and by how much rigs may differ in it.
_SPREADS = {
    "on_threshold": 0.5,
    "mismatch": 0.6,
    "threshold_jitter": 0.8,
    "speed": 1.5,
    "speed_mismatch": 0.8,
    "speed_floor": 1.2,
    "fastest_s": 1.2,
    "dark_level": 1.2,
    "refractory_s": 1.2,
    "noise_hz": 1.2,
}
UNKNOWNS = len(_SPREADS) + 11


class Conditions(NamedTuple):
    """What may differ from one cycle to another on the same rig."""

    ambient: float
    """The room's light, as a share of the RGB light's white."""
    log_threshold_ratio: float = 0.0
    """The logarithm of the thresholds over the calibrated ones."""
    phase_error_ms: float = 0.0
    """How much later the steps began than the lock says."""
    red_tint: float = 0.0
    """The logarithm of the room's red over its green."""
    blue_tint: float = 0.0


@dataclass(frozen=True)
class RigModel:
    pattern: Pattern
    params: SensorParams
    leds: Floats
    ambient: float
    delay_ms: float
    pixel_rate: float
    """The readout's events per second, for each pixel."""

    @classmethod
    def typical(cls, pattern: Pattern, pixel_rate: float) -> "RigModel":
        return cls(pattern, SensorParams(), TYPICAL_LEDS, 0.03, 0.0, pixel_rate)

    def varied(self, deviations: NDArray[np.float64]) -> "RigModel":
        """Another rig, so many standard deviations from this one in each of the `UNKNOWNS`."""
        own, (imbalance, ambient, delay, red, blue, *leaks) = np.split(deviations, [len(_SPREADS)])
        factors = dict(zip(_SPREADS, np.exp(own * list(_SPREADS.values())), strict=True))
        factors["off_threshold"] = factors["on_threshold"] * math.exp(0.2 * imbalance)
        params = self.params._replace(**{name: getattr(self.params, name) * f for name, f in factors.items()})
        params = params._replace(**{name: min(getattr(params, name), 0.4) for name in ("mismatch", "threshold_jitter")})
        leds = self.leds.copy()
        leds[~np.eye(3, dtype=bool)] += 0.025 * np.array(leaks, np.float32)
        leds *= np.exp(0.4 * np.array([[red], [0], [blue]], np.float32))
        return replace(
            self,
            params=params._replace(on_threshold=max(params.on_threshold, 0.04)),
            leds=leds / leds.sum(),
            ambient=self.ambient * math.exp(1.5 * ambient),
            delay_ms=self.delay_ms + 0.2 * delay,
        )

    def simulate(
        self, colours: Floats, conditions: Conditions, seed: int, randomise: float = 0.0, jitter_ms: float = 0.0
    ) -> Features:
        """One cycle's features for pixels of these sRGB colours. `unrest` adds what rooms and surfaces vary in."""
        random, pattern = np.random.default_rng(seed), self.pattern
        lights = np.maximum(to_linear(colours) @ self.leds.T, 1e-4)
        tint = np.exp([conditions.red_tint, 0, conditions.blue_tint], dtype=np.float32)
        room_light = lights @ (3 * tint / tint.sum())
        scene = np.column_stack([lights, room_light]).reshape(-1, _ROWS, 4).transpose(1, 0, 2).copy()
        gain, rate = math.exp(conditions.log_threshold_ratio), self.pixel_rate * len(colours)
        params = self.params._replace(
            on_threshold=self.params.on_threshold * gain,
            off_threshold=self.params.off_threshold * gain,
            readout_rate=rate,
        )
        room = AmbientLight(conditions.ambient, mains_depth=random.random() * (random.random() < 0.15 * randomise))
        simulated_rig = SimulatedRig(scene, params, room, random, t=int(random.integers(SECOND)))
        warm_up = range(pattern.step_at(-_WARM_UP), 0)
        lead_in = [item for item in simulated_rig.play(pattern, warm_up) if isinstance(item, Events)][-1:]
        starts = simulated_rig.sensor.t + pattern.start_of(np.arange(len(pattern) + 1))
        events = [item for item in simulated_rig.play(pattern, range(len(pattern))) if isinstance(item, Events)]
        early = self.delay_ms + conditions.phase_error_ms + jitter_ms * random.standard_normal(len(starts))
        cycle = Cycle(Events.join(lead_in + events), starts - (early * MILLISECOND).astype(np.int64), 0)
        values, busy = features_of(cycle, scene.shape[1::-1], rate)
        return Features(values.transpose(1, 0, 2, 3).reshape(len(colours), len(pattern), -1), busy)


def fit_rig_model(start: RigModel, colours: Floats, seen: Floats, seed: int) -> RigModel:
    """`colours` and the features `seen` for them come in groups of like colour: (groups, members, ...).

    The simulation is noisy and has no gradient. So each round tries rigs around the best one so far, regresses
    the outcome on their settings, and takes a Gauss-Newton step.
    """
    random, target = np.random.default_rng(seed), _summary(seen)
    scale = np.sqrt(target.var(0).mean(0) + 1e-3)
    shuffle = random.permutation(colours.shape[0] * colours.shape[1])

    def miss(deviations: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
        rig_model, features = start.varied(deviations), np.empty((len(shuffle), *seen.shape[2:]), np.float32)
        features[shuffle] = rig_model.simulate(
            colours.reshape(-1, 3)[shuffle], Conditions(rig_model.ambient), seed
        ).values
        return np.arcsinh((_summary(features.reshape(seen.shape)) - target) / scale).ravel()

    best, root = np.zeros(UNKNOWNS), 0.4 * np.eye(UNKNOWNS)
    with ThreadPoolExecutor(2) as pool:
        for index in range(_ROUNDS):
            steps = random.standard_normal((_TRIES // 2, UNKNOWNS))
            steps = np.linalg.qr(steps)[0] * math.sqrt(len(steps))
            steps = np.concatenate([steps, -steps])
            misses = np.array(list(pool.map(miss, best + steps @ root.T, [seed + index] * _TRIES)))
            slopes, residual = steps.T @ misses / _TRIES, misses.mean(0)
            # Errors of the model are shared between many numbers, so these are worth far fewer observations.
            weight = 2000 / (residual @ residual)
            curvature = weight * slopes @ slopes.T + root.T @ root
            step = np.linalg.solve(curvature + 0.1 * np.eye(UNKNOWNS), -weight * slopes @ residual - root.T @ best)
            best = best + root @ (step / max(1, np.linalg.norm(step) / 5))
            values, vectors = np.linalg.eigh(root @ np.linalg.inv(curvature) @ root.T)
            root = vectors * np.sqrt(values).clip(max(0.3 * 0.75**index, 0.03), 0.35)
    return start.varied(best)


def _summary(features: Floats) -> NDArray[np.float64]:
    """For each group and step: the mean course of the count, the mean times, and the scatter."""
    course = features[..., :KNOTS].cumsum(-1)
    scatter = np.stack([course[..., -1], course[..., KNOTS // 2], features[..., FIRST]], axis=-1).std(1)
    return np.concatenate([course.mean(1), features[..., FIRST:FIRST_WAIT].mean(1), scatter], axis=-1, dtype=float)
