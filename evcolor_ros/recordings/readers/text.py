"""Events as text, one to a line, in a plain, zipped or gzipped file.

The Event-Camera Dataset's images.txt and calib.txt are read if they lie beside it.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import MAX_SIDE, Events, Trigger
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.columns import COLUMN_NAMES, infer_column_order
from evcolor_ros.recordings.readers.event_file import EventFileReader
from evcolor_ros.recordings.readers.files import File, folder_of, has_suffix
from evcolor_ros.recordings.readers.frame_list import FrameList, frames_in, given_frames
from evcolor_ros.recordings.readers.intrinsics import pinhole_intrinsics
from evcolor_ros.recordings.readers.sensor_size import Size
from evcolor_ros.recordings.readers.text_table import TextTable, fields_of
from evcolor_ros.recordings.readers.time_lists import column_titles, named_unit
from evcolor_ros.recordings.readers.timestamps import UNITS, event_time_unit, to_nanoseconds
from evcolor_ros.recordings.settings import ReaderOptions

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    return TextReader(_events_in_archive(path) if has_suffix(path, ".zip") else path, options)


class TextReader(EventFileReader):
    format = "text"

    def __init__(self, file: File, options: ReaderOptions) -> None:
        self._name = file.name
        self._table = TextTable(file, min_numbers=4)
        first_rows = next(iter(self._table))
        header = next((line for line in reversed(self._table.heading) if _named_order(line)), "")
        self._order = self._column_order(header, first_rows)
        first_times, x, y, _ = self._columns(first_rows)

        frames = _frames_of(file, options)
        unit = UNITS[options.time_unit] if options.time_unit else named_unit(header)
        self._unit = unit or event_time_unit(first_times, last_time=None, frame_times=None, usual_unit=None)

        calibration = folder_of(file) / "calib.txt"
        if calibration.is_file():
            values = next(iter(TextTable(calibration, min_numbers=9)))[0].tolist()
            self.intrinsics = pinhole_intrinsics(values[:4], values[4:])

        size = _stated_size(self._table.heading)
        if size is not None:
            require(
                x.max() < size[0] and y.max() < size[1],
                f"{file.name} begins with the size {size[0]}x{size[1]}, but has events outside it",
            )
        super().__init__(options, frames, size, self._unit)

    def events(self) -> Iterator[Events | Trigger]:
        for rows in self._table:
            t, x, y, polarity = self._columns(rows)
            yield Events(to_nanoseconds(t, self._unit), x, y, polarity)

    def _column_order(self, header: str, rows: NDArray[np.float64]) -> list[int]:
        """Where t, x, y and polarity are."""
        usual = [0, 1, 2, 3]
        named = _named_order(header)
        # A comment may describe the columns in a sentence, whose words are not the columns.
        if named and max(named) < self._table.columns:
            return named
        order = infer_column_order(rows, usual)
        if order is None:
            require(
                self._table.columns == 4,
                f"{self._name} has {self._table.columns} columns, and no header that says which are t, x, y and p",
            )
        return order or usual

    def _columns(self, rows: NDArray[np.float64]) -> list[NDArray[Any]]:
        t, x, y, polarity = (np.ascontiguousarray(rows[:, index]) for index in self._order)
        is_event = np.isfinite(t) & ((polarity == 0) | (np.abs(polarity) == 1))
        for coordinate in (x, y):
            is_event &= (coordinate == np.floor(coordinate)) & (coordinate >= 0) & (coordinate < MAX_SIDE)
        if not is_event.all():
            row = " ".join(f"{value:g}" for value in rows[is_event.argmin()])
            raise InputError(f"the row '{row}' of {self._name} is not t x y polarity. A header can name another order")
        return [t, x, y, polarity]


def _events_in_archive(path: Path) -> zipfile.Path:
    archive = zipfile.ZipFile(path)
    files = [zipfile.Path(archive, name) for name in archive.namelist()]
    files = [file for file in files if has_suffix(file, *_TEXT_SUFFIXES) and not file.name.startswith(".")]
    files = [file for file in files if file.name.lower().startswith("events.")] or files
    require(files, "it holds no text file of events. Unzip it, and give what it holds")
    require(len(files) == 1, f"it holds {len(files)} text files that may be events. Unzip it, and give one of them")
    return files[0]


def _frames_of(file: File, options: ReaderOptions) -> FrameList | None:
    if options.frames is not None:
        return given_frames(options.frames, options.frame_times)
    is_dataset = file.name.lower().startswith("events.") or (folder_of(file) / "images.txt").is_file()
    return frames_in(folder_of(file)) if is_dataset else None


def _named_order(line: str) -> list[int] | None:
    """Where a header puts t, x, y and polarity, if the line is one."""
    titles = column_titles(line)
    order = []
    for names in COLUMN_NAMES.values():
        found = [index for index, words in enumerate(titles) if set(names).intersection(words)]
        if len(found) != 1:
            return None
        order.append(found[0])
    return order if len(set(order)) == 4 else None


def _stated_size(heading: list[str]) -> Size | None:
    """From a line of two whole numbers, as E2VID has, or from Metavision's %geometry:1280,720."""
    for line in heading:
        sides = re.fullmatch(r"(?:% ?geometry:? ?)?(\d+)[ x](\d+)", " ".join(fields_of(line, 2)))
        if sides:
            return int(sides[1]), int(sides[2])
    return None
