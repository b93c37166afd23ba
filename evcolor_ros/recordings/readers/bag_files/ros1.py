"""ROS 1 bags, format 2.0: http://wiki.ros.org/Bags/Format/2.0

A bag is a series of records, each a header of named fields and some data. Messages lie in chunks, and an index at
the end lists the chunks with their times and topics. Only that list is kept. The rosbags library would first read the
position of every message, which for a long drive takes seconds and hundreds of megabytes.
"""

import bz2
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lz4.frame

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.bag_files.base import BagFile, SharedFile, merge_by_time

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CHUNK_INFO = b"\x06"
_CONNECTION = b"\x07"
_LENGTH = struct.Struct("<I")
_TIME = struct.Struct("<II")

# What a record that is cut off or overwritten leads to. bz2 raises OSError, and lz4 RuntimeError.
_DAMAGE = (struct.error, KeyError, ValueError, EOFError, OSError, RuntimeError)

Fields = dict[bytes, bytes]


class _Chunk(NamedTuple):
    position: int
    start: Nanoseconds
    end: Nanoseconds
    connections: tuple[int, ...]


class Ros1File(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = SharedFile(path)
        self._connections: dict[int, tuple[str, str]] = {}  # The topic and the type of each.
        self._chunks: list[_Chunk] = []
        try:
            self._read_index()
        except _DAMAGE:
            self.is_cut_short = True
            self._connections.clear()
            self._chunks.clear()
            with suppress(*_DAMAGE):
                self._rebuild_index()

        used = {number for chunk in self._chunks for number in chunk.connections}
        self.topics = dict(connection for number, connection in self._connections.items() if number in used)
        self.start = min((chunk.start for chunk in self._chunks), default=0)
        self.end = max((chunk.end for chunk in self._chunks), default=0)

    def messages(self, topics: Collection[str], start: Nanoseconds, end: Nanoseconds) -> Iterator[Message]:
        wanted = {number for number, (topic, _) in self._connections.items() if topic in topics}
        return merge_by_time(
            (chunk.start, partial(self._chunk_messages, chunk, wanted, start, end))
            for chunk in self._chunks
            if start <= chunk.end and chunk.start < end and not wanted.isdisjoint(chunk.connections)
        )

    def _chunk_messages(self, chunk: _Chunk, wanted: set[int], start: Nanoseconds, end: Nanoseconds) -> list[Message]:
        messages = []
        try:
            for fields, data in _records(self._chunk_data(chunk.position), allow_cut=self.is_cut_short):
                if fields[b"op"] != _MESSAGE:
                    continue
                number = _integer(fields[b"conn"])
                t = _time(fields[b"time"])
                if number in wanted and start <= t < end:
                    messages.append(Message(*self._connections[number], t, bytes(data)))
        except _DAMAGE as error:
            seconds = (chunk.start - self.start) / SECOND
            raise InputError(f"{self.path.name} is damaged at {seconds:.2f} s") from error
        return sorted(messages, key=lambda message: message.t)

    def _read_index(self) -> None:
        header, _, _ = self._record_at(len(MAGIC))
        index_position = _integer(header[b"index_pos"])
        require(index_position, "the recorder wrote no index")
        chunk_count = 0
        for fields, data in _records(self._file.read(index_position, self._file.size), allow_cut=False):
            if fields[b"op"] == _CONNECTION:
                self._add_connection(fields, data)
            elif fields[b"op"] == _CHUNK_INFO:
                chunk_count += 1
                connections = tuple(number for number, count in struct.iter_unpack("<II", data) if count)
                times = _time(fields[b"start_time"]), _time(fields[b"end_time"])
                if connections:
                    self._chunks.append(_Chunk(_integer(fields[b"chunk_pos"]), *times, connections))
        require(chunk_count == _integer(header[b"chunk_count"]), "the index is incomplete")

    def _rebuild_index(self) -> None:
        """A recorder that dies leaves no index, so read the chunks one by one until they give out."""
        position = len(MAGIC)
        while position < self._file.size:
            fields, data_position, size = self._record_at(position)
            if fields[b"op"] == _CHUNK:
                self._index_chunk(position)
                if size == 0:
                    return
            position = data_position + size

    def _index_chunk(self, position: int) -> None:
        times = []
        connections = set()
        for fields, data in _records(self._chunk_data(position), allow_cut=True):
            if fields[b"op"] == _CONNECTION:
                self._add_connection(fields, data)
            elif fields[b"op"] == _MESSAGE:
                times.append(_time(fields[b"time"]))
                connections.add(_integer(fields[b"conn"]))
        if times:
            self._chunks.append(_Chunk(position, min(times), max(times), tuple(connections)))

    def _add_connection(self, fields: Fields, data: memoryview) -> None:
        package, _, name = _fields(bytes(data))[b"type"].decode().partition("/")
        self._connections[_integer(fields[b"conn"])] = fields[b"topic"].decode(), f"{package}/msg/{name}"

    def _chunk_data(self, position: int) -> bytes:
        fields, data_position, size = self._record_at(position)
        # The size of a chunk is filled in last, so the one that was being written says zero.
        data = self._file.read(data_position, size or self._file.size)
        if fields[b"compression"] == b"none":
            return data
        decompressor = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}[fields[b"compression"]]
        return decompressor().decompress(data)

    def _record_at(self, position: int) -> tuple[Fields, int, int]:
        """A record's header, and the position and size of its data."""
        (header_size,) = _LENGTH.unpack(self._file.read(position, 4))
        header = self._file.read(position + 4, header_size + 4)
        (data_size,) = _LENGTH.unpack_from(header, header_size)
        return _fields(header[:header_size]), position + header_size + 8, data_size


def _records(buffer: bytes, allow_cut: bool) -> Iterator[tuple[Fields, memoryview]]:
    view = memoryview(buffer)
    position = 0
    while position < len(buffer):
        header_end = position + 4 + _integer(buffer[position : position + 4])
        end = header_end + 4 + _integer(buffer[header_end : header_end + 4])
        if end > len(buffer) or header_end == position + 4:  # A power cut leaves zeros.
            require(allow_cut, "a record is cut short")
            return
        yield _fields(buffer[position + 4 : header_end]), view[header_end + 4 : end]
        position = end


def _fields(header: bytes) -> Fields:
    fields = {}
    position = 0
    while position < len(header):
        (size,) = _LENGTH.unpack_from(header, position)
        name, _, value = header[position + 4 : position + 4 + size].partition(b"=")
        fields[name] = value
        position += 4 + size
    return fields


def _integer(value: bytes) -> int:
    return int.from_bytes(value, "little")


def _time(value: bytes) -> Nanoseconds:
    seconds, nanoseconds = _TIME.unpack(value)
    return seconds * SECOND + nanoseconds
