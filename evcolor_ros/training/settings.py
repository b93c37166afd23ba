"""The settings of a training run. Importing this does not import torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.core.errors import require
from evcolor_ros.recordings.settings import require_span


@dataclass(frozen=True)
class TrainConfig:
    preset: Literal["default", "paper", "flicker", "flicker-cnn"] = "default"
    """Our synthesis network, that of Pini et al., the shipped flicker weights, or the CNN of Cohen et al."""
    videos: tuple[Path, ...] = ()
    """Videos, or folders of them, to build scenes from. Generated textures are always mixed in."""
    recordings: tuple[Path, ...] = ()
    """Recordings with frames, to learn from as they are. For footage, events are simulated."""
    validation: tuple[Path, ...] = ()
    """Recordings to score after each round. By default, every fifth of the recordings is held out whole."""
    span: tuple[float, float] = (0.0, 1.0)
    """The part of each of the recordings to use, as shares of its length."""
    init: str | None = None
    """Fine-tune: start from this weights file, or from `shipped`."""
    rounds: int = 40
    """Each round makes new episodes, trains on them and saves a checkpoint."""
    minutes: float = 0.0
    """Train for this long, however many rounds that is."""
    episodes: int = 256
    """Episodes made in each round."""
    passes: int = 8
    """How often a round goes through its episodes."""
    batch: int = 8
    """Episodes in each training step, over all processes."""
    size: int = 96
    """The side of an episode's pictures in pixels: a multiple of 16. For the paper preset, their height."""
    width: int = 64
    """The channels of the paper preset's first layer. Its ConvLSTM has eight times as many."""
    event_frames: Literal["polarity_sum", "log_difference"] = "polarity_sum"
    """What the paper preset learns from: events, or the differences between frames."""
    precision: Literal["auto", "mixed", "full"] = "auto"
    """Mixed runs the convolutions in bfloat16. auto does so on CUDA."""
    seed: int = 0
    """The same seed and settings give the same weights on a CPU, unless minutes is set."""

    def __post_init__(self) -> None:
        require(min(self.rounds, self.passes, self.batch) > 0, "Rounds, passes and batch must each be at least 1.")
        require(
            self.episodes >= self.batch, f"A round of {self.episodes} episodes cannot fill a batch of {self.batch}."
        )
        require(32 <= self.size <= 256 and self.size % 16 == 0, "The size must be a multiple of 16 from 32 to 256.")
        require(self.seed >= 0 and self.minutes >= 0, "Neither the seed nor the minutes can be negative.")
        require(1 <= self.width <= 128, "The width runs from 1 to 128.")
        require(self.recordings or self.preset in ("default", "flicker"), f"{self.preset} learns from --recordings.")
        require(not set(self.recordings) & set(self.validation), "A recording cannot serve for validation as well.")
        require_span(self.span)

    @property
    def split(self) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """The recordings to learn from, and those to score. Neighbouring frames are too alike to split by frame."""
        held = self.validation or self.recordings[4::5]
        return tuple(path for path in self.recordings if path not in held), held

    def describe(self) -> str:
        return json.dumps(asdict(self), default=lambda path: path.name)

    def matches(self, description: str) -> bool:
        """Settings that an earlier release did not record had today's defaults."""
        defaults: dict[str, Any] = json.loads(TrainConfig().describe())
        return bool(defaults | json.loads(description) == json.loads(self.describe()))
