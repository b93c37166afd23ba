"""Bags that were cut short. They have lost their index, so their records are read one by one until they give out."""

import io
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2 import storage_mcap as mcap
from rosbags.typesys.msg import normalize_msgtype

from evcolor_ros.codecs.messages import Message

_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6


class Connection(NamedTuple):
    topic: str
    msgtype: str
    msgcount: int


class Salvage:
    """Stands in for a reader of rosbags."""

    def __init__(self, path: Path) -> None:
        self._path = path
        counts: Counter[tuple[str, str]] = Counter()
        first, last = None, 0
        for topic, msgtype, last, _ in self._messages():
            counts[topic, msgtype] += 1
            first = last if first is None else first
        self.connections = [Connection(*key, count) for key, count in counts.items()]
        self.duration = last - (first or 0)

    def messages(self, connections: Collection[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        wanted = {connection.topic: connection for connection in connections}
        return ((wanted[topic], t, raw) for topic, _, t, raw in self._messages() if topic in wanted)

    def _messages(self) -> Iterator[Message]:
        walks: dict[bytes, Callable[[BinaryIO, dict], Iterator[Message]]] = {
            b"#ROSBAG V2.0\n": _ros1,
            b"\x89MCAP0\r\n": _mcap,
            b"SQLite format 3\0": _sqlite,
        }
        with self._path.open("rb") as file, suppress(Exception):  # What is cut off can fail in any way.
            for magic, walk in walks.items():
                file.seek(0)
                if file.read(len(magic)) == magic:
                    yield from walk(file, {})


def _ros1(file: BinaryIO, topics: dict) -> Iterator[Message]:
    while _remaining(file):
        header, size = ros1.Header.read(file), ros1.read_uint32(file)
        kind = header.get_uint8("op")
        if kind == ros1.RecordType.CHUNK:
            if (compression := header.get_string("compression")) != "none":  # Else its records simply follow.
                yield from _ros1(io.BytesIO(ros1.decompressors[compression](_read(file, size))), topics)
        elif kind == ros1.RecordType.CONNECTION:
            file.seek(-4, io.SEEK_CUR)
            msgtype = normalize_msgtype(ros1.Header.read(file).get_string("type"))
            topics[header.get_uint32("conn")] = ros1.normalize(header.get_string("topic")), msgtype
        elif kind == ros1.RecordType.MSGDATA:
            topic, msgtype = topics[header.get_uint32("conn")]
            yield Message(topic, msgtype, header.get_time("time"), _read(file, size))
        else:
            file.seek(size, io.SEEK_CUR)


def _mcap(file: BinaryIO, known: dict) -> Iterator[Message]:
    while _remaining(file):
        kind, size = struct.unpack("<BQ", file.read(9))
        if kind == _CHUNK:
            _, _, whole_size, checksum = struct.unpack("<QQQI", file.read(28))
            compression, (size,) = mcap.read_string(file), struct.unpack("<Q", file.read(8))
            if compression:  # Else its records simply follow.
                yield from _mcap(
                    io.BytesIO(mcap.decompress(_read(file, size), compression, whole_size, checksum)), known
                )
            continue
        record = io.BytesIO(_read(file, size))
        number, second = record.read(2), record.read(2)
        if kind == _SCHEMA:
            record.seek(2)
            known[_SCHEMA, number] = mcap.read_string(record)
        elif kind == _CHANNEL:
            known[_CHANNEL, number] = mcap.read_string(record), known.get((_SCHEMA, second), "")
        elif kind == _MESSAGE:
            (topic, msgtype), (t,) = known[_CHANNEL, number], struct.unpack("<2xQ8x", record.read(18))
            yield Message(topic, msgtype, t, record.read())


def _sqlite(file: BinaryIO, topics: dict) -> Iterator[Message]:
    with closing(sqlite3.connect(f"{Path(file.name).absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Else SQLite refuses a file shorter than its header says.
        topics |= {number: rest for number, *rest in database.execute("SELECT id, name, type FROM topics")}
        for number, t, raw in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            topic, msgtype = topics[number]
            yield Message(topic, msgtype, t, raw)


def _read(file: BinaryIO, size: int) -> bytes:
    if size > _remaining(file):
        raise EOFError
    return file.read(size)


def _remaining(file: BinaryIO) -> int:
    here, end = file.tell(), file.seek(0, io.SEEK_END)
    return max(end - file.seek(here), 0)
