"""A bag: one file, or the files of a folder as one recording."""

import shutil
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.recordings.readers.bag_files import mcap, ros1, sqlite
from evcolor_ros.recordings.readers.bag_files.base import BagFile, merge_by_time
from evcolor_ros.recordings.readers.bag_files.zstd import MAGIC as ZSTD_MAGIC
from evcolor_ros.recordings.readers.bag_files.zstd import zstd
from evcolor_ros.recordings.readers.base import EARLIEST, LATEST
from evcolor_ros.recordings.readers.files import files_in

_ROS1_SUFFIXES = (".bag", ".bag.active")
_ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_FORMATS = {ros1.MAGIC: ros1.Ros1File, mcap.MAGIC: mcap.open_mcap, sqlite.MAGIC: sqlite.SqliteFile}
_MAGIC_BYTES = 16


class Bag:
    """The files describe themselves, so metadata.yaml is not read: a crash loses it, and it is sometimes wrong."""

    def __init__(self, path: Path) -> None:
        self._unpacked: TemporaryDirectory[str] | None = None
        files = [self._open(file) for file in (_files_of_folder(path) if path.is_dir() else [path])]
        self.cut_files = [file for file in files if file.is_cut_short]
        self.files = [file for file in files if file.topics]
        require(self.files, "it is cut short before its first message" if self.cut_files else "it holds no messages")

        self.is_ros1 = isinstance(self.files[0], ros1.Ros1File)
        self.topics = {topic: msgtype for file in self.files for topic, msgtype in file.topics.items()}
        self.start = min(file.start for file in self.files)
        self.end = max(file.end for file in self.files)

    def messages(
        self, topics: Collection[str], start: Nanoseconds = EARLIEST, end: Nanoseconds = LATEST
    ) -> Iterator[Message]:
        """The messages that the recorder received from `start` to before `end`, in that order."""
        sources = [
            (file.start, partial(file.messages, topics, start, end))
            for file in self.files
            if start <= file.end and file.start < end and any(topic in file.topics for topic in topics)
        ]
        for message in merge_by_time(sources):
            # rosbag2 can compress each message. No CDR message begins with these bytes.
            if not self.is_ros1 and message.raw.startswith(ZSTD_MAGIC):
                yield message._replace(raw=zstd.decompress(message.raw))
            else:
                yield message

    def _open(self, path: Path) -> BagFile:
        magic = _magic_of(path)
        if magic.startswith(ZSTD_MAGIC):
            path = self._unpack(path)
            magic = _magic_of(path)
        for known_magic, open_file in _FORMATS.items():
            if magic.startswith(known_magic):
                return open_file(path)
        raise InputError(f"{path.name} does not begin as a ROS 1 bag, an MCAP file or an SQLite database does")

    def _unpack(self, path: Path) -> Path:
        if self._unpacked is None:
            self._unpacked = TemporaryDirectory(prefix="evcolor-")
        unpacked = Path(self._unpacked.name, path.stem)
        with zstd.open(path, "rb") as source, unpacked.open("wb") as target:
            shutil.copyfileobj(source, target)
        return unpacked


def _files_of_folder(folder: Path) -> list[Path]:
    files = files_in(folder, *_ROS2_SUFFIXES) or files_in(folder, *_ROS1_SUFFIXES)
    names = {file.name for file in files}
    files = [file for file in files if not _is_spare_copy(file.name, names)]
    # The last file of a killed recording may be empty.
    return [file for file in files if file.stat().st_size]


def _is_spare_copy(name: str, names: set[str]) -> bool:
    """`rosbag reindex` keeps X.orig.bag, and `ros2 bag play` unpacks X.zstd, beside a file with the same messages."""
    plain_name = name.removesuffix(".zstd").replace(".orig.bag", ".bag")
    return plain_name != name and plain_name in names


def _magic_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAGIC_BYTES)
