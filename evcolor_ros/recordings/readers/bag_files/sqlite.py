"""ROS 2 bags in SQLite.

These are two plain tables. The rosbags library cannot open them under a path with #, ? or %, nor with the journal
that a killed recorder leaves.
"""

import shutil
import sqlite3
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.recordings.readers.bag_files.base import BagFile

MAGIC = b"SQLite format 3\0"

_JOURNAL_SUFFIXES = ("-wal", "-journal")


class SqliteFile(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._database = self._connect()
        weakref.finalize(self, self._database.close)
        self._connections: dict[int, tuple[str, str]] = {}  # The topic and the type of each.
        try:
            self._read_topics()
            self._read_index()
        except sqlite3.DatabaseError:
            self.is_cut_short = True
            with suppress(sqlite3.DatabaseError):
                self._scan()

    def messages(self, topics: Collection[str], start: Nanoseconds, end: Nanoseconds) -> Iterator[Message]:
        numbers = [number for number, (topic, _) in self._connections.items() if topic in topics]
        # The index of a file that is cut short may lie beyond the cut.
        source, order = ("messages NOT INDEXED", "id") if self.is_cut_short else ("messages", "timestamp")
        query = (
            f"SELECT topic_id, timestamp, data FROM {source} "
            f"WHERE timestamp >= ? AND timestamp < ? AND topic_id IN ({', '.join('?' * len(numbers))}) "
            f"ORDER BY {order}"
        )
        try:
            for number, t, raw in self._database.execute(query, (start, end, *numbers)):
                yield Message(*self._connections[number], t, raw)
        except sqlite3.DatabaseError:
            if not self.is_cut_short:
                raise

    def _connect(self) -> sqlite3.Connection:
        journals = [self.path.with_name(self.path.name + suffix) for suffix in _JOURNAL_SUFFIXES]
        journals = [journal for journal in journals if _has_changes(journal)]
        if not journals:
            return sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        # SQLite applies a journal by writing to the database. The user's files must stay as they are.
        self._copy = TemporaryDirectory(prefix="evcolor-")
        for file in (self.path, *journals):
            shutil.copyfile(file, Path(self._copy.name, file.name))
        return sqlite3.connect(Path(self._copy.name, self.path.name), check_same_thread=False)

    def _read_topics(self) -> None:
        rows = self._database.execute("SELECT id, name, type FROM topics")
        self._connections = {number: (topic, msgtype) for number, topic, msgtype in rows}

    def _read_index(self) -> None:
        for number, (topic, msgtype) in self._connections.items():
            if self._database.execute("SELECT 1 FROM messages WHERE topic_id = ? LIMIT 1", (number,)).fetchone():
                self.topics[topic] = msgtype
        self.start = self._database.execute("SELECT min(timestamp) FROM messages").fetchone()[0] or 0
        self.end = self._database.execute("SELECT max(timestamp) FROM messages").fetchone()[0] or 0

    def _scan(self) -> None:
        self._database.execute("PRAGMA writable_schema = ON")  # Else SQLite refuses a file shorter than it says.
        self._read_topics()
        self.topics.clear()
        for number, t in self._database.execute("SELECT topic_id, timestamp FROM messages NOT INDEXED ORDER BY id"):
            self.start = min(self.start, t) if self.topics else t
            self.end = max(self.end, t)
            topic, msgtype = self._connections[number]
            self.topics[topic] = msgtype


def _has_changes(journal: Path) -> bool:
    """A rollback journal starts with zeros until SQLite begins to change the database."""
    if not journal.is_file():
        return False
    with journal.open("rb") as file:
        return any(file.read(8))
