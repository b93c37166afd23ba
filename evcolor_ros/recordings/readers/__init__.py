"""One reader for each kind of file, and the table that says which.

To add a format, write a module with `open_reader(path, options) -> Reader` and give it a row in `SUFFIXES`. Derive
its reader from `EventFileReader` if the format stores no frames among its events, and from `Reader` if it does.
"""

import re
from importlib import import_module
from pathlib import Path

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.event_file import with_given_frames
from evcolor_ros.recordings.readers.files import VIDEO_SUFFIXES, files_in, has_suffix, without_right_cameras
from evcolor_ros.recordings.settings import ReaderOptions
from evcolor_ros.simulation.settings import SimConfig

BUILT_IN = "sim"

# The module for each suffix. It is imported, with its format's library, only when such a file is opened.
SUFFIXES = {
    ".bag": "rosbag",
    ".bag.active": "rosbag",
    ".mcap": "rosbag",
    ".db3": "rosbag",
    ".zstd": "rosbag",
    ".aedat4": "aedat4",
    ".aedat": "aedat_legacy",
    ".aedat2": "aedat_legacy",
    ".aedat3": "aedat_legacy",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".npy": "numpy_files",
    ".npz": "numpy_files",
    ".raw": "prophesee",
    ".dat": "prophesee",
    ".es": "event_stream",
    ".txt": "text",
    ".csv": "text",
    ".tsv": "text",
    ".zip": "text",
    ".gz": "text",
}

_BAG_SUFFIXES = tuple(suffix for suffix, module in SUFFIXES.items() if module == "rosbag")
_TEXT_SUFFIXES = tuple(suffix for suffix, module in SUFFIXES.items() if module == "text")
_ARRAY_FOLDERS = ("events", "events_aligned")  # Time Lens and its datasets.
_EVENT_ARRAY_NAME = re.compile(r"(?i)event.*|xs?|xy|.*\d")  # Other arrays, such as poses, may lie beside footage.
_DSEC_EVENTS = "events/left/events.h5"


def open_reader(path: Path, options: ReaderOptions, simulation: SimConfig) -> Reader:
    if str(path) == BUILT_IN:
        return _open_footage(None, options, simulation)
    require(path.exists(), "no such file or folder")
    if path.name == "metadata.yaml":
        path = path.parent

    module, path = _identify_folder(path) if path.is_dir() else (_identify_file(path), path)
    if module is None:
        return _open_footage(path, options, simulation)
    reader = import_module(f"{__name__}.{module}").open_reader(path, options)
    return with_given_frames(reader, options)


def _identify_file(path: Path) -> str | None:
    """The module that reads a file, or None for footage."""
    require(path.stat().st_size, "the file is empty")
    for suffix, module in SUFFIXES.items():
        if has_suffix(path, suffix):
            return module
    require(
        has_suffix(path, *VIDEO_SUFFIXES),
        f"this is not a known kind of recording ({', '.join(SUFFIXES)}, a video or a folder)",
    )
    return None


def _identify_folder(folder: Path) -> tuple[str | None, Path]:
    """The module that reads a folder, or None for footage, and the file or folder to give it."""
    if (folder / _DSEC_EVENTS).is_file():
        return "hdf5", folder / _DSEC_EVENTS

    event_files = [file for file in files_in(folder, *SUFFIXES) if not has_suffix(file, *_BAG_SUFFIXES, ".npy")]
    for file in event_files:
        if file.name.lower().partition(".")[0] == "events":
            return _identify_file(file), file

    if files_in(folder, *_BAG_SUFFIXES):
        return "rosbag", folder
    for subfolder in (folder / name for name in _ARRAY_FOLDERS):
        if subfolder.is_dir() and files_in(subfolder, ".npy", ".npz"):
            return "numpy_files", subfolder
    if any(_EVENT_ARRAY_NAME.fullmatch(file.stem) for file in files_in(folder, ".npy", ".npz")):
        return "numpy_files", folder

    # Text files may be lists of times or notes, but any other format holds events.
    binary_files = without_right_cameras([file for file in event_files if not has_suffix(file, *_TEXT_SUFFIXES)])
    if len(binary_files) > 1:
        names = ", ".join(file.name for file in binary_files[:4])
        raise InputError(f"it holds {len(binary_files)} event files, such as {names}. Name one of them")
    if binary_files:
        return _identify_file(binary_files[0]), binary_files[0]
    return None, folder


def _open_footage(path: Path | None, options: ReaderOptions, simulation: SimConfig) -> Reader:
    from evcolor_ros.recordings.readers.simulated import open_simulated

    require(options.frames is None, "it holds no events to go with the given frames")
    return open_simulated(path, simulation)
