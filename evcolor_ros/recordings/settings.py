"""The choices that reading a recording may need. Most recordings need none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges

TimeUnit = Literal["s", "ms", "us", "ns"]

_MAX_SECONDS = 1e9  # Keeps a time in nanoseconds within 64 bits.


@dataclass(frozen=True)
class ReaderConfig:
    events_topic: str | None = None
    """The bag's event topic or the HDF5 file's event group, if it has several."""
    keyframes_topic: str | None = None
    """The bag's image topic or the HDF5 file's image array, if it has several."""
    time_unit: TimeUnit | None = None
    """The unit of the event times in a text or array file, if they do not tell it."""
    start_offset: float = ranged(0.0, 0, _MAX_SECONDS)
    """Skip this many seconds at the start of the recording."""
    playback_duration: float | None = ranged(None, 1e-6, _MAX_SECONDS)
    """Read only this many seconds."""
    frames: Path | None = None
    """Take the frames from here: a folder of pictures, a list of times and pictures, or a video."""
    frame_times: Path | None = None
    """A text file with the time of each of those frames, on the events' clock."""
    bit_depth: int | None = ranged(None, 8, 16)
    """How many bits of a 16-bit frame are used. By default the frames show it."""

    def __post_init__(self) -> None:
        require_ranges(self)
        require(
            self.time_unit in (None, *get_args(TimeUnit)),
            f"There is no time_unit {self.time_unit!r}. Use s, ms, us or ns.",
        )
        require(self.frames or not self.frame_times, "frame_times needs frames: name the pictures or the video too.")


@dataclass(frozen=True)
class ReaderOptions(ReaderConfig):
    """What a reader is given: the user's choices, and what the calling command needs."""

    other_camera: bool = False
    """The frames are wanted from a separate camera, as that camera took them."""


def require_span(span: tuple[float, float]) -> None:
    require(0 <= span[0] < span[1] <= 1, "A span is two rising shares of the length, such as 0 0.5.")
