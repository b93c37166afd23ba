"""Which reader a path needs. Each format's library is imported only when it is needed."""

from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

BUILT_IN = "sim"


def open_reader(path: Path, reading: ReaderConfig, other_camera: bool, simulation: SimConfig) -> Reader:
    if str(path) == BUILT_IN:
        return _footage(None, simulation)
    require(path.exists(), "no such file or folder")
    require(path.is_dir() or path.stat().st_size, "the file is empty")
    path = _main_file(path)
    if _is_bag(path):
        from evcolor_ros.recordings.readers.rosbag import BagReader

        return BagReader(path, reading, other_camera)
    return _footage(path, simulation) if path.is_dir() else _file(path, reading, simulation)


def _file(path: Path, reading: ReaderConfig, simulation: SimConfig) -> Reader:
    match path.suffix.lower():
        case ".aedat4":
            from evcolor_ros.recordings.readers.aedat4 import Aedat4Reader

            return Aedat4Reader(path)
        case ".h5" | ".hdf5":
            from evcolor_ros.recordings.readers.hdf5 import open_hdf5

            return open_hdf5(path)
        case ".raw":
            from evcolor_ros.recordings.readers.prophesee import RawReader

            return RawReader(path)
        case ".txt" | ".csv" | ".tsv":
            from evcolor_ros.recordings.readers.text import TextReader

            return TextReader(path, reading.time_unit)
    from evcolor_ros.recordings.readers.video import VIDEO_SUFFIXES

    require(
        path.suffix.lower() in VIDEO_SUFFIXES,
        "this is not a known kind of recording (.bag, .mcap, .db3, .aedat4, .hdf5, .raw, .txt, a video or a folder)",
    )
    return _footage(path, simulation)


def _footage(path: Path | None, simulation: SimConfig) -> Reader:
    from evcolor_ros.recordings.readers.simulated import open_simulated

    return open_simulated(path, simulation)


def _main_file(path: Path) -> Path:
    """The file that a dataset's folder stands for, or the folder that a bag's metadata.yaml stands for."""
    if path.name == "metadata.yaml":
        return path.parent
    candidates = (path / name for name in ("events.txt", "events.csv", "events/left/events.h5"))
    return next(filter(Path.is_file, candidates), path)


def _is_bag(path: Path) -> bool:
    if path.is_dir():
        return any(file.name == "metadata.yaml" or file.suffix in (".mcap", ".db3") for file in path.iterdir())
    return path.suffix.lower() in (".bag", ".mcap", ".db3")
