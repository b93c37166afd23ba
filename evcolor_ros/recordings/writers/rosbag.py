"""ROS 2 bags, the only recording format we write."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from posixpath import join

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.messages import Message, typestore
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output, require_free, require_only
from evcolor_ros.core.stream import Item
from evcolor_ros.recordings.recording import Recording

_UNSET = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    100,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _UNSET,
    _UNSET,
    QosLiveliness.AUTOMATIC,
    _UNSET,
    False,
)


def require_bag_name(path: Path, overwrite: bool) -> None:
    require(path.suffix in (".mcap", ""), f"{path} must end in .mcap, or have no suffix to become a bag folder.")
    require_free(path, overwrite)


@contextmanager
def open_bag(path: Path, overwrite: bool) -> Iterator[Callable[[Message], None]]:
    """Write one MCAP file or, for a path with no suffix, an SQLite bag folder. Relative topics go under /evcolor."""
    require_bag_name(path, overwrite)
    with atomic_output(path, overwrite) as draft:
        require_only(path, r"metadata\.yaml|.*\.db3")
        folder = draft.parent / "bag" / draft.stem if path.suffix else draft
        storage = StoragePlugin.MCAP if path.suffix else StoragePlugin.SQLITE3
        connections: dict[tuple[str, str], Connection] = {}

        def write(message: Message) -> None:
            key = join("/evcolor", message.topic), message.msgtype
            if key not in connections:
                qos = [_LATCHED] if message.topic.endswith("tf_static") else []
                connections[key] = bag.add_connection(*key, typestore=typestore(), offered_qos_profiles=qos)
            bag.write(connections[key], max(message.t, 0), message.raw)

        with Writer(folder, version=8, storage_plugin=storage) as bag:  # Humble cannot read version 9.
            bag.set_custom_data("evcolor_version", "1")
            yield write
        if path.suffix:
            (folder / f"{draft.stem}.mcap").rename(draft)


def write_recording(recording: Recording, items: Iterable[Item], path: Path, overwrite: bool) -> None:
    """Write the recording's `items` on our camera topics, and copy its other standard topics through."""
    reader = recording.reader
    other_camera = reader.topics is not None and reader.topics.are_two_cameras
    stream = StreamEncoder(recording.size, intrinsics=reader.intrinsics, other_camera=other_camera).encode(items)
    with open_bag(path, overwrite) as write:
        for message in heapq.merge(stream, recording.other_messages(), key=attrgetter("t")):
            write(message)
