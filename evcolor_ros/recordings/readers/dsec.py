"""DSEC: events in HDF5, and the frames of a separate colour camera as PNG files."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers the Blosc filter)
import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item
from evcolor_ros.recordings.readers.base import PACKET_EVENTS, Reader, interleaved, read_picture


class DsecReader(Reader):
    """`path` is SEQUENCE/events/SIDE/events.h5. The frames are looked for under SEQUENCE/images."""

    format = "DSEC"
    size = (640, 480)

    def __init__(self, path: Path) -> None:
        self._path = path
        side = path.absolute().parent
        images = side.parent.parent / "images"
        self._pictures = sorted((images / side.name / "rectified").glob("*.png"))
        self._times = np.loadtxt(images / "timestamps.txt", np.int64, ndmin=1).tolist() if self._pictures else []
        require(len(self._times) == len(self._pictures), f"{images} has not one timestamp for each picture")
        self.why_no_frames = None if self._pictures else f"there are no frames in {images / side.name / 'rectified'}"
        with h5py.File(path) as file:
            times = file["events/t"]
            self.duration = (int(times[-1]) - int(times[0])) * 1000 if len(times) else 0

    def __iter__(self) -> Iterator[Item]:
        frames = (Frame(t * 1000, read_picture(file)) for t, file in zip(self._times, self._pictures, strict=True))
        return interleaved(self._packets(), frames)

    def _packets(self) -> Iterator[Events]:
        with h5py.File(self._path) as file:
            offset = int(file["t_offset"][()]) if "t_offset" in file else 0
            columns = [file[f"events/{name}"] for name in "txyp"]
            for start in range(0, len(columns[0]), PACKET_EVENTS):
                t, x, y, polarity = (column[start : start + PACKET_EVENTS] for column in columns)
                yield Events((t.astype(np.int64) + offset) * 1000, x, y, polarity)
