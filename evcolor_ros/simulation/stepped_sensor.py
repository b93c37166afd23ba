"""The pixels of a dynamic vision sensor, for one camera or a batch of different ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.core.image.colour import BLACK_LEVEL

Value = float | Tensor
"""One number for every camera, or a tensor that broadcasts against (cameras, height, width)."""


@dataclass(frozen=True)
class Sensor:
    """The defaults resemble a DAVIS346 in daylight. Light runs from 0 to 1, as in the frames."""

    on_threshold: Value = 0.2
    off_threshold: Value = 0.2
    mismatch: Value = 0.08
    """The spread of the thresholds between pixels, as a fraction."""
    dark_level: Value = 0.03
    """The light that the dark current is worth."""
    bandwidth_hz: Value = 800.0
    """The photoreceptor's cut-off in full light. It falls with the light."""
    refractory_s: Value = 0.0005
    noise_hz: Value = 0.1
    """Background events per pixel in mid grey. There are more in the dark."""
    noise_on_share: Value = 0.7
    hot_share: Value = 0.0001
    hot_hz: Value = 300.0
    readout_hz: Value = 12e6
    """Events per second that can leave the chip. The rest are lost."""

    @classmethod
    def ideal(cls, threshold: float) -> "Sensor":
        faults = dict.fromkeys(("mismatch", "refractory_s", "noise_hz", "hot_share"), 0.0)
        return cls(threshold, threshold, dark_level=BLACK_LEVEL, bandwidth_hz=1e9, readout_hz=1e15, **faults)


class StepEvents(NamedTuple):
    """What each pixel did during one step. Counts are positive for ON and negative for OFF."""

    signal: Tensor
    noise: Tensor
    first: Tensor
    """When the first signal event came, as a fraction of the step."""
    spacing: Tensor
    """The fraction of the step between one signal event and the next."""


class SteppedSensor:
    def __init__(self, sensor: Sensor, light: Tensor, random: torch.Generator) -> None:
        self._sensor, self._random = sensor, random
        spread = torch.randn((3, *light.shape), generator=random, device=light.device)
        self._on = sensor.on_threshold * (sensor.mismatch * spread[0]).exp()
        self._off = sensor.off_threshold * (sensor.mismatch * spread[1]).exp()
        self._level = (light + sensor.dark_level).log()
        # A sensor that has been running is already part of the way to its next event.
        self._reference = self._level + (self._uniform() - 0.5) * torch.minimum(self._on, self._off)
        hot = self._uniform() < sensor.hot_share
        self._hot_hz = hot * sensor.hot_hz * self._uniform()
        self._noise_hz = sensor.noise_hz * (spread[2] - 0.5).exp()
        self._noise_on_share = torch.where(hot, (2 * self._uniform()).clamp(max=1), sensor.noise_on_share)

    def advance(self, light: Tensor, seconds: Value) -> StepEvents:
        """Let the light change evenly to `light` over `seconds`."""
        sensor = self._sensor
        dimness = light + 0.1
        response = -(dimness * (-2 * math.pi * sensor.bandwidth_hz * seconds)).expm1()
        rise = response * ((light + sensor.dark_level).log() - self._level)
        self._level = self._level + rise

        gap = self._level - self._reference
        sign, distance, travel = gap.sign(), gap.abs(), rise.abs() + 1e-9
        threshold = self._off.lerp(self._on, sign.relu())
        # A pixel is blind to whatever changes during its refractory period, which ends with the step at the latest.
        stride = threshold + travel * (sensor.refractory_s / seconds)
        beyond = (distance - threshold) / stride
        count = (beyond.floor() + 1).relu()
        self._reference = self._reference + sign * torch.minimum(count * stride, distance)

        chance = self._uniform()
        noise = ((self._noise_hz * 0.6 / dimness + self._hot_hz) * seconds + chance).floor()
        # The low digits of one draw serve as a second: drawing is the dearest part of a step.
        other_chance = (chance * 4096).frac()
        demand = count.sum((-2, -1), keepdim=True) + noise.sum((-2, -1), keepdim=True) + 1
        kept = (sensor.readout_hz * seconds / demand).clamp(max=1)
        count, noise = (count * kept + chance * 0.999).floor(), (noise * kept + other_chance * 0.999).floor()
        spacing = stride / travel
        noise_sign = (self._noise_on_share - other_chance).sign()
        return StepEvents(count * sign, noise * noise_sign, 1 - beyond * spacing, spacing)

    def _uniform(self) -> Tensor:
        return torch.rand(self._level.shape, generator=self._random, device=self._level.device)
