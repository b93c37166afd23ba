"""A simulation of the user's rig, which gives the features of any colour under any conditions."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.stream import Events, Floats
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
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
    "rise_s": 1.2,
}
_RIG_SPREADS = {"off_over_on": 0.2, "ambient": 1.5, "delay_ms": 0.2, "red_led": 0.4, "blue_led": 0.4, "reset_loss": 0.5}
_CROSSTALK_SPREAD = 0.025  # Of each of the six off-diagonal entries of `leds`, in their own unit.
_GAIN_SPREAD = 0.4  # From one octave of light to the next, so that a trend carries on below the darkest patch.
_GAIN_OCTAVES = 6
UNKNOWNS = len(_SENSOR_SPREADS) + len(_RIG_SPREADS) + _GAIN_OCTAVES + 6

FAST_PIXELS = {
    "speed": 1e5,
    "fastest_s": 2e-5,
    "refractory_s": 2e-5,
    "rise_s": 7e-4,
    "dark_level": 0.04,
    "mismatch": 0.03,
}
"""`SensorParams` of pixels that are faster than the light. Only their dark current then tells of brightness."""

_MIN_THRESHOLD = 0.04  # Lower ones would take very long to simulate.
_MAX_THRESHOLD_SPREAD = 0.4
_WARM_UP = SECOND // 7  # Dark pixels take this long to forget how the simulation began.
_ONSET_QUANTILE = 0.02
_MOTION_STEPS = 20  # In one period.
_MAINS_TIME_STEP = 2_400_000  # About a quarter of the ripple's period.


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
        return cls(
            pattern,
            SensorParams(rise_s=1e-4, reset_loss=0.7, low_light_gains=(1.0,) * _GAIN_OCTAVES),
            TYPICAL_LEDS,
            AmbientLight().ambient,
            0.0,
            pixel_rate,
        )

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
        sensor["reset_loss"] = float(np.clip(self.params.reset_loss + change["reset_loss"], 0, 1))
        gains, crosstalk = np.split(deviations[len(spreads) :], [_GAIN_OCTAVES])
        sensor["low_light_gains"] = tuple(self.params.low_light_gains * np.exp(_GAIN_SPREAD * gains.cumsum()))

        leds = self.leds.copy()
        leds[~np.eye(3, dtype=bool)] += _CROSSTALK_SPREAD * crosstalk
        leds *= np.exp([[change["red_led"]], [0], [change["blue_led"]]], dtype=np.float32)
        return replace(
            self,
            params=self.params._replace(**sensor),
            leds=leds / leds.sum(),
            ambient=self.ambient * math.exp(change["ambient"]),
            delay_ms=self.delay_ms + change["delay_ms"],
        )

    def record(
        self,
        surfaces: Floats,
        conditions: Conditions,
        random: Generator,
        steady_light: Floats | float = 0.0,
        mains_depth: float = 0.0,
        speed: float = 0.0,
    ) -> "SimulatedCycle":
        """One cycle of a sensor that looks at these sRGB surfaces, (height, width, 3).

        `steady_light` adds to the room's light on each surface, as a share of the RGB light's white. The surfaces move
        to the right by `speed` pixels in each period, around a ring, and are in place at the picture's time.
        """
        height, width = surfaces.shape[:2]
        from_leds = np.maximum(to_linear(surfaces) @ self.leds.T, 1e-4)
        tint = np.exp([conditions.red_tint, 0, conditions.blue_tint], dtype=np.float32)
        from_room = from_leds @ (tint / tint.mean()) * (conditions.ambient + steady_light)
        scene = np.dstack([from_leds, from_room.astype(np.float32)])

        threshold_ratio = math.exp(conditions.log_threshold_ratio)
        params = self.params._replace(
            on_threshold=self.params.on_threshold * threshold_ratio,
            off_threshold=self.params.off_threshold * threshold_ratio,
            readout_rate=self.pixel_rate * height * width,
        )
        steps = len(self.pattern)
        cycle_start = SECOND + int(random.integers(SECOND))  # At any phase of the mains.
        cycle = Cycle(Events.empty(0), cycle_start + self.pattern.start_of(np.arange(steps + 1)), first_step=0)
        picture_time = cycle.t

        def moving_scene(t: Nanoseconds) -> Floats:
            shift = np.array([[1, 0, speed * (t - picture_time) / self.pattern.period], [0, 1, 0]])
            return np.asarray(cv2.warpAffine(scene, shift, (width, height), borderMode=cv2.BORDER_WRAP))

        first_step = self.pattern.step_at(-_WARM_UP)
        rig = SimulatedRig(
            moving_scene if speed else scene,
            params,
            AmbientLight(1.0, mains_depth),
            random,
            t=cycle_start + int(self.pattern.start_of(first_step)),
            time_step=self.pattern.period // _MOTION_STEPS if speed else _MAINS_TIME_STEP,
        )
        items = rig.play(self.pattern, range(first_step, steps))
        events = Events.join([item for item in items if isinstance(item, Events)])
        return SimulatedCycle(
            replace(cycle, events=events).delayed(-self.delay_ms),
            (width, height),
            params.readout_rate,
            int(self.pattern.rising.argmax()),
        )


class SimulatedCycle(NamedTuple):
    cycle: Cycle
    """With the steps where the tracker places them on the calibration's scene."""
    size: tuple[int, int]
    readout_rate: float
    rising_step: int

    def features(self, phase_error_ms: NDArray[np.float64] | float = 0.0) -> Features:
        """If the tracker placed the steps that much too early. It is one number, or one for each of `cycle.starts`."""
        starts = self.cycle.starts - np.rint(phase_error_ms * MILLISECOND).astype(np.int64)
        return features_of(replace(self.cycle, starts=starts), self.size, self.readout_rate)

    def onset_lag_ms(self) -> float:
        """How late the first ON events of a rising step come. The tracker would place the steps about as late."""
        start, end = self.cycle.span(self.rising_step)
        _, later = self.cycle.events.split(start)
        on_times = later.t[later.polarity & (later.t < end)]
        return float(np.quantile(on_times - start, _ONSET_QUANTILE)) / MILLISECOND if len(on_times) else 0.0
