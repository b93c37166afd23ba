"""A simulation of the user's rig, which gives the features of any colour under any conditions."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import Features, features_of
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.simulation.flicker_rig import TYPICAL_LEDS, AmbientLight, SimulatedRig
from evcolor_ros.simulation.sensor_params import SensorParams

# How much rigs differ, as a standard deviation. It is of the logarithm, unless a unit is given.
_SENSOR_SPREADS = {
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
_RIG_SPREADS = {"off_over_on": 0.2, "ambient": 1.5, "delay_ms": 0.2, "red_led": 0.4, "blue_led": 0.4}
_CROSSTALK_SPREAD = 0.025  # Of each of the six off-diagonal entries of `leds`, in their own unit.
UNKNOWNS = len(_SENSOR_SPREADS) + len(_RIG_SPREADS) + 6

_MIN_THRESHOLD = 0.04  # Lower ones would take very long to simulate.
_MAX_THRESHOLD_SPREAD = 0.4
_ROWS = 64
_WARM_UP = SECOND // 4  # Dark pixels take this long to forget how the simulation began.
_MAINS_SHARE = 0.15  # Of randomised rooms, those whose light flickers.


@dataclass(frozen=True)
class RigModel:
    pattern: Pattern
    params: SensorParams
    leds: Floats
    """As `TYPICAL_LEDS`."""
    ambient: float
    """The room's light during the calibration, as a share of the RGB light's white."""
    delay_ms: float
    """How much later the steps begin than the tracker says."""
    pixel_rate: float
    """The readout's events per second, for each pixel."""

    @classmethod
    def typical(cls, pattern: Pattern, pixel_rate: float) -> "RigModel":
        return cls(pattern, SensorParams(), TYPICAL_LEDS, AmbientLight().ambient, 0.0, pixel_rate)

    def varied(self, deviations: NDArray[np.float64]) -> "RigModel":
        """Another rig, so many standard deviations from this one in each of the `UNKNOWNS`."""
        spreads = _SENSOR_SPREADS | _RIG_SPREADS
        change = {name: spread * deviations[index] for index, (name, spread) in enumerate(spreads.items())}

        sensor = {name: getattr(self.params, name) * math.exp(change[name]) for name in _SENSOR_SPREADS}
        sensor["off_threshold"] = self.params.off_threshold * math.exp(change["on_threshold"] + change["off_over_on"])
        for name in ("on_threshold", "off_threshold"):
            sensor[name] = max(sensor[name], _MIN_THRESHOLD)
        for name in ("mismatch", "threshold_jitter"):
            sensor[name] = min(sensor[name], _MAX_THRESHOLD_SPREAD)

        leds = self.leds.copy()
        leds[~np.eye(3, dtype=bool)] += _CROSSTALK_SPREAD * deviations[len(spreads) :]
        leds *= np.exp([[change["red_led"]], [0], [change["blue_led"]]], dtype=np.float32)
        return replace(
            self,
            params=self.params._replace(**sensor),
            leds=leds / leds.sum(),
            ambient=self.ambient * math.exp(change["ambient"]),
            delay_ms=self.delay_ms + change["delay_ms"],
        )

    def simulate(
        self,
        colours: Floats,
        conditions: Conditions,
        random: Generator,
        jitter_ms: float = 0.0,
        randomise: bool = False,
        shuffle: bool = True,
    ) -> Features:
        """One cycle's features, (..., steps, PER_STEP), for pixels of these sRGB colours, (..., 3).

        The pixels fill a sensor of 64 rows, so their number must be a multiple of that. They are shuffled, so that
        none has a place of its own in the readout. `randomise` gives some rooms mains flicker.
        """
        count = colours.size // 3
        order = random.permutation(count) if shuffle else np.arange(count)
        from_leds = np.maximum(to_linear(colours.reshape(count, 3)[order]) @ self.leds.T, 1e-4)
        tint = np.exp([conditions.red_tint, 0, conditions.blue_tint], dtype=np.float32)
        from_room = from_leds @ (tint / tint.mean())
        scene = np.column_stack([from_leds, from_room]).reshape(_ROWS, -1, 4)

        threshold_ratio = math.exp(conditions.log_threshold_ratio)
        params = self.params._replace(
            on_threshold=self.params.on_threshold * threshold_ratio,
            off_threshold=self.params.off_threshold * threshold_ratio,
            readout_rate=self.pixel_rate * count,
        )
        has_mains = randomise and random.random() < _MAINS_SHARE
        room = AmbientLight(conditions.ambient, mains_depth=random.random() if has_mains else 0.0)
        cycle = self._play_cycle(SimulatedRig(scene, params, room, random, t=int(random.integers(SECOND))))

        error_ms = self.delay_ms + conditions.phase_error_ms + jitter_ms * random.standard_normal(len(cycle.starts))
        as_tracked = replace(cycle, starts=cycle.starts - (error_ms * MILLISECOND).astype(np.int64))
        shuffled, busy = features_of(as_tracked, (count // _ROWS, _ROWS), params.readout_rate)
        values = shuffled.reshape(count, -1)[order.argsort()]
        return Features(values.reshape(*colours.shape[:-1], *shuffled.shape[2:]), busy)

    def _play_cycle(self, rig: SimulatedRig) -> Cycle:
        """One cycle after a warm-up, with the events of the step before it."""
        warm_up_steps = range(self.pattern.step_at(-_WARM_UP), 0)
        warm_up = [item for item in rig.play(self.pattern, warm_up_steps) if isinstance(item, Events)]
        starts = rig.sensor.t + self.pattern.start_of(np.arange(len(self.pattern) + 1))
        packets = [item for item in rig.play(self.pattern, range(len(self.pattern))) if isinstance(item, Events)]
        return Cycle(Events.join([warm_up[-1], *packets]), starts, first_step=0)
