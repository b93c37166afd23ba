"""Random cameras, with the faults that real recordings have, filming random scenes.

The numbers in this file are the training distribution: how often each fault occurs, and how strong it can be. They were
chosen by looking at the development recordings. Time is in seconds, with the key-frame at 0. B is the batch size.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, one_hot

from evcolor_ros.simulation.sensor_params import SensorParams, ideal_sensor
from evcolor_ros.simulation.stepped_sensor import SteppedSensor
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.models.image_ops import luma
from evcolor_ros.training.data.random_scene import RandomScenes
from evcolor_ros.training.data.sampler import BatchSampler

_IDEAL_SHARE = 0.2
"""Of the cameras: those with no faults and a fine threshold, like the simulators that users try first."""
_FINE_SHARE = 0.12
"""Of the others: those with a fine threshold, which is how a binned sensor behaves."""
_EXPOSURE_SAMPLES = 7
_EVENT_STEPS = 144

# Shapes of one value for each camera, to broadcast against (B, C, H, W) and (B, H, W).
_PER_IMAGE = (1, 1, 1)
_PER_PLANE = (1, 1)


class RandomCamera:
    """A batch of frame cameras and event cameras. Each pair sees one scene, with a key-frame every `interval`."""

    def __init__(self, scenes: RandomScenes, draw: BatchSampler, interval: Tensor, size: int) -> None:
        self._scenes = scenes
        self._draw = draw
        self._interval = interval
        self._size = size
        self.is_ideal = draw.chance(_IDEAL_SHARE)

        is_ideal = self.is_ideal[:, None] > 0
        is_fine = draw.chance(_FINE_SHARE, 1) > 0
        usual_threshold = 0.22 * draw.normal(0.5, 1).clamp(-1.3, 1.3).exp()
        real_threshold = draw.log_uniform(0.02, 0.1, 1).where(is_fine, usual_threshold)
        self._threshold = draw.log_uniform(0.008, 0.1, 1).where(is_ideal, real_threshold)
        self.stated_threshold = self._threshold.where(is_ideal | is_fine, TYPICAL_THRESHOLD)
        """What synthesis assumes until it has calibrated, (B, 1). It is told of binning and of an ideal sensor."""

        # Timing and geometry.
        frames_per_interval = draw.either(0.85, draw.uniform(4, 8), draw.uniform(1, 4))
        self._frame_period = interval / frames_per_interval
        exposed_share = draw.either(0.4, draw.uniform(0.3, 0.95), draw.uniform(0, 0.3))
        self._exposure = self._fault(1, exposed_share * self._frame_period)
        self._event_lag = self._fault(0.5, (draw.normal(0.15) + 0.08) * self._frame_period.clamp(max=0.06))
        self._event_offset_px = self._fault(0.3, draw.normal(1, 2) * draw.uniform(0.2, 1.5, 1))

        # The light: uneven across the picture, and sometimes a stop and a half too dim.
        ramp = torch.linspace(-1, 1, size, device=draw.device)
        shading = draw.normal(0.15, *_PER_IMAGE) * ramp + draw.normal(0.15, *_PER_IMAGE) * ramp[:, None]
        self._gain = (shading + draw.normal(0.45, *_PER_IMAGE) - draw.chance(0.3, *_PER_IMAGE)).exp()

        # The frame camera's response.
        self._is_grey = draw.chance(0.5, *_PER_IMAGE)
        self._black_level = self._fault(0.5, draw.uniform(0, 0.07, *_PER_IMAGE))
        self._highlight_rolloff = self._fault(0.3, draw.uniform(0, 1, *_PER_IMAGE))
        self._defocus = self._fault(0.35, draw.uniform(0, 1, *_PER_IMAGE))
        self._fixed_pattern = self._fault(0.5, draw.normal(1, 1, size, size) * draw.uniform(0, 0.012, *_PER_IMAGE))
        self._exposure_jitter = self._fault(0.25, draw.log_uniform(0.003, 0.05, *_PER_IMAGE))
        self.frame_noise = self._fault(0.85, draw.log_uniform(0.002, 0.025, *_PER_IMAGE))

    def clean_frame(self, t: Tensor) -> Tensor:
        """What the frame camera shows at `t`, less its noise: (B, 3, H, W), from 0 to 1."""
        shares = (torch.arange(_EXPOSURE_SAMPLES) + 0.5) / _EXPOSURE_SAMPLES - 0.5
        pictures = [self._scenes.picture((t + share * self._exposure) / self._interval) for share in shares.tolist()]
        light = torch.stack(pictures).mean(0) * self._gain
        light = _defocused(light.lerp(luma(light), self._is_grey), self._defocus)
        light = light.lerp(1.1 * (1.3 * light).tanh(), self._highlight_rolloff)
        return (light + self._black_level + self._fixed_pattern).clamp(0, 1)

    def keyframe(self, t: Tensor) -> Tensor:
        """uint8 (B, 3, H, W)."""
        draw = self._draw
        clean = self.clean_frame(t)
        grain = draw.normal(1, 3, self._size, self._size)
        grain = grain.lerp(grain[:, :1], 0.4 + 0.6 * self._is_grey)  # The channels share part of it, or all.
        exposure = 1 + self._exposure_jitter * draw.normal(1, *_PER_IMAGE)
        noisy = clean * exposure + self.frame_noise * grain * (0.5 + clean)
        return (255 * noisy.where(clean < 1, clean)).round().clamp(0, 255).byte()

    def events(self, start: Tensor, end: Tensor) -> "EventRecord":
        draw = self._draw
        step_s = (end - start) / _EVENT_STEPS
        sensitivity = self._gain * self._spectral_response()
        defocus = self._defocus * draw.uniform(0, 1, *_PER_IMAGE)

        def light(t: Tensor) -> Tensor:
            picture = self._scenes.picture((t - self._event_lag) / self._interval, self._event_offset_px)
            return _defocused((picture * sensitivity).sum(1, keepdim=True), defocus)[:, 0]

        sensor = SteppedSensor(self._sensor_params(), light(start), draw.random)
        working_pixels = self._working_pixels()
        # Some recordings keep events only near each exposure.
        recorded_share = 1 - self._fault(0.15, draw.uniform(0.05, 0.55))
        recording_phase = recorded_share / 2 + draw.normal(0.05)
        # A DAVIS's shutter makes some of its event pixels fire, once a frame.
        crosstalk_share = self._fault(0.25, draw.log_uniform(0.003, 0.1, *_PER_PLANE))
        crosstalk_on_share = draw.uniform(0.3, 1, *_PER_PLANE)
        shutter_phase = draw.uniform(0, 1)

        shape = (_EVENT_STEPS + 1, draw.samples, 2, self._size, self._size)
        totals = torch.zeros(shape, dtype=torch.int16, device=draw.device)
        for step in range(1, _EVENT_STEPS + 1):
            t = start + step * step_s
            fired = sensor.advance(light(t), step_s[:, None, None])
            frame_phase = t / self._frame_period

            shutter_moves = ((frame_phase + shutter_phase) % 1 < step_s / self._frame_period)[:, None, None]
            # Below 1 where the shutter fires a pixel. There it is uniform, and so decides the polarity too.
            roll = draw.uniform(0, 1, self._size, self._size) / (crosstalk_share * shutter_moves + 1e-12)
            noise = fired.noise + (roll < 1) * (crosstalk_on_share - roll).sign()

            is_recorded = working_pixels * ((frame_phase + recording_phase) % 1 <= recorded_share)[:, None, None]
            net_and_total = torch.stack([fired.signal + noise, fired.signal.abs() + noise.abs()], dim=1)
            totals[step] = totals[step - 1] + (net_and_total * is_recorded[:, None]).short()
        return EventRecord(totals, start, step_s, dither=draw.uniform(0, 0.999, 1, self._size, self._size))

    def _fault(self, probability: float, strength: Tensor) -> Tensor:
        """`strength` in this share of the cameras that are not ideal, and zero in the rest."""
        is_real = (1 - self.is_ideal).view(-1, *[1] * (strength.ndim - 1))
        return is_real * self._draw.sometimes(probability, strength)

    def _spectral_response(self) -> Tensor:
        """Of each event pixel to red, green and blue, (B, 3, H, W). Some colour cameras have a Bayer mosaic."""
        draw = self._draw
        differs_from_luma = self._fault(1, 1 - self._is_grey)
        luma_weights = luma(torch.eye(3, device=draw.device)[..., None, None])[:, 0]
        plain = luma_weights * (differs_from_luma * draw.normal(0.3, 3, 1, 1)).exp()
        parity = torch.arange(self._size, device=draw.device) % 2
        mosaic = one_hot(parity + parity[:, None]).movedim(-1, 0) + 0.1
        response = plain.lerp(mosaic, draw.sometimes(0.12, differs_from_luma))
        return response / response.sum(1, keepdim=True)

    def _sensor_params(self) -> SensorParams:
        draw = self._draw
        threshold: Any = self._threshold[..., None]
        interval = self._interval[:, None, None]
        log_on_off_ratio = draw.normal(0.2, *_PER_PLANE) + draw.sometimes(0.07, draw.normal(2, *_PER_PLANE))
        saturating_rate = draw.log_uniform(1, 10, *_PER_PLANE) * self._size**2 / interval
        # A scene's speed is drawn per interval, so the sensor's time constants follow the interval too.
        real = {
            "on_threshold": threshold * log_on_off_ratio.relu().exp(),
            "off_threshold": threshold * (-log_on_off_ratio).relu().exp(),
            "mismatch": draw.log_uniform(0.03, 0.3, *_PER_PLANE),
            "dark_level": draw.log_uniform(0.004, 0.15, *_PER_PLANE),
            "bandwidth_hz": draw.log_uniform(8, 1000, *_PER_PLANE) / interval**0.7,
            "refractory_s": draw.log_uniform(0.0003, 0.04, *_PER_PLANE) * interval,
            "noise_hz": draw.log_uniform(0.01, 3, *_PER_PLANE),
            "noise_on_share": draw.uniform(0.35, 1, *_PER_PLANE),
            "hot_share": draw.sometimes(0.6, draw.log_uniform(5e-5, 3e-3, *_PER_PLANE)),
            "hot_hz": draw.log_uniform(20, 1000, *_PER_PLANE),
            "readout_rate": draw.either(0.2, saturating_rate, 1e12),
        }
        ideal = ideal_sensor(threshold)
        is_real = self.is_ideal[:, None, None] == 0
        return ideal._replace(**{name: value.where(is_real, getattr(ideal, name)) for name, value in real.items()})

    def _working_pixels(self) -> Tensor:
        """Events that were rectified into another camera's view leave a lattice of pixels that never fire."""
        draw = self._draw
        axis = torch.arange(self._size, device=draw.device)
        pitch = draw.uniform(5, 30, *_PER_PLANE)
        x = axis + draw.normal(0.05, *_PER_PLANE) * axis[:, None] + draw.uniform(0, 30, *_PER_PLANE)
        y = axis[:, None] + draw.normal(0.05, *_PER_PLANE) * axis + draw.uniform(0, 30, *_PER_PLANE)
        on_lattice = (x % pitch < 1) | (y % pitch < 1)
        return 1 - self._fault(0.12, on_lattice.float())


class EventRecord:
    """Running totals of each pixel's events, that can be read at any time."""

    def __init__(self, totals: Tensor, start: Tensor, step_s: Tensor, dither: Tensor) -> None:
        """`totals` is (steps + 1, B, 2, H, W). `dither` sets when each pixel fires within a step."""
        self._totals = totals
        self._start = start
        self._step_s = step_s
        self._dither = dither

    def until(self, t: Tensor) -> Tensor:
        """ON minus OFF events, and all events, up to each camera's `t`: (B, 2, H, W)."""
        position = ((t - self._start) / self._step_s).clamp(0, _EVENT_STEPS - 1e-3)
        step = position.long()
        camera = torch.arange(len(t), device=t.device)
        before = self._totals[step, camera].float()
        in_step = self._totals[step + 1, camera] - before
        so_far = (in_step.abs() * position.frac().view(-1, *_PER_IMAGE) + self._dither).floor()
        return before + in_step.sign() * so_far


def _defocused(light: Tensor, amount: Tensor) -> Tensor:
    return light.lerp(avg_pool2d(light, 3, stride=1, padding=1, count_include_pad=False), amount)
