"""Footage without events, seen through the simulator."""

from collections.abc import Callable, Iterator
from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import SECOND, Frame, Item, Nanoseconds
from evcolor_ros.recordings.pictures import find_clips, read_clips
from evcolor_ros.recordings.reader import Reader
from evcolor_ros.simulation.camera import Footage, film
from evcolor_ros.simulation.interpolation import interpolated
from evcolor_ros.simulation.settings import Simulation
from evcolor_ros.simulation.street import drive
from evcolor_ros.simulation.video import read_video, video_duration


def open_simulated(path: Path | None, settings: Simulation) -> Reader:
    """A video, a folder of pictures or, with no path, the built-in drive."""
    if path is None:
        return _SimulatedReader("built-in drive", lambda: drive(settings), settings, round(settings.seconds * SECOND))
    if path.is_file():
        duration = video_duration(path)
        return _SimulatedReader("video", lambda: interpolated(read_video(path, settings.height)), settings, duration)
    kind, clips = find_clips(path, settings.frame_rate)
    duration = sum(clip[-1][0] - clip[0][0] for clip in clips)
    return _SimulatedReader(kind, lambda: interpolated(read_clips(clips, settings.height)), settings, duration)


class _SimulatedReader(Reader):
    simulated = True

    def __init__(self, kind: str, footage: Callable[[], Footage], settings: Simulation, duration: Nanoseconds) -> None:
        first = next(iter(footage()), None)
        if not isinstance(first, Frame):
            raise InputError("there are no pictures in it")
        self.format, self.duration, self.intrinsics = f"{kind}, with simulated events", duration, first.intrinsics
        self.size = first.size
        self._footage, self._settings = footage, settings

    def __iter__(self) -> Iterator[Item]:
        return film(self._footage(), self._settings)
