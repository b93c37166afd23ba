"""Frames that are stored apart from the events: pictures with a list of times, or a video."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Image, Intrinsics
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.recordings.readers.files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, File, files_in, folder_of, has_suffix
from evcolor_ros.recordings.readers.image_folder import times_in_names
from evcolor_ros.recordings.readers.time_lists import TimeList, read_time_list

ImageSource = Callable[[Sequence[int], BitDepth], Iterator[Image]]
"""Yields the images with the given indices."""

_PICTURE_FOLDERS = ("images", "images_corrected", "frames", "imgs", "img", "left_images")
_TIME_LIST_NAME = re.compile(r"((images?|frames?)([_-](timestamps?|times|ts)\w*)?|timestamps?|times)\.(txt|csv)")
# The lowest rank wins, and any other list has rank 1. Beside another list, a times.txt holds other facts.
_TIME_LIST_RANKS = {"images.txt": 0, "times.txt": 2}


@dataclass(frozen=True, eq=False)
class FrameList:
    times: NDArray[Any]
    """As they are stored."""
    images: ImageSource
    unit: Nanoseconds | None = None
    """Of `times`, if the file says."""
    exposures: NDArray[Any] | None = None
    exposure_unit: Nanoseconds | None = None
    """If it differs from that of `times`."""
    intrinsics: Intrinsics | None = None
    """None stands for the event camera's."""
    is_separate_camera: bool = False
    """Set if they are known to be another camera's. Their size then says nothing about the event sensor."""
    has_own_clock: bool = False
    """The times count from the first frame, as a video's do."""

    def size(self) -> tuple[int, int]:
        height, width = next(self.images([0], BitDepth())).shape[:2]
        return width, height


def given_frames(path: Path, times_path: Path | None) -> FrameList:
    """The frames that the user names: a folder of pictures, a list of times and pictures, or a video."""
    require(path.exists(), f"the frames {path} do not exist")
    require(times_path is None or times_path.is_file(), f"the frame times {times_path} do not exist")
    if has_suffix(path, *VIDEO_SUFFIXES):
        return _video_frames(path, read_time_list(times_path) if times_path else None)
    if path.is_file():
        require(has_suffix(path, ".txt", ".csv", ".tsv"), f"{path} is not a folder, a list of frames or a video")
        return listed_frames(read_time_list(times_path or path), path.parent)
    if times_path is not None:
        return listed_frames(read_time_list(times_path), path)

    frames = frames_in(path) or _named_by_time(pictures_in(path))
    if frames is None and path.absolute().name in _PICTURE_FOLDERS:
        list_file = find_time_list(path.absolute().parent)
        frames = listed_frames(read_time_list(list_file), path) if list_file else None
    if frames is None:
        require(pictures_in(path), f"there are no pictures in {path}")
        raise InputError(f"nothing says when the pictures in {path} were taken. Name a list with --frame-times")
    return frames


def frames_in(folder: File, allow_spare_pictures: bool = False) -> FrameList | None:
    """The frames of a dataset's folder, if it has pictures and their times."""
    pictures = pictures_in(folder)
    list_file = find_time_list(folder)
    if pictures and _picture_folder(folder) is not folder:
        list_file = find_time_list(_picture_folder(folder)) or list_file

    # The Event-Camera Dataset's list names its pictures, which may lie anywhere.
    if list_file is not None and (pictures or list_file.name == "images.txt"):
        time_list = read_time_list(list_file)
        if len(time_list.times):
            return listed_frames(time_list, folder, allow_spare_pictures)
    # Names count as times only in a subfolder such as `images`: loose photographs are often numbered by their date.
    return _named_by_time(pictures) if _picture_folder(folder) is not folder else None


def listed_frames(time_list: TimeList, folder: File, allow_spare_pictures: bool = False) -> FrameList:
    """The pictures that the list names, or else those of `folder` in numeric order."""
    count = len(time_list.times)
    require(count, f"{time_list.file.name} lists no times")
    if time_list.names:
        places = (folder_of(time_list.file), folder, _picture_folder(folder))
        place = next((place for place in places if (place / time_list.names[0]).is_file()), None)
        if place is None:
            raise InputError(f"{time_list.file.name} lists {time_list.names[0]}, which does not exist")
        pictures = [place / name for name in time_list.names]
    else:
        pictures = pictures_in(folder)
        require(
            len(pictures) == count or (allow_spare_pictures and len(pictures) > count),
            f"{time_list.file.name} has {count} times for {len(pictures)} pictures",
        )
    return _timed(picture_source(pictures), time_list)


def pictures_in(folder: File) -> list[File]:
    """Those of the folder's `images` or the like, or else its own."""
    return files_in(_picture_folder(folder), *PICTURE_SUFFIXES)


def picture_source(pictures: Sequence[File]) -> ImageSource:
    return lambda indices, depth: (read_picture(pictures[index], depth) for index in indices)


def find_time_list(folder: File) -> File | None:
    lists = [file for file in files_in(folder, ".txt", ".csv") if _TIME_LIST_NAME.fullmatch(file.name.lower())]
    return min(lists, key=lambda file: _TIME_LIST_RANKS.get(file.name, 1), default=None)


def _picture_folder(folder: File) -> File:
    subfolders = (folder / name for name in _PICTURE_FOLDERS)
    return next((subfolder for subfolder in subfolders if subfolder.exists() and subfolder.is_dir()), folder)


def _named_by_time(pictures: Sequence[File]) -> FrameList | None:
    times = times_in_names(pictures)
    if times is None:
        return None
    order = np.argsort(times, kind="stable")  # By name, frame_0.2 would come before frame_0.15.
    return FrameList(times[order], picture_source([pictures[index] for index in order]))


def _timed(images: ImageSource, time_list: TimeList) -> FrameList:
    return FrameList(time_list.times, images, time_list.unit, time_list.exposures, time_list.exposure_unit)


def _video_frames(path: Path, time_list: TimeList | None) -> FrameList:
    from evcolor_ros.recordings.readers.video import frame_times, read_video_images

    def images(indices: Sequence[int], depth: BitDepth) -> Iterator[Image]:
        return read_video_images(path, indices)

    times = frame_times(path)
    require(len(times), f"{path} holds no frames")
    if time_list is None:
        return FrameList(times, images, unit=1, has_own_clock=True)
    name = time_list.file.name
    require(len(time_list.times) == len(times), f"{name} has {len(time_list.times)} times for {len(times)} frames")
    require(np.all(np.diff(time_list.times) >= 0), f"the times in {name} do not rise, as those of a video must")
    return _timed(images, time_list)
