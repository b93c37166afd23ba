"""Training examples for the reconstruction network: clips played step by step, with a failing frame camera.

The numbers in this file are the training distribution. Time is counted in sub-frames.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.synthesis.restoration.pixel_ops import Observation
from evcolor_ros.synthesis.restoration.reconstruction_network import TIME_BINS, Memory
from evcolor_ros.training.data.restoration_clips import SUBFRAMES, SimulatedClips, sum_between

_CONDITIONS = {"absent": 0.42, "noisy": 0.27, "clipped": 0.26, "good": 0.05}
"""What the frame camera delivers, and how often."""
_CHANGE_OF_CONDITION = 0.03
"""The chance, at each step, that the frame camera starts or stops failing."""
_AFTER_GOOD_FRAMES = 0.15
"""The share of streams that start from a good picture, rather than from nothing."""
_PLAY_BACKWARDS = 0.45
"""The chance that a clip turns round at its end. Long runs teach the network not to let errors add up."""


class ReconstructionExample(NamedTuple):
    """One step of one stream. Each field has the shape (channels, H, W), and the flow an eighth of that size."""

    events: Tensor
    keyframe_luma: Tensor
    keyframe_weight: Tensor
    keyframe_clipped: Tensor
    truth: Tensor
    flow: Tensor


class ClipPlayer:
    """Plays one clip as a stream. It keeps the network's memory from step to step."""

    def __init__(self, clips: SimulatedClips, random: Generator) -> None:
        self._random = random
        index = random.integers(len(clips.frames))
        self._frames = clips.frames[index]
        self._events = clips.events[index]
        self._flow = clips.flow[index]
        self._direction = 1
        self._position = int(random.integers(SUBFRAMES // 4))
        self._stride = np.exp(random.uniform(np.log(2), np.log(18)))
        self._levels = np.sort(self._frames[::8, ::4, ::4].numpy(), axis=None) / 255
        self._change_condition()
        self.memory = Memory.blank(self._frames[:1, None].float())
        if random.random() < _AFTER_GOOD_FRAMES:
            picture = self._frames[None, self._position, None] * (self._gain * np.exp(random.normal(0, 0.15)) / 255)
            self.memory = Memory.of(picture, torch.full_like(picture, random.uniform(-4.5, -3)))
        self.has_ended = False

    def step(self) -> ReconstructionExample:
        random = self._random
        if random.random() < _CHANGE_OF_CONDITION:
            self._change_condition()
        # A frame can be asked for at any time within a step.
        length = self._stride * (random.random() if random.random() < 0.2 else random.uniform(0.8, 1.2))
        start = self._position
        end = int(np.clip(start + self._direction * round(length), 0, SUBFRAMES - 1))
        cuts = np.linspace(start, end, TIME_BINS + 1).round().astype(int)
        events = torch.stack([sum_between(self._events, cuts[i], cuts[i + 1]) for i in range(TIME_BINS)])
        truth = self._frames[end, None] * (self._gain / 255)
        seen = self._keyframe(end)

        self._position = end
        if end == (SUBFRAMES - 1 if self._direction > 0 else 0):
            self._direction *= -1
            self.has_ended = random.random() > _PLAY_BACKWARDS
        return ReconstructionExample(events, *seen, truth, sum_between(self._flow, start, end))

    def _change_condition(self) -> None:
        random = self._random
        self._condition = random.choice(list(_CONDITIONS), p=list(_CONDITIONS.values()))
        self._keyframe_chance = min(random.uniform(0.25, 1.2), 1)
        self._half_exposure = int(random.integers(1, 5)) if random.random() < 0.25 else 0
        self._noise = np.exp(random.uniform(np.log(0.002), np.log(0.03)))
        self._clip_level = np.inf
        # Without frames the brightness is unknowable, so the truth has a standard one.
        self._gain = min(0.9 / (self._quantile(0.99) + 1e-3), 0.45 / (self._levels.mean() + 1e-3), 4.0)
        if self._condition == "absent":
            return
        self._gain *= np.exp(random.normal(0, 0.3))
        if self._condition == "noisy":
            if random.random() < 0.35:
                self._noise = np.exp(random.uniform(np.log(0.06), np.log(0.5)))
            else:
                self._noise = random.uniform(0.3, 1.6)
        elif self._condition == "clipped":
            quantile = self._quantile(max(random.uniform(-0.1, 0.9), 0)) * random.uniform(0.85, 1.05)
            self._clip_level = max(self._gain * quantile, 0.08)
            self._noise *= self._clip_level

    def _keyframe(self, position: int) -> Observation:
        random = self._random
        exposed = self._frames[max(position - self._half_exposure, 0) : position + self._half_exposure + 1]
        luma = exposed.float().mean(0, keepdim=True) * (self._gain / 255)
        if self._condition == "absent" or random.random() > self._keyframe_chance:
            return Observation.absent(luma)
        luma += self._noise * torch.from_numpy(random.standard_normal(luma.shape, np.float32))
        clipped = (luma >= self._clip_level).float()
        return Observation.of(luma.clamp(max=self._clip_level), clipped, self._noise * np.exp(random.normal(0, 0.15)))

    def _quantile(self, share: float) -> float:
        return float(self._levels[int(share * (len(self._levels) - 1))])
