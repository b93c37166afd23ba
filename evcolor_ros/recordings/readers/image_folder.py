"""Folders of pictures as timed frames: KITTI raw, Cityscapes sequences, or any other."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Reset
from evcolor_ros.core.units import SECOND
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.recordings.readers.text_table import open_text

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
_CITYSCAPES = re.compile(r"(.+_\d{6})_(\d{6})_(?:left|right)Img8bit")
_CITYSCAPES_RATE = 17
_OWN_OUTPUT = re.compile(r"\d{8}_(\d+)\.(\d{9})")

Clip = list[tuple[int, Path]]


def find_clips(folder: Path, frame_rate: float) -> tuple[str, list[Clip]]:
    """The kind of folder, and its runs of consecutive pictures with their times."""
    folder = next((folder / part for part in ("image_02/data", "data") if (folder / part).is_dir()), folder)
    files = sorted((f for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] != "."), key=_by_number)
    require(files, "it holds no bag, no events.txt, no DSEC sequence and no pictures")
    if folder.name == "data" and (stamps := folder.with_name("timestamps.txt")).is_file():
        with open_text(stamps) as lines:
            times = [int(np.datetime64(line.strip(), "ns").astype(np.int64)) for line in lines if line.strip()]
        require(len(times) == len(files), f"{stamps} has {len(times)} times for {len(files)} pictures")
        return "KITTI", [list(zip(times, files, strict=True))]
    if len(numbered := _matches(_CITYSCAPES, files)) == len(files):
        return "Cityscapes", _cityscapes_clips(numbered)
    if len(stamped := _matches(_OWN_OUTPUT, files)) == len(files):
        return "pictures", [[(int(name[1] + name[2]), file) for name, file in stamped]]
    return "pictures", [[(round(index * SECOND / frame_rate), file) for index, file in enumerate(files)]]


def read_clips(clips: list[Clip], height: int) -> Iterator[Frame | Reset]:
    """Yield the frames, shrunk to at most `height` rows."""
    for index, clip in enumerate(clips):
        if index:
            yield Reset()
        for t, file in clip:
            image = read_picture(file)
            if (shrink := height / len(image)) < 1:
                size = max(1, round(image.shape[1] * shrink)), height
                image = resized(image, size)
            yield Frame(t, image)


def _cityscapes_clips(numbered: list[tuple[re.Match[str], Path]]) -> list[Clip]:
    """One city's folder mixes many clips. Each starts at time zero, so that every cut is a jump of the clock."""
    clips: list[Clip] = []
    expected = None
    for name, file in numbered:
        if (name[1], int(name[2])) != expected:
            clips.append([])
        clips[-1].append((len(clips[-1]) * SECOND // _CITYSCAPES_RATE, file))
        expected = name[1], int(name[2]) + 1
    return clips


def _matches(pattern: re.Pattern[str], files: list[Path]) -> list[tuple[re.Match[str], Path]]:
    return [(match, file) for file in files if (match := pattern.fullmatch(file.stem))]


def _by_number(file: Path) -> str:
    """Sorts frame2 before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name)
