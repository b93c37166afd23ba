"""Footage without events, seen through the simulator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Item, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.image_folder import find_clips, read_clips
from evcolor_ros.recordings.readers.video import read_video, video_duration
from evcolor_ros.simulation.interpolation import interpolated
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import drive
from evcolor_ros.simulation.video_to_events import Footage, Subframe, simulate_events


def open_simulated(path: Path | None, settings: SimConfig) -> Reader:
    """A video, a folder of pictures or, with no path, the built-in drive."""
    if path is None:
        return _SimulatedReader("built-in drive", lambda: drive(settings), settings, round(settings.seconds * SECOND))
    if path.is_file():
        duration = video_duration(path)
        return _SimulatedReader(
            "video", lambda: _fitted(read_video(path, settings.height), settings), settings, duration
        )
    kind, clips = find_clips(path, settings.frame_rate)
    duration = sum(clip[-1][0] - clip[0][0] for clip in clips)
    return _SimulatedReader(kind, lambda: _fitted(read_clips(clips, settings.height), settings), settings, duration)


def _fitted(frames: Iterable[Frame | Reset], settings: SimConfig) -> Iterator[Frame | Reset]:
    for frame in frames:
        if isinstance(frame, Frame) and settings.width:
            frame = replace(frame, image=resized(frame.image, (settings.width, settings.height)))
        yield frame


class _SimulatedReader(Reader):
    simulated = True

    def __init__(self, kind: str, footage: Callable[[], Footage], settings: SimConfig, duration: Nanoseconds) -> None:
        first = next(iter(footage()), None)
        if not isinstance(first, Frame):
            raise InputError("there are no pictures in it")
        self.format, self.duration, self.intrinsics = f"{kind}, with simulated events", duration, first.intrinsics
        self.size = first.size
        self._footage, self._settings = footage, settings

    def __iter__(self) -> Iterator[Item]:
        return simulate_events(interpolated(self._footage()), self._settings)

    def frames_only(self) -> Iterator[Frame | Reset]:
        return (view for view in self._footage() if not isinstance(view, Subframe))
