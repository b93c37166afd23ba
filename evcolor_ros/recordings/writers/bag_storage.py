"""rosbags' bag writer, made to write under a name of our choice and to flush when asked.

Its public interface offers neither, and takes #, ? and % in a path for the syntax of an SQLite URI. `open_storage` is
the only place where we write through its internals, and setup.py bounds its version.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final
from urllib.parse import quote

from rosbags.rosbag2 import CompressionMode, StoragePlugin, Writer
from rosbags.rosbag2.storage_mcap import McapWriter
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

from evcolor_ros.core.files.atomic import DRAFT_PREFIX

METADATA_FILE = "metadata.yaml"
_METADATA_VERSION: Final = 8  # Humble cannot read version 9.


@contextmanager
def open_storage(path: Path, as_mcap: bool) -> Iterator[tuple[Writer, Callable[[], None]]]:
    """Start an MCAP file or an SQLite bag folder at `path`, and finish it however the block ends.

    Yields the writer and a function that flushes it. What has been flushed survives the death of the process.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    plugin = StoragePlugin.MCAP if as_mcap else StoragePlugin.SQLITE3
    # The constructor refuses an existing folder, even an empty one. It creates nothing, so any unused name will do.
    writer = Writer(path / DRAFT_PREFIX, version=_METADATA_VERSION, storage_plugin=plugin)

    if as_mcap:
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as scratch:
            mcap = McapWriter(Path(scratch), CompressionMode.NONE)
            mcap.path = mcap.path.rename(path)  # The file stays open.
        writer.storage = mcap

        def flush() -> None:
            if mcap.chunk.msgs:
                mcap.close_chunk()
            mcap.bio.flush()

    else:
        path.mkdir(exist_ok=True)
        sqlite = Sqlite3Writer(Path(quote(os.fsencode(path))), CompressionMode.NONE)
        sqlite.path = path / f"{path.name}.db3"
        writer.storage = sqlite

        def flush() -> None:
            sqlite.conn.commit()
            # From now on the file changes only in a flush. Between two, it is valid even without its journal.
            sqlite.conn.execute("PRAGMA cache_spill = OFF")

    try:
        yield writer, flush
    finally:
        # An MCAP file holds its own metadata, so its metadata.yaml is discarded.
        with tempfile.TemporaryDirectory() as discarded:
            writer.metapath = Path(discarded if as_mcap else path, METADATA_FILE)
            writer.close()
