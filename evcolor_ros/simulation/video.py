"""Video files as timed RGB frames."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import SECOND, Frame

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v", ".mpg", ".gif")


def read_video(path: Path, height: int) -> Iterator[Frame]:
    """Yield upright frames, shrunk to at most `height` rows, with the first at time zero."""
    require(path.is_file(), f"{path} does not exist.")
    try:
        # Given an open file, FFmpeg cannot mistake a name with a colon for a network address.
        with path.open("rb") as file, av.open(file, "r") as container:
            require(container.streams.video, f"{path} holds no video.")
            stream, start = container.streams.video[0], None
            for index, frame in enumerate(container.decode(stream)):
                seconds = index / float(stream.guessed_rate or 25) if frame.time is None else frame.time
                start = seconds if start is None else start
                turns = round(frame.rotation / 90)
                shrink = min(1, height / (frame.width if turns % 2 else frame.height))
                size = max(1, round(frame.width * shrink)), max(1, round(frame.height * shrink))
                image = frame.reformat(*size, format="rgb24", interpolation="AREA").to_ndarray()
                yield Frame(round((seconds - start) * SECOND), np.ascontiguousarray(np.rot90(image, turns), np.uint8))
    except av.FFmpegError as error:
        raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from error


def video_duration(path: Path) -> int:
    with path.open("rb") as file, av.open(file, "r") as container:
        return (container.duration or 0) * SECOND // av.time_base
