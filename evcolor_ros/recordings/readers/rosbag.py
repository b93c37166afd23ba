"""ROS 1 and ROS 2 bags, read without ROS."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2

from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, TIME_REFERENCE, Message, typestore
from evcolor_ros.codecs.topic_selection import (
    EVENT_TYPES,
    MissingTopic,
    Topics,
    choose_events,
    choose_keyframes,
    holds_events,
)
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Intrinsics, Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.truncated_bag import Salvage
from evcolor_ros.recordings.settings import ReaderConfig

_STORAGE_SUFFIXES = (".mcap", ".db3")
_CAMERA_TYPES = (*EVENT_TYPES, IMAGE, COMPRESSED_IMAGE, CAMERA_INFO, TIME_REFERENCE)
_RENAMED = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}

Wanted = Callable[[str, str], bool]


class BagReader(Reader):
    def __init__(self, path: Path, reading: ReaderConfig, other_camera: bool) -> None:
        self._path, self._ros1 = path, path.suffix.lower() == ".bag"
        self.format = "ROS 1 bag" if self._ros1 else "ROS 2 bag"
        self._salvaged: dict[Path, Salvage] = {}
        with self._open(_CAMERA_TYPES) as parts:
            connections = [connection for part in parts for connection in part.connections]
            self._types = {c.topic: c.msgtype for c in connections if c.msgcount or c.msgtype not in _CAMERA_TYPES}
            self.duration = sum(part.duration for part in parts)
            self._topics = self.topics = self._choose(parts, reading, other_camera)
            self._look_inside(parts)
        wanted = self._decoder().wants
        self.uncopied = tuple(t for t, kind in self._types.items() if not (wanted(t, kind) or self._is_standard(kind)))

    def __iter__(self) -> Iterator[Item]:
        decoder = self._decoder()
        with self._open(_CAMERA_TYPES) as parts:
            for topic, msgtype, _, raw in _messages(parts, decoder.wants):
                yield from decoder.decode(topic, msgtype, raw)

    def other_messages(self) -> Iterator[Message]:
        in_stream = self._decoder().wants
        with self._open(None) as parts:
            for topic, kind, t, raw in _messages(
                parts, lambda t, kind: not in_stream(t, kind) and self._is_standard(kind)
            ):
                msgtype = _RENAMED.get(kind, kind)
                cdr = bytes(typestore().ros1_to_cdr(raw, msgtype)) if self._ros1 else raw
                yield Message(topic, msgtype, t + self._to_event_clock, cdr)

    def _choose(self, parts: list[Any], reading: ReaderConfig, other_camera: bool) -> Topics:
        def probe(topic: str) -> bool:
            first = next(_messages(parts, lambda name, _: name == topic))
            return holds_events(first.msgtype, first.raw, self._ros1)

        events = choose_events(self._types, reading.events_topic, probe)
        try:
            return Topics(events, choose_keyframes(self._types, events, reading.keyframes_topic, other_camera))
        except MissingTopic as missing:
            if reading.keyframes_topic:
                raise
            self.why_no_frames = str(missing)
            return Topics(events, None)

    def _look_inside(self, parts: list[Any]) -> None:
        """Read just far enough to know the sensor, and how the bag's clock relates to the events'."""
        decoder, topics = self._decoder(), self._topics
        has_info = topics.events_info in self._types
        offset = None
        wanted = (topics.events, topics.events_info)
        for topic, msgtype, t, raw in _messages(parts, lambda name, kind: name in wanted and decoder.wants(name, kind)):
            for item in decoder.decode(topic, msgtype, raw):
                if offset is None and isinstance(item, Events):
                    offset = int(item.t[-1]) - t
            if offset is not None and decoder.size and (decoder.intrinsics or not has_info):
                break
        require(offset is not None, f"there are no events on {topics.events}")
        if decoder.size is None:
            raise InputError(f"neither {topics.events} nor {topics.events_info} gives the sensor's size")
        self.size, self._to_event_clock = decoder.size, offset or 0
        self.intrinsics = decoder.intrinsics.get(topics.events_info, Intrinsics())

    def _decoder(self) -> StreamDecoder:
        return StreamDecoder(self._topics, self._types[self._topics.events], self._ros1)

    def _is_standard(self, kind: str) -> bool:
        """Whether ROS 2 ships this type, with the same fields."""
        msgtype = _RENAMED.get(kind, kind)
        if msgtype not in typestore().fielddefs or msgtype.startswith("event_"):
            return False
        return not self._ros1 or _field_names(msgtype, ros1=True) == _field_names(msgtype, ros1=False)

    @contextmanager
    def _open(self, types: tuple[str, ...] | None) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            if self._ros1:
                yield [self._enter(stack, _LeanReader(self._path, types), self._path)]
                return
            # The storage files describe themselves, whereas metadata.yaml is lost in a crash and sometimes wrong.
            # Only it knows about compression, though.
            metadata = self._path / "metadata.yaml"
            compressed = metadata.is_file() and re.search(rb"(?i)compression_format: .?zstd", metadata.read_bytes())
            files = [] if compressed or self._path.is_file() else _storage_files(self._path)
            yield [self._enter(stack, rosbag2.Reader(file), file) for file in files or [self._path]]

    def _enter(self, stack: ExitStack, reader: Any, file: Path) -> Any:
        if file not in self._salvaged:
            try:
                return stack.enter_context(reader)
            except (rosbag1.ReaderError, rosbag2.ReaderError):
                # A recorder that dies leaves no index, and the last file of a split bag may hold nothing yet.
                if not file.is_file() or not ((salvage := Salvage(file)).connections or file != self._path):
                    raise
            self._salvaged[file] = salvage
            self.note_damage(file.name, f"after {salvage.duration / SECOND:.2f} s")
        return self._salvaged[file]


def _storage_files(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix in _STORAGE_SUFFIXES)
    return sorted(files, key=lambda file: (len(file.name), file.name))  # bag_2 comes before bag_10.


class _LeanReader(rosbag1.Reader):
    """Indexes only some message types: the IMUs of a long drive would take hundreds of megabytes."""

    def __init__(self, path: Path, types: tuple[str, ...] | None) -> None:
        super().__init__(path)
        self._types = types

    def read_index_data(self, pos: int, indexes: dict[int, list[Any]]) -> None:
        super().read_index_data(pos, indexes)
        for connection in self.connections:
            if self._types is not None and connection.msgtype not in self._types:
                indexes[connection.id].clear()


def _messages(parts: list[Any], wanted: Wanted) -> Iterator[Message]:
    for part in parts:
        if connections := [c for c in part.connections if wanted(c.topic, c.msgtype)]:
            for connection, t, raw in part.messages(connections):
                yield Message(connection.topic, connection.msgtype, t, raw)


def _field_names(msgtype: str, ros1: bool) -> list[str]:
    _, fields = typestore(ros1).fielddefs.get(msgtype, ((), ()))
    return [name.lower() for name, _ in fields]
