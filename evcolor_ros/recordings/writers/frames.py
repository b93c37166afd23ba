"""Finished frames written as PNG files, an H.264 video or a ROS 2 bag."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_png
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output
from evcolor_ros.core.stream import Frame, as_rgb, format_time
from evcolor_ros.core.time.schedule import Playhead
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.writers.rosbag import open_bag

Write = Callable[[Frame], None]

_DEFAULT_RATE = 25.0  # Hz, for frames that come at no fixed rate.
_VIDEO_TICKS_PER_SECOND = 90_000  # MPEG's usual time base.
_H264_OPTIONS = {"crf": "17", "preset": "ultrafast"}  # Close to lossless for the eye, at the least CPU time.
_BT_601 = 6  # FFmpeg's number for the colour space of OpenCV's YUV conversion.
# Whoever names one of these wants a file that we cannot write, not a folder of that name.
_OTHER_FILE_SUFFIXES = (".avi", ".mkv", ".mov", ".webm", ".gif", ".png", ".jpg", ".bag", ".db3")


def open_frames(path: Path, overwrite: bool, rate: float = 0) -> AbstractContextManager[Write]:
    """Choose the format by the suffix. `rate` is the nominal frame rate, or 0 if there is none."""
    suffix = path.suffix.lower()
    require(
        suffix not in _OTHER_FILE_SUFFIXES, f"{path}: frames can be written to a folder, an .mp4 file or an .mcap file."
    )
    if suffix == ".mp4":
        return _open_video(path, overwrite, rate or _DEFAULT_RATE)
    if suffix == ".mcap":
        return _open_frame_bag(path, overwrite)
    return _open_png_folder(path, overwrite)


@contextmanager
def _open_png_folder(path: Path, overwrite: bool) -> Iterator[Write]:
    require(not path.is_file(), f"{path} is a file. Name a folder, an .mp4 file or an .mcap file.")
    with atomic_output(path, overwrite, _is_our_png) as draft:
        draft.mkdir()
        numbers = count()

        def write(frame: Frame) -> None:
            name = f"{next(numbers):08d}_{format_time(frame.t)}.png"
            (draft / name).write_bytes(encode_png(frame.image))

        yield write


def _is_our_png(file: Path) -> bool:
    return re.fullmatch(r"\d{8}_-?\d+\.\d{9}\.png", file.name) is not None


@contextmanager
def _open_video(path: Path, overwrite: bool, rate: float) -> Iterator[Write]:
    with atomic_output(path, overwrite) as draft, av.open(str(draft), "w", format="mp4") as container:
        video = _VideoWriter(container, rate)
        yield video.write
        require(video.has_frames, f"There were no frames to write to {path}.")
        video.finish()


class _VideoWriter:
    """Each frame is shown at its own stamp, so the rate may vary."""

    def __init__(self, container: Any, rate: float) -> None:
        self._container = container
        self._period = round(SECOND / rate)
        self._playhead = Playhead()
        self._start: Nanoseconds | None = None
        self._last_tick = -1
        self._stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), _H264_OPTIONS)
        self._stream.pix_fmt = "yuv420p"
        codec = self._stream.codec_context
        codec.thread_count = 1  # More would take cores from synthesis.
        codec.time_base = Fraction(1, _VIDEO_TICKS_PER_SECOND)
        codec.colorspace = _BT_601  # Unless told, players assume BT.709 for HD sizes.

    @property
    def has_frames(self) -> bool:
        return self._start is not None

    def write(self, frame: Frame) -> None:
        width, height = frame.size
        image: Any = as_rgb(frame.image)
        if width % 2 or height % 2:  # H.264's chroma planes need even sides.
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        t = self._playhead.at_rising(frame.t, self._period)
        if self._start is None:
            self._start = t
            self._stream.height, self._stream.width = image.shape[:2]
        tick = round((t - self._start) * _VIDEO_TICKS_PER_SECOND / SECOND)
        self._last_tick = max(tick, self._last_tick + 1)

        planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
        video_frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        video_frame.pts = self._last_tick
        video_frame.time_base = self._stream.codec_context.time_base
        self._container.mux(self._stream.encode(video_frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())


@contextmanager
def _open_frame_bag(path: Path, overwrite: bool) -> Iterator[Write]:
    with open_bag(path, overwrite) as write_message:
        playhead = Playhead()

        def write(frame: Frame) -> None:
            t = playhead.at_rising(frame.t, round(SECOND / _DEFAULT_RATE))
            for message in picture_messages(frame, "rgb"):
                write_message(message._replace(t=t))

        yield write
