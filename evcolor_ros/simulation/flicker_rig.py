"""A scene lit by an RGB light and by the room, in front of a simulated sensor."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import to_linear
from evcolor_ros.core.stream import Events, Image, Item, Progress, Trigger
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import DARK, Colour, Pattern
from evcolor_ros.simulation.exact_time_sensor import ExactTimeSensor
from evcolor_ros.simulation.sensor_params import SensorParams

Scene = NDArray[np.float32]
"""What each pixel receives from the red, green and blue lights and from the room, with shape (height, width, 4)."""

TYPICAL_LEDS: NDArray[np.float32] = np.array(
    [[0.88, 0.09, 0.03], [0.08, 0.84, 0.08], [0.02, 0.10, 0.88]], np.float32
) / np.float32(3)
"""For each light, what a pixel receives per unit of a surface's linear red, green and blue."""

_MAINS_FLICKER_HZ = 100


def scene_of(picture: Image) -> Scene:
    """A flat print of an sRGB picture, in a room as white as the light."""
    lights = to_linear(picture / 255) @ TYPICAL_LEDS.T
    return np.dstack([lights, lights.sum(2)])


@dataclass(frozen=True)
class AmbientLight:
    ambient: float = 0.03
    """The room's light, as a share of the RGB light's white."""
    mains_depth: float = 0.0
    """How deeply the room's light flickers at 100 Hz, from 0 to 1."""


class SimulatedRig:
    def __init__(
        self,
        scene: Scene | Callable[[Nanoseconds], Scene],
        params: SensorParams,
        room: AmbientLight,
        random: np.random.Generator,
        t: Nanoseconds = 0,
        time_step: Nanoseconds = MILLISECOND,
    ) -> None:
        """A scene that moves is a function of time. Motion and mains flicker advance by `time_step`."""
        self._time_step = time_step
        self._scene = scene
        self._room = room
        self.sensor = ExactTimeSensor(params, self._light(DARK, t), t, random)

    def shine(self, colour: Colour, until: Nanoseconds) -> Iterator[Events]:
        light_varies = self._room.mains_depth > 0 or callable(self._scene)
        while self.sensor.t < until:
            end = min(self.sensor.t + self._time_step, until) if light_varies else until
            yield self.sensor.expose(self._light(colour, self.sensor.t), end)

    def play(self, pattern: Pattern, steps: range, clock_ratio: float = 1.0, wired: bool = False) -> Iterator[Item]:
        """Go through these steps of the pattern, each `clock_ratio` times as long. `wired` adds the sync pulses."""
        for number in steps:
            step = number % len(pattern)
            if wired and step == 0:
                yield Trigger(self.sensor.t, rising=True)
            yield from self.shine(pattern.colours[step], self.sensor.t + round(pattern.durations[step] * clock_ratio))
            yield Progress(self.sensor.t)

    def _light(self, colour: Colour, t: Nanoseconds) -> NDArray[np.float32]:
        scene = self._scene(t) if callable(self._scene) else self._scene
        ripple = self._room.mains_depth * math.sin(2 * math.pi * _MAINS_FLICKER_HZ * (t % SECOND) / SECOND)
        return scene @ np.array([*colour, self._room.ambient * (1 + ripple)], np.float32)
