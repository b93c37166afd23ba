"""Our estimator. Counts give the ratios between colours, and timing gives brightness: a darker pixel answers later.

A chart shows only a few colours in one light. So a simulated twin is fitted to the rig, and shows the pixel
model all other colours, rooms and phase errors. A denoiser then adds spatial context.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.flicker.estimators.base import TOO_FEW_COLOURS, ColourEstimate, Estimator, Example
from evcolor_ros.flicker.estimators.denoiser import Denoiser
from evcolor_ros.flicker.estimators.features import KNOTS, PER_STEP, Features, features_of
from evcolor_ros.flicker.estimators.pixel_mlp import (
    PixelModel,
    decode,
    encode,
    from_opponent,
    train_colour,
    train_conditions,
)
from evcolor_ros.flicker.estimators.weights import shipped
from evcolor_ros.flicker.fitting.samples import GROUPS, MEMBERS, Samples, simulate_samples
from evcolor_ros.flicker.fitting.sensor_fit import UNKNOWNS, Conditions, RigModel, fit_rig_model
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.torch_utils import fastest_precision

_STEPS = 3000
_SIMULATED_STEPS = 2400
"""The twin's lessons cover about this many of the pattern's steps, so that long patterns take no longer."""
_SHIFTS = 12
_GAUGE_PIXELS = 4096


class TimingEstimator(Estimator):
    rooms: Tensor
    """The least and the most ambient light, encoded, that `model` knows. Beyond, `elsewhere` takes over."""

    def __init__(self, rig: Rig, fitting: FitConfig) -> None:
        super().__init__(rig, fitting)
        self.model = PixelModel(len(rig.pattern) * PER_STEP)
        self.elsewhere = PixelModel(len(rig.pattern) * PER_STEP)
        self.register_buffer("rooms", torch.tensor([-99.0, 99.0]))
        self.denoiser = Denoiser().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._simulated: Samples | None = None

    @classmethod
    def uncalibrated(cls, rig: Rig) -> "TimingEstimator":
        """For a shipped pattern on a typical rig."""
        estimator = cls(rig, FitConfig())
        estimator.model = shipped(lambda: PixelModel(len(rig.pattern) * PER_STEP), rig.pattern.name)
        estimator._use_shipped_denoiser()
        return estimator

    def learn(self, examples: Sequence[Example]) -> None:
        random, steps = np.random.default_rng(self.fitting.seed), self.fitting.steps or _STEPS
        if self._simulated:
            self._refine(self._simulated, self._real_samples(examples, random), steps)
        else:
            self._begin(examples, random, steps)

    def _refine(self, simulated: Samples, real: Samples, steps: int) -> None:
        train_colour(self.model, simulated, real, 1 + steps // 2, rate=3e-3)
        self.elsewhere.load_state_dict(self.model.state_dict())
        train_colour(self.elsewhere, simulated, real, steps, rate=4e-3, mix_domains=True)
        self.rooms = torch.stack(encode(torch.from_numpy(real.conditions))[:, 0].aminmax())

    def _begin(self, examples: Sequence[Example], random: Generator, steps: int) -> None:
        self._use_shipped_denoiser()
        rig_model = self._fit_rig_model(examples[0], random)
        jitter_ms = max(0.03, *(cycle.jitter / MILLISECOND for example in examples for cycle in example.cycles))
        scenes = max(_SIMULATED_STEPS // len(self.rig.pattern) * min(steps, _STEPS) // _STEPS, 32)
        self._simulated = simulate_samples(
            lambda r: rig_model.varied(r.normal(0, 0.04, UNKNOWNS)), scenes, jitter_ms, self.fitting.seed
        )
        train_conditions(self.model, self._simulated, 1 + steps // 3)
        self.model.offset = self._gauge(self._features(examples[0].cycles[-1])) - encode(
            torch.tensor(Conditions(rig_model.ambient))
        )
        train_colour(self.model, self._simulated, self._real_samples(examples, random), steps)

    @torch.inference_mode()
    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        height, width = features.values.shape[:2]
        rows, conditions = torch.from_numpy(features.values).view(height * width, -1), self._gauge(features.values)
        # One was tuned from the other, so their weights can be blended, and colours never jump.
        away = (((conditions[0] - conditions[0].clamp(*self.rooms)).abs() - 0.25) / 0.5).clamp(0, 1)
        model, denoiser = self._inference_copy
        for own, near, far in zip(*(m.parameters() for m in (model, self.model, self.elsewhere)), strict=True):
            own.copy_(near.lerp(far, away))
        colours = from_opponent(denoiser(model(rows, conditions).view(1, height, width, -1))[0])
        # The worse the twin fits the rig, the more the gauge's reading of the thresholds depends on the scene.
        doubt = self.model.offset.abs() / 2
        log_threshold_ratio = Conditions(
            *decode(conditions - conditions.clamp(-doubt, doubt)).tolist()
        ).log_threshold_ratio
        return ColourEstimate(
            colours.numpy(), Conditions(*decode(conditions).tolist())._replace(log_threshold_ratio=log_threshold_ratio)
        )

    @cached_property
    def _inference_copy(self) -> tuple[PixelModel, Denoiser]:
        """Copies in the fastest precision."""
        model, precision = deepcopy(self.model), fastest_precision(torch.device("cpu"))
        model.decide.to(precision)
        return model, deepcopy(self.denoiser).to(precision)

    @torch.no_grad()
    def _gauge(self, values: Floats) -> Tensor:
        rows = values.reshape(values.shape[0] * values.shape[1], -1)
        sample = np.random.default_rng(0).integers(len(rows), size=_GAUGE_PIXELS)
        return self.model.gauge(torch.from_numpy(rows[sample]))

    def _use_shipped_denoiser(self) -> None:
        self.denoiser.load_state_dict(shipped(Denoiser, "denoiser").state_dict())

    def _features(self, cycle: Cycle, phase_error_ms: float = 0.0) -> Floats:
        shifted = replace(cycle, starts=cycle.starts - round(phase_error_ms * MILLISECOND))
        return features_of(shifted, self.rig.size, self.rig.readout_rate).values

    def _fit_rig_model(self, example: Example, random: Generator) -> RigModel:
        values = self._features(example.cycles[-1])
        chosen = _like_pixels(example, GROUPS, 16 if len(self.rig.pattern) > 8 else 48, random)
        colours, seen = example.colours.reshape(-1, 3)[chosen], values.reshape(-1, *values.shape[2:])[chosen]
        # The chosen pixels get the share of the readout that they took of the events.
        share = np.abs(seen[..., :KNOTS]).mean() / (np.abs(values[..., :KNOTS]).mean() + 1e-9)
        pixel_rate = self.rig.readout_rate / example.known.size
        rig_model = fit_rig_model(
            RigModel.typical(self.rig.pattern, pixel_rate * share), colours, seen, self.fitting.seed
        )
        return replace(rig_model, pixel_rate=pixel_rate)

    def _real_samples(self, examples: Sequence[Example], random: Generator) -> Samples:
        """The rig's own pixels, with the phase errors that a lock can make."""
        samples, rooms = [], [Conditions(*decode(self._gauge(self._features(e.cycles[-1]))).tolist()) for e in examples]
        for index in range(max(_SHIFTS, len(examples))):
            example, room = examples[index % len(examples)], rooms[index % len(examples)]
            lateness = random.normal(0, 0.3)
            values = self._features(example.cycles[-1 - index // len(examples) % len(example.cycles)], lateness)
            for chosen in _like_pixels(example, 16 * GROUPS, MEMBERS, random).reshape(-1, GROUPS, MEMBERS):
                features = values.reshape(-1, *values.shape[2:])[chosen]
                colours = example.colours.reshape(-1, 3)[chosen]
                samples.append((features, colours, room._replace(phase_error_ms=room.phase_error_ms + lateness)))
        return Samples(*(np.array(field, np.float32) for field in zip(*samples, strict=True)))


def _like_pixels(example: Example, groups: int, members: int, random: Generator) -> np.ndarray:
    """Indices of known pixels in groups of nearly one colour. A rare colour counts as much as a common one."""
    pixels = np.flatnonzero(example.known)
    codes = (example.colours.reshape(-1, 3)[pixels] * 23.99).astype(int) @ [24 * 24, 24, 1]
    order = codes.argsort(kind="stable")
    _, firsts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    common = np.flatnonzero(counts >= MEMBERS)
    require(len(common) >= 4, TOO_FEW_COLOURS)
    chosen = np.resize(random.permutation(common), groups)[:, None]
    return pixels[order[firsts[chosen] + random.integers(counts[chosen], size=(groups, members))]]
