"""AEDAT 3.1, which cAER wrote: a text header, then libcaer packets."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Item
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.libcaer import HEADER, PacketHeader, decode_packet, frame_depth
from evcolor_ros.recordings.readers.sensor_size import infer_size, inivation_size
from evcolor_ros.recordings.settings import ReaderOptions


class Aedat3Reader(Reader):
    """Of several cameras in one file, this reads the first."""

    format = "AEDAT 3.1"

    def __init__(self, path: Path, header: list[str], data_start: int, options: ReaderOptions) -> None:
        self._path = path
        self._data_start = data_start
        self._bit_depth = options.bit_depth
        encoding = next((line.partition(":")[2].strip() for line in header if line.startswith("Format:")), "RAW")
        require(encoding == "RAW", f"it is compressed as {encoding}. Only the RAW format of AEDAT 3.1 can be read")

        sources = [match for match in map(re.compile(r"Source (\d+):(.*)").match, header) if match]
        self._source = int(sources[0][1]) if len(sources) > 1 else None
        self.size = inivation_size(sources[0][2] if sources else "") or infer_size(self)

    def __iter__(self) -> Iterator[Item]:
        depth = frame_depth(self._bit_depth)
        file_size = self._path.stat().st_size
        position = self._data_start
        with self._path.open("rb") as file:
            file.seek(position)
            while position + HEADER.size <= file_size:
                header = PacketHeader(*HEADER.unpack(file.read(HEADER.size)))
                data_size = header.capacity * header.item_bytes
                is_damaged = header.capacity < 0 or header.item_bytes < 1
                is_cut_short = position + HEADER.size + data_size > file_size
                if is_damaged or is_cut_short:
                    break
                data = np.frombuffer(file.read(data_size), np.uint8)
                position += HEADER.size + data_size
                if self._source in (None, header.source):
                    yield from decode_packet(header, data, depth)
        if position < file_size:
            self.note_damage(self._path.name, f"at byte {position}")
