"""DDD17 and DDD20 as recorded: libcaer packets in the rows of an HDF5 table."""

from collections.abc import Iterator

import h5py
import numpy as np

from evcolor_ros.core.stream import Events, Frame, Item, Trigger
from evcolor_ros.core.units import MICROSECOND, SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import LATEST, Reader
from evcolor_ros.recordings.readers.libcaer import DAVIS346, HEADER, PacketHeader, decode_packet, frame_depth
from evcolor_ros.recordings.settings import ReaderOptions

_ROWS_PER_READ = 256
_SEEK_MARGIN = 2 * SECOND  # The host's clock, which indexes the rows, drifts from the camera's.


class DddReader(Reader):
    format = "DDD17/DDD20"
    size = DAVIS346

    def __init__(self, file: h5py.File, options: ReaderOptions) -> None:
        self._file = file
        self._bit_depth = options.bit_depth

    def __iter__(self) -> Iterator[Item]:
        return self._read_from_row(0)

    def read_from(self, t: Nanoseconds) -> Iterator[Item]:
        host_times = self._file["dvs/timestamp"][:] if "dvs/timestamp" in self._file else np.zeros(0)
        host_times = np.trim_zeros(host_times, "b")
        if not len(host_times):
            return iter(self)
        expected_stamps = self.start_time() + (host_times - host_times[0]) * MICROSECOND
        row = max(int(np.searchsorted(expected_stamps, t - _SEEK_MARGIN)) - 1, 0)
        stamps = (np.min(item.t) for item in self._read_from_row(row) if np.size(item.t))
        is_unbroken = abs(next(stamps, LATEST) - expected_stamps[row]) < _SEEK_MARGIN // 2
        return self._read_from_row(row if is_unbroken else 0)

    def _read_from_row(self, first_row: int) -> Iterator[Events | Frame | Trigger]:
        table = self._file["dvs/data"]
        depth = frame_depth(self._bit_depth)
        for row in range(first_row, len(table), _ROWS_PER_READ):
            for _, header, data in table[row : row + _ROWS_PER_READ]:
                if len(header):  # The table grows in blocks, so its last rows are empty.
                    yield from decode_packet(PacketHeader(*HEADER.unpack(header.tobytes())), data, depth)
