"""Video files as timed RGB frames."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import MAX_SIDE, Frame, Image
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.timestamps import Stamps, require_no_long_gap

_ASSUMED_RATE = 25  # Frames a second, for a file that has neither times nor a rate.


def read_video(path: Path, height: int) -> Iterator[Frame]:
    """Yield upright frames, shrunk to at most `height` rows, with the first at time zero."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        start = None
        for index, frame in enumerate(container.decode(stream)):
            seconds = index / _rate(stream) if frame.time is None else frame.time
            if start is None:
                start = seconds
            yield Frame(round((seconds - start) * SECOND), _upright(frame, height))


def read_video_images(path: Path, indices: Sequence[int]) -> Iterator[Image]:
    """Yield the frames with these indices, which rise, at their full size."""
    with _opened(path) as container:
        frames = enumerate(container.decode(container.streams.video[0]))
        for wanted in indices:
            frame = next((frame for index, frame in frames if index == wanted), None)
            require(frame is not None, f"{path} is damaged: its frame {wanted} cannot be decoded")
            yield _upright(frame, MAX_SIDE)


def frame_times(path: Path) -> Stamps:
    """When each frame is shown, from zero. No frame is decoded."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        ticks = [packet.pts for packet in container.demux(stream) if packet.size and not packet.is_discard]
        if None in ticks:
            seconds = np.arange(len(ticks)) / _rate(stream)
        else:
            seconds = (np.sort(ticks) - min(ticks, default=0)) * float(stream.time_base)
    return np.rint(seconds * SECOND).astype(np.int64)


def video_duration(path: Path) -> Nanoseconds:
    """Of footage to simulate events for, which must have no long gap."""
    times = frame_times(path)
    require_no_long_gap(times)
    return int(times[-1]) if len(times) else 0


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or _ASSUMED_RATE)


def _upright(frame: Any, max_height: int) -> Image:
    quarter_turns = round(frame.rotation / 90)
    upright_height = frame.width if quarter_turns % 2 else frame.height
    shrink = min(1, max_height / upright_height)
    width = max(1, round(frame.width * shrink))
    height = max(1, round(frame.height * shrink))
    image = frame.reformat(width, height, format="rgb24", interpolation="AREA").to_ndarray()
    return np.ascontiguousarray(np.rot90(image, quarter_turns))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require(path.is_file(), f"{path} does not exist.")
    try:
        # Neither a name with a colon nor a playlist in disguise may send FFmpeg to the network.
        with av.open(str(path.absolute()), container_options={"protocol_whitelist": "file"}) as container:
            require(container.streams.video, f"{path} holds no video.")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from error
