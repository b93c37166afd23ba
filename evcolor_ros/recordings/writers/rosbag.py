"""ROS 2 bags, the only recording format we write: one MCAP file or, for a name with no suffix, an SQLite folder."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import Writer

from evcolor_ros.codecs.messages import Message, typestore
from evcolor_ros.codecs.topic_names import BAG_NAMESPACE
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import atomic_output, require_free
from evcolor_ros.recordings.writers.bag_storage import METADATA_FILE, open_storage

_VERSION_KEY = "evcolor_version"
_VERSION = "1"
_METADATA_ROOT = "rosbag2_bagfile_information"

_UNSET = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=100,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    def __init__(self, writer: Writer, flush: Callable[[], None]) -> None:
        self.flush = flush
        """Hands all that has been written to the operating system."""
        self._writer = writer
        self._connections: dict[tuple[str, str], Connection] = {}
        writer.set_custom_data(_VERSION_KEY, _VERSION)

    def write(self, message: Message) -> None:
        """A relative topic goes under /evcolor."""
        key = posixpath.join(BAG_NAMESPACE, message.topic), message.msgtype
        if key not in self._connections:
            qos = [_LATCHED] if message.topic.endswith("tf_static") else []
            self._connections[key] = self._writer.add_connection(*key, typestore=typestore(), offered_qos_profiles=qos)
        self._writer.write(self._connections[key], max(message.t, 0), message.raw)


def require_bag_name(path: Path, overwrite: bool) -> None:
    require(path.suffix in (".mcap", ""), f"{path} must end in .mcap, or have no suffix to become a bag folder.")
    if path.suffix:
        # Every storage file in a bag folder is read as a part of that bag.
        folder = path.resolve().parent
        require(not _metadata_of(folder), f"{path} would become a part of the bag {folder}. Choose a place outside it.")
    else:
        require(not path.is_file(), f"{path} is a file. Name a folder or an .mcap file.")
    require_free(path, overwrite, None if path.suffix else _is_file_of_our_bag)


@contextmanager
def open_bag(path: Path, overwrite: bool) -> Iterator[Callable[[Message], None]]:
    """Yield a function that writes a message. The bag appears whole at the end, or not at all."""
    require_bag_name(path, overwrite)
    with (
        atomic_output(path, overwrite, _is_file_of_our_bag) as draft,
        open_storage(draft, as_mcap=bool(path.suffix)) as storage,
    ):
        yield BagWriter(*storage).write


@contextmanager
def open_live_bag(path: Path) -> Iterator[BagWriter]:
    """For data that cannot be had again. The bag grows under its own name, and whatever was flushed can be read."""
    require_bag_name(path, overwrite=False)
    with open_storage(path, as_mcap=bool(path.suffix)) as storage:
        bag = BagWriter(*storage)
        bag.flush()
        yield bag


def _is_file_of_our_bag(file: Path) -> bool:
    """Only a bag that we finished says so. A recording that was cut short has no metadata, and is never replaced."""
    metadata = _metadata_of(file.parent)
    if _VERSION_KEY not in (metadata.get("custom_data") or {}):
        return False
    return file.name == METADATA_FILE or file.name in metadata.get("relative_file_paths", ())


def _metadata_of(folder: Path) -> dict:
    """Empty unless `folder` is a ROS 2 bag."""
    try:
        return dict(yaml.safe_load((folder / METADATA_FILE).read_bytes())[_METADATA_ROOT])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return {}
