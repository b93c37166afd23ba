"""Footage without events, seen through the simulator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Item, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.image_folder import find_clips, read_clips
from evcolor_ros.recordings.readers.video import read_video, video_duration
from evcolor_ros.simulation.footage import Footage, Subframe, interpolated
from evcolor_ros.simulation.frame_failures import failure_plan, with_failures
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.hazards import hazard_plan
from evcolor_ros.simulation.street.scene import drive
from evcolor_ros.simulation.video_to_events import simulate_events


def open_simulated(path: Path | None, settings: SimConfig) -> Reader:
    """A video, a folder of pictures or, with no path, the built-in drive."""
    if path is None:
        return _SimulatedReader("built-in drive", lambda: drive(settings), settings, round(settings.seconds * SECOND))
    require(not settings.hazards, "only the built-in drive has hazards: spoil other footage with --failure")
    if path.is_file():
        kind = "video"
        duration = video_duration(path)
        read: Callable[[], Iterable[Frame | Reset]] = partial(read_video, path, settings.height)
    else:
        kind, clips = find_clips(path, settings.frame_rate)
        duration = sum(clip[-1][0] - clip[0][0] for clip in clips)
        read = partial(read_clips, clips, settings.height)
    return _SimulatedReader(kind, lambda: _stretched(read(), settings), settings, duration)


def _stretched(frames: Iterable[Frame | Reset], settings: SimConfig) -> Iterator[Frame | Reset]:
    """To the sensor's size, if the settings give its width."""
    for frame in frames:
        if isinstance(frame, Frame) and settings.width:
            yield replace(frame, image=resized(frame.image, (settings.width, settings.height)))
        else:
            yield frame


class _SimulatedReader(Reader):
    simulated = True

    def __init__(self, kind: str, footage: Callable[[], Footage], settings: SimConfig, duration: Nanoseconds) -> None:
        """Each call of `footage` starts from its beginning."""
        first = next(iter(footage()), None)
        if not isinstance(first, Frame):
            raise InputError("there are no pictures in it")
        self.format = f"{kind}, with simulated events"
        self.duration = duration
        self.intrinsics = first.intrinsics
        self.size = first.size
        if settings.failure == "no-frames" and settings.failure_start == settings.failure_seconds == 0:
            self.why_no_frames = "it is simulated with no frames"
        self._footage = footage
        self._settings = settings

    def __iter__(self) -> Iterator[Item]:
        return self._spoiled(simulate_events(interpolated(self._footage()), self._settings))

    def frames_only(self) -> Iterator[Frame | Reset]:
        frames = (view for view in self._footage() if not isinstance(view, Subframe))
        return (item for item in self._spoiled(frames) if isinstance(item, Frame | Reset))

    def _spoiled(self, items: Iterator[Item]) -> Iterator[Item]:
        settings = self._settings
        if settings.hazards:
            items = with_failures(items, hazard_plan, settings.seed)
        if settings.failure:
            items = with_failures(items, failure_plan(settings), settings.seed)
        return items
