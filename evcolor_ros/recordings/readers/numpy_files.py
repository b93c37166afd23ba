"""NumPy files: one of events, a folder of columns as EVREAL has, or one for each frame interval as Time Lens has.

NumPy can store pickled objects, which run code when they are loaded. Those are refused.
"""

import json
import math
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import MAX_SIDE, Events, Trigger
from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.recordings.readers.arrays import (
    SAMPLE_EVENTS,
    ArrayFile,
    ArrayReader,
    choose_event_group,
    to_pixel_coordinates,
)
from evcolor_ros.recordings.readers.base import PACKET_EVENTS, Reader
from evcolor_ros.recordings.readers.columns import Array, EventColumns, event_columns, find_event_groups, is_polarity
from evcolor_ros.recordings.readers.event_file import EventFileReader, frames_for
from evcolor_ros.recordings.readers.files import files_in, has_suffix
from evcolor_ros.recordings.readers.frame_list import FrameList, frames_in, given_frames, picture_source, pictures_in
from evcolor_ros.recordings.readers.sensor_size import Size
from evcolor_ros.recordings.readers.timestamps import UNITS, event_time_unit, to_nanoseconds
from evcolor_ros.recordings.settings import ReaderOptions

# HS-ERGB and BS-ERGB have their events mapped onto the frames, and store them in 1/32 pixel as uint16.
_SUBPIXELS = 32
_SKIP_BYTES = 2**20  # The longest single seek in a zipped array.
_MAX_OVERSHOOT = 4  # Coordinates more than this many frame widths out cannot be whole pixels.
_MAX_STRAY_SHARE = 0.25  # With more events than this beside the frames, these are another camera's.


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    if path.is_file():
        arrays = _open_arrays(path)
        if find_event_groups(arrays) or has_suffix(path, ".npz"):
            file = ArrayFile("NumPy arrays", arrays, can_seek=has_suffix(path, ".npy"))
            return ArrayReader(file, options, frames_for(path, options))
        path = path.parent  # This is one column of several.

    files = files_in(path, ".npz") or files_in(path, ".npy")
    is_event_folder = path.absolute().name.startswith("events")
    sequence_folder = path.absolute().parent if is_event_folder else path
    if all(file.stem[-1:].isdigit() for file in files):
        return _SequenceReader(files, sequence_folder, options)
    if has_suffix(files[0], ".npz"):
        require(len(files) == 1, f"it holds {len(files)} .npz files that are not numbered. Name one of them")
        return open_reader(files[0], options)

    arrays = {file.stem: _NpyArray(file) for file in files}
    metadata = path / "metadata.json"
    attributes = json.loads(metadata.read_bytes()) if metadata.is_file() else {}
    frames = given_frames(options.frames, options.frame_times) if options.frames else frames_in(sequence_folder)
    return ArrayReader(ArrayFile("NumPy arrays", arrays, attributes), options, frames)


class _SequenceReader(EventFileReader):
    """Numbered files, each with the events from one picture to the next."""

    format = "NumPy sequence"

    def __init__(self, files: list[Path], folder: Path, options: ReaderOptions) -> None:
        self._files = files
        first = self._first_with_events(files)
        first_times, polarity = first.read(slice(0, SAMPLE_EVENTS), "tp")
        require(is_polarity(polarity), "its polarities are neither 0 and 1 nor -1 and 1")
        last = self._first_with_events(files[::-1])
        last_time = last.time_at(len(last) - 1)

        if options.frames:
            frames: FrameList | None = given_frames(options.frames, options.frame_times)
        else:
            frames = frames_in(folder, allow_spare_pictures=True) or self._frames_between_files(folder, last_time)
        if options.time_unit:
            self._unit = UNITS[options.time_unit]
        else:
            frame_times = None if frames is None else frames.times
            usual_unit = None if frames is None else MICROSECOND  # Time Lens's.
            self._unit = event_time_unit(first_times, float(last_time), frame_times, usual_unit)

        middle = self._first_with_events(files[len(files) // 2 :] + files)
        frame_size = None if frames is None else frames.size()
        self._subpixels, self._frame_size = _coordinate_system([first, middle, last], frame_size)
        last_event_t = int(to_nanoseconds(np.ravel(last_time), self._unit)[0])
        super().__init__(options, frames, self._frame_size, self._unit, last_event_t)

    def events(self) -> Iterator[Events | Trigger]:
        return self._events_from_file(0)

    def events_from(self, t: Nanoseconds) -> Iterator[Events | Trigger]:
        if self.duration is None:  # The clock was reset.
            return self.events()
        later = bisect_left(range(len(self._files)), t, key=self._start_of_file)
        return self._events_from_file(max(later - 1, 0))

    def _start_of_file(self, index: int) -> Nanoseconds:
        """An empty file starts with the one before it."""
        columns = self._first_with_events(self._files[index::-1] + self._files)  # Backwards first, then forwards.
        return int(to_nanoseconds(np.ravel(columns.time_at(0)), self._unit)[0])

    def _events_from_file(self, first: int) -> Iterator[Events]:
        for file in self._files[first:]:
            columns = _columns_of(file)
            for row in range(0, len(columns), PACKET_EVENTS):
                t, x, y, polarity = columns.read(slice(row, row + PACKET_EVENTS))
                yield self._on_pixel_grid(to_nanoseconds(t, self._unit), x, y, polarity == 1)

    def _on_pixel_grid(self, t: NDArray[np.int64], x: NDArray[Any], y: NDArray[Any], on: NDArray[np.bool_]) -> Events:
        x = _in_pixels(x, self._subpixels)
        y = _in_pixels(y, self._subpixels)
        width, height = self._frame_size or (MAX_SIDE, MAX_SIDE)
        if min(x.min(), y.min()) >= 0 and x.max() < width and y.max() < height:
            return Events(t, x, y, on)
        # Mapped events can land beside the picture. Those within a pixel of it are moved onto its edge.
        near = (x >= -1) & (x <= width) & (y >= -1) & (y <= height)
        return Events(
            t[near],
            to_pixel_coordinates(x[near].clip(0, width - 1)),
            to_pixel_coordinates(y[near].clip(0, height - 1)),
            on[near],
        )

    def _frames_between_files(self, folder: Path, last_time: Any) -> FrameList | None:
        """With no list of times, each picture was taken where one file ends and the next begins."""
        pictures = pictures_in(folder)
        if not pictures:
            return None
        if len(pictures) != len(self._files) + 1:
            self.why_no_frames = (
                f"it has no timestamp.txt, and its {len(self._files)} event files do not lie between its "
                f"{len(pictures)} pictures. Give --frames and --frame-times"
            )
            return None
        starts = {index: columns.time_at(0) for index, columns in enumerate(map(_columns_of, self._files)) if columns}
        starts[len(self._files)] = last_time
        times = np.interp(np.arange(len(pictures)), list(starts), list(starts.values()))
        return FrameList(times, picture_source(pictures))

    @staticmethod
    def _first_with_events(files: list[Path]) -> EventColumns:
        columns = next(filter(len, map(_columns_of, files)), None)
        if columns is None:
            raise InputError("there are no events in it")
        return columns


def _coordinate_system(samples: list[EventColumns], frame_size: Size | None) -> tuple[int, Size | None]:
    """How many units make a pixel, and the frames' size if the events lie on them."""
    rows = [columns.read(slice(0, PACKET_EVENTS), "xy") for columns in samples]
    x, y = (np.concatenate(parts) for parts in zip(*rows, strict=True))
    width, height = frame_size or (MAX_SIDE, MAX_SIDE)
    beyond_any_sensor = np.maximum(x, y) >= MAX_SIDE
    far_beside_frames = (x > _MAX_OVERSHOOT * width) | (y > _MAX_OVERSHOOT * height)
    subpixels = _SUBPIXELS if np.mean(beyond_any_sensor | far_beside_frames) > _MAX_STRAY_SHARE else 1
    beside_frames = (_in_pixels(x, subpixels) > width) | (_in_pixels(y, subpixels) > height)
    return subpixels, frame_size if np.mean(beside_frames) <= _MAX_STRAY_SHARE else None


def _in_pixels(coordinates: NDArray[Any], subpixels: int) -> NDArray[Any]:
    if subpixels == 1:
        return np.rint(coordinates) if coordinates.dtype.kind == "f" else coordinates
    pixels = (coordinates.astype(np.int32) + subpixels // 2) // subpixels
    # Just left of or above the picture, uint16 has wrapped around.
    wrap = 2**16 // subpixels
    pixels[pixels >= wrap - 1] -= wrap
    return pixels


def _columns_of(file: Path) -> EventColumns:
    try:
        arrays = _open_arrays(file)
        return event_columns(arrays, choose_event_group(arrays, named=None))
    except (InputError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name}: {error}") from error


def _open_arrays(path: Path) -> dict[str, Array]:
    if has_suffix(path, ".npy"):
        return {path.stem: _NpyArray(path)}
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _NpzArray(archive, name) for name in names}


def _read_header(file: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """An array's shape, whether it is stored column by column, and its type."""
    require(
        file.read(6) == npy_format.MAGIC_PREFIX, f"{name} is not a NumPy array. It may be a pickle, which is refused"
    )
    read = npy_format.read_array_header_1_0 if file.read(2) == b"\x01\x00" else npy_format.read_array_header_2_0
    try:
        shape, by_columns, dtype = read(file)
    except Exception as error:  # The header is Python text, and fails in as many ways.
        raise InputError(f"the header of {name} is damaged") from error
    require(not dtype.hasobject, f"{name} holds pickled objects, which could run code. Save plain arrays instead")
    return shape, by_columns, dtype


class _NpyArray:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self.shape, by_columns, self.dtype = _read_header(file, path.name)
            self._data_start = file.tell()
        self._order: Any = "F" if by_columns else "C"
        needed = self._data_start + math.prod(self.shape) * self.dtype.itemsize
        require(path.stat().st_size >= needed, f"{path.name} is cut short")

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        if self._order == "C" and self.shape and isinstance(rows, slice):
            with self._path.open("rb") as file:
                return _read_rows(file, self._data_start, self.shape, self.dtype, rows)
        # A mapping that is kept would hold on to every page that was ever read.
        mapped = np.memmap(self._path, self.dtype, "r", self._data_start, self.shape, self._order)
        return np.array(mapped[rows])


class _NpzArray:
    """An array in a zip archive. Going back in it means unpacking it from its start again."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._file = archive.open(name)
        self.shape, self._by_columns, self.dtype = _read_header(self._file, name)
        self._data_start = self._file.tell()
        self._whole: NDArray[Any] | None = None

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        if self._by_columns or not self.shape or not isinstance(rows, slice):
            if self._whole is None:
                self._file.seek(0)
                self._whole = npy_format.read_array(self._file, allow_pickle=False)
            return self._whole[rows]
        return _read_rows(self._file, self._data_start, self.shape, self.dtype, rows)


def _read_rows(file: IO[bytes], data_start: int, shape: tuple[int, ...], dtype: np.dtype, rows: slice) -> NDArray[Any]:
    start, stop, _ = rows.indices(shape[0])
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    position = data_start + start * row_bytes
    if isinstance(file, zipfile.ZipExtFile):  # It would hold many megabytes of what it skips.
        for step in range(file.tell() if file.tell() <= position else 0, position, _SKIP_BYTES):
            file.seek(step)
    file.seek(position)
    return np.frombuffer(file.read((stop - start) * row_bytes), dtype).reshape(stop - start, *shape[1:])
