"""HDF5 datasets: tells their layouts apart, and reads those that are plain tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Frame, Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.recordings.readers.base import PACKET_EVENTS, Reader, interleaved, smallest_sensor, to_nanoseconds
from evcolor_ros.recordings.readers.ddd import DddReader
from evcolor_ros.recordings.readers.dsec import DsecReader


def open_hdf5(path: Path) -> Reader:
    with h5py.File(path) as file:
        for marker, reader in (
            ("davis/left/events", MvsecReader),
            ("event", DddExportReader),
            ("dvs/data", DddReader),
            ("events/t", DsecReader),
        ):
            if marker in file:
                return reader(path)
        raise InputError(
            f"it is not laid out as MVSEC, DDD17, DDD20 or DSEC is: it holds {', '.join(file) or 'nothing'}"
        )


class _TableReader(Reader):
    """Events as an N x 4 table, beside a stack of frames."""

    events: str
    frames: str
    columns: str
    unit: int

    def __init__(self, path: Path) -> None:
        self._path = path
        with h5py.File(path) as file:
            table = file[self.events]
            require(table.shape[1:] == (4,), f"{self.events} is not a table of four columns")
            require(len(table), "there are no events in it")
            self.duration = int(self._decode(table[-1:]).t[0] - self._decode(table[:1]).t[0])
            if self.frames in file and len(file[self.frames]):
                self.size = file[self.frames].shape[2:0:-1]
            else:
                self.size, self.why_no_frames = smallest_sensor(self._packets(file)), "there are no frames in it"

    def __iter__(self) -> Iterator[Item]:
        with h5py.File(self._path) as file:
            yield from interleaved(self._packets(file), () if self.why_no_frames else self._frames(file))

    def frame_times(self, file: h5py.File) -> NDArray[np.int64]:
        return to_nanoseconds(file[f"{self.frames}_ts"][:].ravel(), SECOND)

    def _frames(self, file: h5py.File) -> Iterator[Frame]:
        stack, times = file[self.frames], self.frame_times(file).tolist()
        require(stack.dtype == np.uint8, f"its frames are {stack.dtype}, not 8-bit")
        require(len(stack) == len(times), f"it has {len(stack)} frames but {len(times)} frame times")
        for t, image in zip(times, stack, strict=True):
            yield Frame(t, image[..., 0] if image.shape[2:] == (1,) else image)

    def _packets(self, file: h5py.File) -> Iterator[Events]:
        table = file[self.events]
        return (self._decode(table[start : start + PACKET_EVENTS]) for start in range(0, len(table), PACKET_EVENTS))

    def _decode(self, rows: NDArray[Any]) -> Events:
        t, x, y, polarity = (rows[:, self.columns.index(name)] for name in "txyp")
        # An unsigned table holds a polarity of -1 as its largest value.
        return Events(to_nanoseconds(t, self.unit), x, y, (polarity > 0) & (polarity < 256))


class MvsecReader(_TableReader):
    format, events, frames, columns, unit = "MVSEC HDF5", "davis/left/events", "davis/left/image_raw", "xytp", SECOND

    def frame_times(self, file: h5py.File) -> NDArray[np.int64]:
        if f"{self.frames}_ts" in file:
            return super().frame_times(file)
        table, nearest = file[self.events], file[f"{self.frames}_event_inds"][:].ravel()
        return self._decode(np.array([table[index] for index in nearest.clip(0, len(table) - 1)])).t


class DddExportReader(_TableReader):
    format, events, frames, columns, unit = "DDD17/DDD20 export", "event", "frame", "txyp", 1000
