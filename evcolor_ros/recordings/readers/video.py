"""Video files as timed RGB frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Frame
from evcolor_ros.core.units import SECOND, Nanoseconds

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v", ".mpg", ".gif")


def read_video(path: Path, height: int) -> Iterator[Frame]:
    """Yield upright frames, shrunk to at most `height` rows, with the first at time zero."""
    with _opened(path) as container:
        stream, start = container.streams.video[0], None
        for index, frame in enumerate(container.decode(stream)):
            seconds = index / float(stream.guessed_rate or 25) if frame.time is None else frame.time
            start = seconds if start is None else start
            turns = round(frame.rotation / 90)
            shrink = min(1, height / (frame.width if turns % 2 else frame.height))
            size = max(1, round(frame.width * shrink)), max(1, round(frame.height * shrink))
            image = frame.reformat(*size, format="rgb24", interpolation="AREA").to_ndarray()
            yield Frame(round((seconds - start) * SECOND), np.ascontiguousarray(np.rot90(image, turns)))


def video_duration(path: Path) -> Nanoseconds:
    with _opened(path) as container:
        return int((container.duration or 0) * SECOND // av.time_base)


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
