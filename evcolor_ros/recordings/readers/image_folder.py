"""Folders of pictures as timed frames: KITTI raw, Cityscapes sequences, or any other."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.recordings.readers.files import PICTURE_SUFFIXES, File, files_in
from evcolor_ros.recordings.readers.text_table import open_text
from evcolor_ros.recordings.readers.timestamps import require_no_long_gap

_CITYSCAPES_NAME = re.compile(r"(?P<sequence>.+_\d{6})_(?P<number>\d{6})_(?:left|right)Img8bit")
_CITYSCAPES_RATE = 17  # Frames a second.
_OWN_OUTPUT_NAME = re.compile(r"\d{8}_(?P<seconds>\d+)\.(?P<nanoseconds>\d{9})")  # As `evcolor synthesize` writes.
_TIME_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)\.\w+$")
_MAX_COUNTER_STEP = 100  # Numbered pictures may be every nth of a video. Times in whole units lie further apart.

Clip = list[tuple[Nanoseconds, Path]]
"""Consecutive pictures, each with its time."""


def find_clips(folder: Path, frame_rate: float) -> tuple[str, list[Clip]]:
    """The kind of folder, and its clips."""
    kind, clips = _find_clips(folder, frame_rate)
    for clip in clips:
        require_no_long_gap(np.array([t for t, _ in clip]))
    return kind, clips


def read_clips(clips: list[Clip], height: int) -> Iterator[Frame | Reset]:
    """Yield the frames, shrunk to at most `height` rows."""
    depth = BitDepth()
    for index, clip in enumerate(clips):
        if index:
            yield Reset()
        for t, file in clip:
            image = read_picture(file, depth)
            if len(image) > height:
                width = max(1, round(image.shape[1] * height / len(image)))
                image = resized(image, (width, height))
            yield Frame(t, image)


def times_in_names(pictures: Sequence[File]) -> NDArray[Any] | None:
    """The numbers that the pictures' names end in, if those are times and no mere count."""
    matches = [_TIME_IN_NAME.search(picture.name) for picture in pictures]
    numbers = np.array([float(match[1]) for match in matches if match])
    if len(numbers) < max(len(pictures), 2):
        return None
    has_fractions = np.any(numbers % 1)
    return numbers if has_fractions or np.median(np.diff(numbers)) > _MAX_COUNTER_STEP else None


def _find_clips(folder: Path, frame_rate: float) -> tuple[str, list[Clip]]:
    kitti_folders = (folder / "image_02/data", folder / "data")
    folder = next(filter(Path.is_dir, kitti_folders), folder)
    files = files_in(folder, *PICTURE_SUFFIXES)
    require(files, "it holds no bag, no event file, no folder of event arrays and no pictures")

    kitti_stamps = folder.parent / "timestamps.txt"
    if folder.name == "data" and kitti_stamps.is_file():
        return "KITTI", [_kitti_clip(kitti_stamps, files)]

    cityscapes_names = _matches(_CITYSCAPES_NAME, files)
    if len(cityscapes_names) == len(files):
        return "Cityscapes", _cityscapes_clips(cityscapes_names, files)

    own_names = _matches(_OWN_OUTPUT_NAME, files)
    if len(own_names) == len(files):
        times = [int(name["seconds"]) * SECOND + int(name["nanoseconds"]) for name in own_names]
    else:
        times = [round(index * SECOND / frame_rate) for index in range(len(files))]
    return "pictures", [list(zip(times, files, strict=True))]


def _kitti_clip(stamps: Path, files: list[Path]) -> Clip:
    with open_text(stamps) as lines:
        times = [int(np.datetime64(line.strip(), "ns").astype(np.int64)) for line in lines if line.strip()]
    require(len(times) == len(files), f"{stamps} has {len(times)} times for {len(files)} pictures")
    return list(zip(times, files, strict=True))


def _cityscapes_clips(names: list[re.Match[str]], files: list[Path]) -> list[Clip]:
    """One city's folder mixes many clips. Each starts at time zero, so that every cut is a jump of the clock."""
    clips: list[Clip] = []
    expected = None
    for name, file in zip(names, files, strict=True):
        if (name["sequence"], int(name["number"])) != expected:
            clips.append([])
        clip = clips[-1]
        clip.append((len(clip) * SECOND // _CITYSCAPES_RATE, file))
        expected = name["sequence"], int(name["number"]) + 1
    return clips


def _matches(pattern: re.Pattern[str], files: list[Path]) -> list[re.Match[str]]:
    matches = (pattern.fullmatch(file.stem) for file in files)
    return [match for match in matches if match]
