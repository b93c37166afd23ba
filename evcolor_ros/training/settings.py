"""The settings of a training run. Importing this does not import torch."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.recordings.settings import require_span

_MAX_ROUND_PIXELS = 4096 * 128**2
"""A round's episodes are held in memory, at about 250 bytes a pixel. This is 17 GB."""
_MAX_BATCH_PIXELS = 128 * 128**2
_MAX_SCALING_ROUNDS = 400
"""For the flicker and restoration presets the rounds scale the amount of data, which is held in memory."""
_VALIDATE_ON_EVERY = 5
_SETTINGS_IN_USE = {
    "flicker": ("videos", "rounds", "seed"),
    "restoration": ("videos", "rounds", "seed"),
    "flicker-cnn": ("recordings", "rounds", "episodes", "passes", "batch", "seed"),
}
"""These presets have training loops of their own, which take no other settings."""

Span = tuple[float, float]
Parts = tuple[tuple[Path, Span], ...]
"""Recordings, each with the part of it to use."""


@dataclass(frozen=True)
class TrainConfig:
    preset: Literal["default", "paper", "flicker", "flicker-cnn", "restoration"] = "default"
    """Our synthesis network, that of Pini et al., the flicker weights, the CNN of Cohen et al., or restoration."""
    videos: tuple[Path, ...] = ()
    """Videos, or folders of them, to build scenes from. Generated textures are always mixed in."""
    recordings: tuple[Path, ...] = ()
    """Recordings with frames, to learn from as they are. For footage, events are simulated."""
    validation: tuple[Path, ...] = ()
    """Recordings to score after each round. By default, every fifth of the recordings is held out whole."""
    holdout: float = ranged(0.2, 0, 0.5)
    """If no recording is held out whole, this share at the end of each is. 0 learns from everything."""
    span: tuple[float, float] = (0.0, 1.0)
    """The part of each of the recordings to use, as shares of its length."""
    init: str | None = None
    """Fine-tune: start from this weights file, or from `shipped`."""
    rounds: int = ranged(40, 1, 100_000)
    """Each round makes new episodes, trains on them and saves a checkpoint."""
    minutes: float = ranged(0.0, 0, 100_000)
    """Train for this long, however many rounds that is."""
    episodes: int = ranged(256, 1, 65_536)
    """Episodes made in each round. An episode is a key-frame and the frames to predict from it."""
    passes: int = ranged(8, 1, 1000)
    """How often a round goes through its episodes."""
    batch: int = ranged(8, 1, 2048)
    """Episodes in each training step, over all processes."""
    size: int = ranged(96, 32, 256)
    """The side of an episode's pictures in pixels: a multiple of 16. For the paper preset, their height."""
    width: int = ranged(64, 1, 128)
    """The channels of the paper preset's first layer. Its ConvLSTM has eight times as many."""
    event_frames: Literal["polarity_sum", "log_difference"] = "polarity_sum"
    """What the paper preset learns from: events, or the differences between frames."""
    precision: Literal["auto", "mixed", "full"] = "auto"
    """Mixed runs the convolutions in bfloat16. auto does so on CUDA."""
    seed: int = ranged(0, 0, 2**32 - 1)
    """The same seed and settings give the same weights on a CPU, unless minutes is set."""

    def __post_init__(self) -> None:
        require_ranges(self)
        require_span(self.span)
        require(self.size % 16 == 0, f"A size of {self.size} is not a multiple of 16.")
        require(self.episodes >= self.batch, f"{self.episodes} episodes cannot fill a batch of {self.batch}.")
        for name, pixels in (("episodes", _MAX_ROUND_PIXELS), ("batch", _MAX_BATCH_PIXELS)):
            most = pixels // self.size**2
            require(
                getattr(self, name) <= most,
                f"{name} is {getattr(self, name)}, too much for memory: at size {self.size}, use {most} or less.",
            )
        require(
            self.preset not in ("flicker", "restoration") or self.rounds <= _MAX_SCALING_ROUNDS,
            f"The {self.preset} preset takes at most {_MAX_SCALING_ROUNDS} rounds.",
        )
        require(
            self.recordings or self.preset not in ("paper", "flicker-cnn"), f"{self.preset} learns from --recordings."
        )
        require(not set(self.recordings) & set(self.validation), "A recording cannot serve for validation as well.")
        self._refuse_unused_settings()

    def _refuse_unused_settings(self) -> None:
        in_use = _SETTINGS_IN_USE.get(self.preset)
        if in_use is None:
            return
        for setting in fields(self):
            is_given = setting.name != "preset" and getattr(self, setting.name) != setting.default
            require(
                setting.name in in_use or not is_given,
                f"The {self.preset} preset has no use for {setting.name}. It takes {', '.join(in_use)}.",
            )

    def split(self) -> tuple[Parts, Parts]:
        """What to learn from, and what to score. Neighbouring frames are too alike to split them at random."""
        parts = tuple((path, self.span) for path in self.recordings)
        if self.validation or not self.holdout:
            return parts, tuple((path, (0.0, 1.0)) for path in self.validation)
        held_out = parts[_VALIDATE_ON_EVERY - 1 :: _VALIDATE_ON_EVERY]
        if held_out:
            return tuple(part for part in parts if part not in held_out), held_out
        start, end = self.span
        cut = end - self.holdout * (end - start)
        training = tuple((path, (start, cut)) for path in self.recordings)
        return training, tuple((path, (cut, end)) for path in self.recordings)

    def describe(self) -> str:
        """As JSON, with each path cut to its name."""
        return json.dumps(asdict(self), default=lambda path: path.name)

    def matches(self, description: str) -> bool:
        """A setting that the description is too old to have counts as its default."""
        defaults: dict[str, Any] = json.loads(TrainConfig().describe())
        return bool(defaults | json.loads(description) == json.loads(self.describe()))
