"""The pixels of an event sensor, advanced in fixed time steps, for one camera or a batch of different ones.

Each pixel low-pass filters its log intensity, L = log(light + dark_level), and fires an event whenever

    |L - reference| >= threshold,

which moves the reference one threshold towards L. This is the model of v2e (Hu, Liu and Delbruck, 2021).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from evcolor_ros.simulation.sensor_params import SensorParams

_DARK_PHOTOCURRENT = 0.1
"""In units of light. It keeps the bandwidth above zero, and the noise finite, in darkness."""
_MID_GREY_PHOTOCURRENT = 0.5 + _DARK_PHOTOCURRENT
"""Where the noise has its stated rate. It is higher in the dark."""
_JUST_UNDER_ONE = 0.999
"""Scales a dither, so that rounding in float32 cannot add an event to a whole count."""


class StepEvents(NamedTuple):
    """What each pixel did during one step. Each field has the shape of the light."""

    signal: Tensor
    """The number of events that the light caused: positive for ON, negative for OFF."""
    noise: Tensor
    """The same for background and hot-pixel events."""
    first: Tensor
    """When the first signal event came, as a fraction of the step."""
    spacing: Tensor
    """The fraction of the step between one signal event and the next."""


class SteppedSensor:
    def __init__(self, params: SensorParams, light: Tensor, random: torch.Generator) -> None:
        """A sensor that has settled on `light`, of shape (height, width) or (sensors, height, width)."""
        self._params = params
        self._random = random
        on_spread, off_spread, noise_spread = torch.randn((3, *light.shape), generator=random, device=light.device)
        self._on_threshold = params.on_threshold * (params.mismatch * on_spread).exp()
        self._off_threshold = params.off_threshold * (params.mismatch * off_spread).exp()
        self._level = (light + params.dark_level).log()

        # A sensor that has been running is already part of the way to its next event.
        head_start = (self._uniform() - 0.5) * torch.minimum(self._on_threshold, self._off_threshold)
        self._reference = self._level + head_start

        hot = self._uniform() < params.hot_share
        self._hot_hz = hot * params.hot_hz * self._uniform()
        self._noise_hz = params.noise_hz * (noise_spread - 0.5).exp()  # Log-normal, with a mean of noise_hz.
        self._noise_on_share = torch.where(hot, (2 * self._uniform()).clamp(max=1), params.noise_on_share)

    def advance(self, light: Tensor, seconds: float | Tensor) -> StepEvents:
        """Let the light change evenly to `light` over `seconds`."""
        params = self._params
        photocurrent = light + _DARK_PHOTOCURRENT
        settled_share = -(photocurrent * (-2 * math.pi * params.bandwidth_hz * seconds)).expm1()
        rise = settled_share * ((light + params.dark_level).log() - self._level)
        self._level = self._level + rise

        gap = self._level - self._reference
        sign = gap.sign()
        distance = gap.abs()
        travel = rise.abs() + 1e-9
        threshold = self._off_threshold.lerp(self._on_threshold, sign.relu())
        # A pixel is blind to whatever changes during its refractory period, which ends with the step at the latest.
        change_per_event = threshold + travel * (params.refractory_s / seconds)
        events_after_first = (distance - threshold) / change_per_event
        signal = (events_after_first.floor() + 1).relu()
        self._reference = self._reference + sign * torch.minimum(signal * change_per_event, distance)

        dither = self._uniform()
        # The low digits of one random number serve as a second, since drawing them is the slowest part of a step.
        second_dither = (dither * 4096).frac()
        noise_hz = self._noise_hz * _MID_GREY_PHOTOCURRENT / photocurrent + self._hot_hz
        noise = (noise_hz * seconds + dither).floor()
        noise_sign = (self._noise_on_share - second_dither).sign()

        # A saturated readout loses the same share of every pixel's events.
        demand = signal.sum((-2, -1), keepdim=True) + noise.sum((-2, -1), keepdim=True) + 1
        kept_share = (params.readout_rate * seconds / demand).clamp(max=1)
        signal = (signal * kept_share + dither * _JUST_UNDER_ONE).floor()
        noise = (noise * kept_share + second_dither * _JUST_UNDER_ONE).floor()

        spacing = change_per_event / travel
        return StepEvents(signal * sign, noise * noise_sign, 1 - events_after_first * spacing, spacing)

    def _uniform(self) -> Tensor:
        return torch.rand(self._level.shape, generator=self._random, device=self._level.device)
