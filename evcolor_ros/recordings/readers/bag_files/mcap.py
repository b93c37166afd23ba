"""MCAP files: https://mcap.dev/spec"""

import io
import struct
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import lz4.frame
from rosbags import rosbag2

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.recordings.readers.bag_files.base import BagFile
from evcolor_ros.recordings.readers.bag_files.zstd import zstd

MAGIC = b"\x89MCAP0\r\n"

_SCHEMA = 3
_CHANNEL = 4
_MESSAGE = 5
_CHUNK = 6
_DAMAGE = (struct.error, KeyError, ValueError, EOFError, RuntimeError, zstd.ZstdError)


def open_mcap(path: Path) -> BagFile:
    with path.open("rb") as file:
        file.seek(-len(MAGIC), io.SEEK_END)
        is_finished = file.read() == MAGIC and file.tell() > len(MAGIC)
    return _IndexedMcap(path) if is_finished else _TruncatedMcap(path)


def _rosbags_reader(path: Path) -> Any:
    """rosbags' own `Reader` goes by the suffix, and refuses X.MCAP. This uses its internals: setup.py bounds it."""
    reader = rosbag2.Reader.STORAGE_PLUGINS[".mcap"](path)
    reader.open()
    return reader


class _IndexedMcap(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._reader = _rosbags_reader(path)
        weakref.finalize(self, self._reader.close)
        self._connections = [connection for connection in self._reader.connections if connection.msgcount]
        self.topics = {connection.topic: connection.msgtype for connection in self._connections}
        self.start = self._reader.metadata.start_time
        self.end = self._reader.metadata.end_time

    def messages(self, topics: Collection[str], start: Nanoseconds, end: Nanoseconds) -> Iterator[Message]:
        # In a file without chunks, rosbags reads on from the file's position, which iterations must then not share.
        is_chunked = bool(self._reader.chunks)
        reader = self._reader if is_chunked else _rosbags_reader(self.path)
        try:
            connections = [connection for connection in self._connections if connection.topic in topics]
            for connection, t, raw in reader.messages(connections, start, end):
                yield Message(connection.topic, connection.msgtype, t, raw)
        finally:
            if not is_chunked:
                reader.close()


class _TruncatedMcap(BagFile):
    """A file that has lost its index, so that its records are read one by one until they give out."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.is_cut_short = True
        for message in self._all_messages():
            self.start = min(self.start, message.t) if self.topics else message.t
            self.end = max(self.end, message.t)
            self.topics[message.topic] = message.msgtype

    def messages(self, topics: Collection[str], start: Nanoseconds, end: Nanoseconds) -> Iterator[Message]:
        return (message for message in self._all_messages() if message.topic in topics and start <= message.t < end)

    def _all_messages(self) -> Iterator[Message]:
        with self.path.open("rb") as file, suppress(*_DAMAGE):
            file.seek(len(MAGIC))
            yield from _walk(file, schemas={}, channels={})


def _walk(file: IO[bytes], schemas: dict[int, str], channels: dict[int, tuple[str, str]]) -> Iterator[Message]:
    while _remaining(file):
        kind, size = _unpack("<BQ", file)
        if kind == _CHUNK:
            file.seek(28, io.SEEK_CUR)  # Its times, its uncompressed size and its checksum.
            compression = _string(file)
            (size,) = _unpack("<Q", file)
            if compression:  # Otherwise its records simply follow.
                decompress = {"zstd": zstd.decompress, "lz4": lz4.frame.decompress}[compression]
                yield from _walk(io.BytesIO(decompress(_read(file, size))), schemas, channels)
            continue

        if kind == 0:  # A power cut leaves zeros.
            return
        record = io.BytesIO(_read(file, size))
        if kind == _SCHEMA:
            (schema,) = _unpack("<H", record)
            schemas[schema] = _string(record)
        elif kind == _CHANNEL:
            channel, schema = _unpack("<HH", record)
            channels[channel] = _string(record), schemas.get(schema, "")
        elif kind == _MESSAGE:
            channel, _sequence, log_time, _publish_time = _unpack("<HIQQ", record)
            yield Message(*channels[channel], log_time, record.read())


def _unpack(layout: str, file: IO[bytes]) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _string(file: IO[bytes]) -> str:
    (size,) = _unpack("<I", file)
    return _read(file, size).decode()


def _read(file: IO[bytes], size: int) -> bytes:
    if size > _remaining(file):
        raise EOFError
    return file.read(size)


def _remaining(file: IO[bytes]) -> int:
    position = file.tell()
    end = file.seek(0, io.SEEK_END)
    file.seek(position)
    return max(end - position, 0)
