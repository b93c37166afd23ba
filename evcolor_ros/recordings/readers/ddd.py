"""DDD17 and DDD20 as recorded: libcaer packets in the rows of an HDF5 table."""

import struct
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.event_packet import decode_libcaer
from evcolor_ros.core.stream import Frame, Item
from evcolor_ros.recordings.readers.base import Reader, mid_exposure

_POLARITY, _FRAME = 1, 2
_HEADER = struct.Struct("<hhiiiiii")
_FRAME_HEAD = struct.Struct("<9i")
_ROWS = 256


class DddReader(Reader):
    format = "DDD17/DDD20"
    size = (346, 260)

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[Item]:
        with h5py.File(self._path) as file:
            for start in range(0, len(file["dvs/data"]), _ROWS):
                for _, header, payload in file["dvs/data"][start : start + _ROWS]:
                    if len(header):  # The table grows in blocks, so its last rows are empty.
                        yield from self._decode(header, payload)

    def _decode(self, header: NDArray[np.uint8], payload: NDArray[np.uint8]) -> Iterator[Item]:
        kind, _, item_size, _, overflows, _, count, _ = _HEADER.unpack(header.tobytes())
        time_base = (overflows << 31) * 1000
        if kind == _POLARITY:
            yield decode_libcaer(payload[: count * item_size], time_base)
        elif kind == _FRAME:
            for frame in payload[: count * item_size].reshape(count, item_size):
                _, _, read_out, opened, closed, *_ = _FRAME_HEAD.unpack_from(frame.tobytes())
                t = mid_exposure(opened, closed, read_out)
                pixels = frame[_FRAME_HEAD.size :].view("<u2").reshape(self.size[::-1])
                yield Frame(time_base + t, (pixels >> 8).astype(np.uint8))
