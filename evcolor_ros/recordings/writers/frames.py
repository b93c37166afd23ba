"""Finished frames written as PNG files, an H.264 video or a ROS 2 bag."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_png
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output, require_only
from evcolor_ros.core.stream import Frame, format_time
from evcolor_ros.core.time.schedule import Playhead
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.writers.rosbag import open_bag

Write = Callable[[Frame], None]
_VIDEO_CLOCK = 90_000
_NOT_FOLDERS = (".avi", ".mkv", ".mov", ".webm", ".gif", ".png", ".jpg", ".bag", ".db3")


def open_frames(path: Path, overwrite: bool, rate: float = 0) -> AbstractContextManager[Write]:
    """Choose the format by the suffix. `rate` is the nominal frame rate, or 0 if there is none."""
    suffix = path.suffix.lower()
    require(suffix not in _NOT_FOLDERS, f"{path}: frames can be written to a folder, an .mp4 file or an .mcap file.")
    if suffix == ".mp4":
        return _video(path, overwrite, rate)
    return _bag(path, overwrite) if suffix == ".mcap" else _pictures(path, overwrite)


@contextmanager
def _pictures(path: Path, overwrite: bool) -> Iterator[Write]:
    require(not path.is_file(), f"{path} is a file. Name a folder, an .mp4 file or an .mcap file.")
    numbers = count()

    def write(frame: Frame) -> None:
        (draft / f"{next(numbers):08d}_{format_time(frame.t)}.png").write_bytes(encode_png(frame.image))

    with atomic_output(path, overwrite) as draft:
        require_only(path, r"\d{8}_-?\d+\.\d{9}\.png")
        draft.mkdir()
        yield write


@contextmanager
def _video(path: Path, overwrite: bool, rate: float) -> Iterator[Write]:
    playhead, start, last = Playhead(), None, -1

    def write(frame: Frame) -> None:
        nonlocal start, last
        height, width = frame.image.shape[:2]
        even = cv2.copyMakeBorder(frame.image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)  # For H.264.
        t = playhead.after(frame.t, _period(rate))
        if start is None:
            start, stream.height, stream.width = t, even.shape[0], even.shape[1]
        picture = av.VideoFrame.from_ndarray(
            np.asarray(cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420), np.uint8), "yuv420p"
        )
        last = max(last + 1, round((t - start) * _VIDEO_CLOCK / SECOND))
        picture.pts, picture.time_base = last, stream.codec_context.time_base
        container.mux(stream.encode(picture))

    with atomic_output(path, overwrite) as draft, av.open(str(draft), "w", format="mp4") as container:
        nominal = Fraction(rate or 25).limit_denominator(1001)
        stream = container.add_stream("libx264", nominal, {"crf": "17", "preset": "ultrafast"})
        stream.codec_context.thread_count = 1  # More would only get in the network's way.
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, _VIDEO_CLOCK)
        stream.codec_context.colorspace = 6  # BT.601, which the conversion uses. Players guess otherwise for HD.
        yield write
        require(start is not None, f"There were no frames to write to {path}.")
        container.mux(stream.encode())


@contextmanager
def _bag(path: Path, overwrite: bool) -> Iterator[Write]:
    playhead = Playhead()

    def write(frame: Frame) -> None:
        t = playhead.after(frame.t, _period(0))
        for message in picture_messages(frame, "rgb"):
            write_message(message._replace(t=t))

    with open_bag(path, overwrite) as write_message:
        yield write


def _period(rate: float) -> Nanoseconds:
    return round(SECOND / (rate or 25))
