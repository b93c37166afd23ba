"""The settings of a training run. Importing this does not import torch."""

from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.core.errors import require


@dataclass(frozen=True)
class Recipe:
    videos: tuple[Path, ...] = ()
    """Videos, or folders of them, to build scenes from. Generated textures are always mixed in."""
    rounds: int = 40
    """Each round simulates new episodes, trains on them and saves a checkpoint."""
    episodes: int = 256
    """Episodes simulated in each round."""
    passes: int = 8
    """How often a round goes through its episodes."""
    batch: int = 8
    """Episodes in each training step."""
    size: int = 96
    """The side of an episode's pictures in pixels: a multiple of 16."""
    seed: int = 0
    """The same seed and settings give the same weights on a CPU."""

    def __post_init__(self) -> None:
        require(min(self.rounds, self.passes, self.batch) > 0, "Rounds, passes and batch must each be at least 1.")
        require(
            self.episodes >= self.batch, f"A round of {self.episodes} episodes cannot fill a batch of {self.batch}."
        )
        require(32 <= self.size <= 256 and self.size % 16 == 0, "The size must be a multiple of 16 from 32 to 256.")
        require(self.seed >= 0, "The seed must not be negative.")
