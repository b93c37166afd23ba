"""Random cameras, with the faults that real recordings have, filming random scenes.

Time here is in seconds, with the key-frame at 0.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, one_hot

from evcolor_ros.simulation.sensor_params import SensorParams
from evcolor_ros.simulation.stepped_sensor import SteppedSensor
from evcolor_ros.synthesis.models.image_ops import luma
from evcolor_ros.training.data.random_scene import Scenes
from evcolor_ros.training.data.sampler import BatchSampler

_EXPOSURE_SAMPLES = 7
_EVENT_STEPS = 144


class RandomCamera:
    """A frame camera and an event camera that see the same scene, with a key-frame every `interval`."""

    def __init__(self, scenes: Scenes, draw: BatchSampler, interval: Tensor, size: int) -> None:
        self._scenes, self._draw, self._interval, self._size = scenes, draw, interval, size
        self._frame_period = interval / torch.where(draw.chance(0.85) > 0, draw.uniform(4, 8), draw.uniform(1, 4))
        self._exposure = self._frame_period * torch.where(
            draw.chance(0.4) > 0, draw.uniform(0.3, 0.95), draw.uniform(0, 0.3)
        )
        self._lag = draw.chance(0.5) * (draw.normal(0.15) + 0.08) * self._frame_period.clamp(max=0.06)
        self._offset = draw.chance(0.3, 1) * draw.normal(1, 2) * draw.uniform(0.2, 1.5, 1)

        slope = torch.linspace(-1, 1, size, device=draw.device)
        shading = draw.normal(0.15, 1, 1, 1) * slope + draw.normal(0.15, 1, 1, 1) * slope[:, None]
        self._gain = (shading + draw.normal(0.45, 1, 1, 1) - draw.chance(0.3, 1, 1, 1)).exp()
        self._grey = draw.chance(0.5, 1, 1, 1)
        self._black = draw.chance(0.5, 1, 1, 1) * draw.uniform(0, 0.07, 1, 1, 1)
        self._shoulder = draw.chance(0.3, 1, 1, 1) * draw.uniform(0, 1, 1, 1, 1)
        self._softness = draw.chance(0.35, 1, 1, 1) * draw.uniform(0, 1, 1, 1, 1)
        self._fixed_pattern = (
            draw.normal(1, 1, size, size) * draw.chance(0.5, 1, 1, 1) * draw.uniform(0, 0.012, 1, 1, 1)
        )
        self._flutter = draw.chance(0.25, 1, 1, 1) * draw.log_uniform(0.003, 0.05, 1, 1, 1)
        self.frame_noise = draw.chance(0.85, 1, 1, 1) * draw.log_uniform(0.002, 0.025, 1, 1, 1)

    def clean_frame(self, t: Tensor) -> Tensor:
        """What the frame camera shows at `t`, less its noise."""
        shares = torch.linspace(-0.43, 0.43, _EXPOSURE_SAMPLES).tolist()
        pictures = (self._scenes.picture((t + share * self._exposure) / self._interval) for share in shares)
        light = sum(pictures, torch.zeros_like(self._gain)) * (self._gain / _EXPOSURE_SAMPLES)
        light = _softened(light.lerp(luma(light), self._grey), self._softness)
        light = light.lerp(1.1 * (1.3 * light).tanh(), self._shoulder)
        return (light + self._black + self._fixed_pattern).clamp(0, 1)

    def keyframe(self, t: Tensor) -> Tensor:
        draw, clean = self._draw, self.clean_frame(t)
        grain = draw.normal(1, 3, self._size, self._size)
        grain = grain.lerp(grain[:, :1], 0.4 + 0.6 * self._grey)
        noisy = clean * (1 + self._flutter * draw.normal(1, 1, 1, 1)) + self.frame_noise * grain * (0.5 + clean)
        return (255 * torch.where(clean < 1, noisy, clean)).round().clamp(0, 255).byte()

    def events(self, start: Tensor, end: Tensor) -> "EventRecord":
        draw = self._draw
        seconds = (end - start) / _EVENT_STEPS
        sensitivity, softness = self._gain * self._spectrum(), self._softness * draw.uniform(0, 1, 1, 1, 1)

        def light(t: Tensor) -> Tensor:
            picture = self._scenes.picture((t - self._lag) / self._interval, self._offset)
            return _softened((picture * sensitivity).sum(1, keepdim=True), softness)[:, 0]

        pixels, working = SteppedSensor(self._sensor(), light(start), draw.random), self._working_pixels()
        # Some recordings keep events only near each exposure.
        duty = 1 - draw.chance(0.15) * draw.uniform(0.05, 0.55)
        phase = duty / 2 + draw.normal(0.05)
        # A DAVIS's shutter disturbs its event pixels once a frame.
        crosstalk = draw.chance(0.25, 1, 1) * draw.log_uniform(0.003, 0.1, 1, 1)
        shutter_phase, on_share = draw.uniform(0, 1), draw.uniform(0.3, 1, 1, 1)
        shape = (_EVENT_STEPS + 1, draw.samples, 2, self._size, self._size)
        totals = torch.zeros(shape, dtype=torch.int16, device=draw.device)
        for step in range(1, _EVENT_STEPS + 1):
            t = start + step * seconds
            firing = pixels.advance(light(t), seconds[:, None, None])
            recorded = working * ((t / self._frame_period + phase) % 1 <= duty)[:, None, None]
            shutter = ((t / self._frame_period + shutter_phase) % 1 < seconds / self._frame_period)[:, None, None]
            chance = draw.uniform(0, 1, self._size, self._size) / (crosstalk * shutter + 1e-12)
            noise = firing.noise + (chance < 1) * (on_share - chance).sign()
            fired = torch.stack([firing.signal + noise, firing.signal.abs() + noise.abs()], dim=1)
            totals[step] = totals[step - 1] + (fired * recorded[:, None]).short()
        return EventRecord(totals, start, seconds, draw.uniform(0, 0.999, 1, self._size, self._size))

    def _spectrum(self) -> Tensor:
        """Each event pixel's response to red, green and blue. Some colour cameras have a Bayer mosaic."""
        draw = self._draw
        colour = 1 - self._grey
        like_luma = luma(torch.eye(3, device=draw.device)[..., None, None])[:, 0]
        plain = like_luma * (colour * draw.normal(0.3, 3, 1, 1)).exp()
        parity = torch.arange(self._size, device=draw.device) % 2
        mosaic = one_hot(parity + parity[:, None]).movedim(-1, 0) + 0.1
        spectrum = plain.lerp(mosaic, colour * draw.chance(0.12, 1, 1, 1))
        return spectrum / spectrum.sum(1, keepdim=True)

    def _sensor(self) -> SensorParams:
        draw = self._draw
        threshold = 0.22 * draw.normal(0.5, 1, 1).clamp(-1.3, 1.3).exp()
        imbalance = draw.normal(0.2, 1, 1) + draw.chance(0.07, 1, 1) * draw.normal(2, 1, 1)
        limited = draw.chance(0.2, 1, 1) > 0
        pixels_per_interval = self._size**2 / self._interval[:, None, None]
        per_sensor: dict[str, Any] = dict(  # noqa: C408
            on_threshold=threshold * imbalance.relu().exp(),
            off_threshold=threshold * (-imbalance).relu().exp(),
            mismatch=draw.log_uniform(0.03, 0.3, 1, 1),
            dark_level=draw.log_uniform(0.004, 0.15, 1, 1),
            bandwidth_hz=draw.log_uniform(8, 1000, 1, 1) / self._interval[:, None, None] ** 0.7,
            refractory_s=draw.log_uniform(0.0003, 0.04, 1, 1) * self._interval[:, None, None],
            noise_hz=draw.log_uniform(0.01, 3, 1, 1),
            noise_on_share=draw.uniform(0.35, 1, 1, 1),
            hot_share=draw.chance(0.6, 1, 1) * draw.log_uniform(5e-5, 3e-3, 1, 1),
            hot_hz=draw.log_uniform(20, 1000, 1, 1),
            readout_rate=torch.where(limited, draw.log_uniform(1, 10, 1, 1) * pixels_per_interval, 1e12),
        )
        return SensorParams(**per_sensor)

    def _working_pixels(self) -> Tensor:
        """Events rectified into another camera's view leave a lattice of pixels that never fire."""
        draw = self._draw
        axis = torch.arange(self._size, device=draw.device)
        pitch = draw.uniform(5, 30, 1, 1)
        x = axis + draw.normal(0.05, 1, 1) * axis[:, None] + draw.uniform(0, 30, 1, 1)
        y = axis[:, None] + draw.normal(0.05, 1, 1) * axis + draw.uniform(0, 30, 1, 1)
        return 1 - draw.chance(0.12, 1, 1) * ((x % pitch < 1) | (y % pitch < 1))


class EventRecord:
    """Running totals of each pixel's events, signed and unsigned, that can be read at any time."""

    def __init__(self, totals: Tensor, start: Tensor, seconds: Tensor, dither: Tensor) -> None:
        self._totals, self._start, self._seconds, self._dither = totals, start, seconds, dither

    def until(self, t: Tensor) -> Tensor:
        position = ((t - self._start) / self._seconds).clamp(0, _EVENT_STEPS - 1e-3)
        step, sample = position.long(), torch.arange(len(t), device=t.device)
        before = self._totals[step, sample].float()
        within = self._totals[step + 1, sample] - before
        return before + within.sign() * (within.abs() * position.frac().view(-1, 1, 1, 1) + self._dither).floor()


def _softened(light: Tensor, amount: Tensor) -> Tensor:
    return light.lerp(avg_pool2d(light, 3, 1, 1, count_include_pad=False), amount)
