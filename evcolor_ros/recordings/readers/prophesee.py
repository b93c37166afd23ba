"""Prophesee's files: RAW in EVT 2.0, 2.1 and 3.0, and DAT. Each is a header of lines that begin with %, then words."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evcolor_ros.codecs.evt3 import Evt3
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Trigger
from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.event_file import EventFileReader, frames_for
from evcolor_ros.recordings.readers.evt2 import Evt2
from evcolor_ros.recordings.readers.files import has_suffix, read_header
from evcolor_ros.recordings.readers.sensor_size import Size
from evcolor_ros.recordings.readers.timestamps import row_before
from evcolor_ros.recordings.settings import ReaderOptions

_ENCODINGS = {"2.0": "EVT2", "2.1": "EVT21", "3.0": "EVT3"}  # Older files give only the version.
_WORD_TYPES = {"EVT2": "<u4", "EVT21": "<u8", "EVT3": "<u2"}
# Older files name their camera's plugin, but not its size.
_PLUGIN_SIZES = {"_gen3": (640, 480), "_gen4": (1280, 720), "_imx636": (1280, 720), "_genx320": (320, 320)}

_DAT_RECORD = np.dtype([("microseconds", "<u4"), ("address", "<u4")])
_DAT_EVENT_TYPES = (0, 12)  # "2D" and "CD". The others are triggers and optical flow.


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    return DatReader(path, options) if has_suffix(path, ".dat") else RawReader(path, options)


class _Header:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            lines = read_header(file, b"% ", last_lines=("end",))
            self.data_start = file.tell()
        require(lines, "it does not begin with a Prophesee header")

        # A line is a name and a value. That of `format` has more fields, as in EVT3;height=720;width=1280.
        self.fields: dict[str, str] = {}
        for line in lines:
            name, _, value = line.partition(" ")
            value, *extras = value.strip().split(";")
            self.fields[name.lower()] = value
            for extra in extras:
                extra_name, _, extra_value = extra.partition("=")
                self.fields[extra_name] = extra_value

    def sensor_size(self) -> Size | None:
        geometry = self.fields.get("geometry") or f"{self.fields.get('width')}x{self.fields.get('height')}"
        sides = re.fullmatch(r"(\d+)x(\d+)", geometry)
        if sides:
            return int(sides[1]), int(sides[2])
        plugin = self.fields.get("plugin_name", "")
        return next((size for name, size in _PLUGIN_SIZES.items() if name in plugin), None)


class RawReader(EventFileReader):
    format = "Prophesee RAW"

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._path = path
        self._header = _Header(path)
        version = self._header.fields.get("evt", "")
        self._encoding = self._header.fields.get("format") or _ENCODINGS.get(version, version)
        require(self._encoding, "its header does not say how the events are encoded. It needs a line like % evt 3.0")
        require(self._encoding in _WORD_TYPES, f"its encoding {self._encoding} is not EVT 2.0, 2.1 or 3.0")
        super().__init__(options, frames_for(path, options), self._header.sensor_size())

    def events(self) -> Iterator[Events | Trigger]:
        decoder = Evt3() if self._encoding == "EVT3" else Evt2(self._header.fields.get("endianness"))
        for words in self.read_blocks(self._path, self._header.data_start, np.dtype(_WORD_TYPES[self._encoding])):
            events, triggers = decoder.decode(words)
            for trigger in triggers:
                before, events = events.split(trigger.t)
                yield before
                yield trigger
            yield events


class DatReader(EventFileReader):
    format = "Prophesee DAT"

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._path = path
        self._header = _Header(path)
        with path.open("rb") as file:
            file.seek(self._header.data_start)
            event_type, record_bytes = file.read(2).ljust(2, b"\0")
        require(
            event_type in _DAT_EVENT_TYPES and record_bytes == _DAT_RECORD.itemsize,
            f"it holds records of type {event_type} and {record_bytes} bytes, which are not a camera's events",
        )
        self._data_start = self._header.data_start + 2
        # The bits of x and y, after which comes the polarity.
        self._x_bits, self._y_bits = (9, 8) if self._header.fields.get("version") in ("0", "1") else (14, 14)
        super().__init__(options, frames_for(path, options), self._header.sensor_size())

    def events(self) -> Iterator[Events | Trigger]:
        return self._events_from_record(0)

    def events_from(self, t: Nanoseconds) -> Iterator[Events | Trigger]:
        count = (self._path.stat().st_size - self._data_start) // _DAT_RECORD.itemsize
        microseconds = np.memmap(self._path, _DAT_RECORD, "r", self._data_start, (count,))["microseconds"]
        return self._events_from_record(row_before(t, count, lambda row: int(microseconds[row]) * MICROSECOND))

    def _events_from_record(self, first: int) -> Iterator[Events]:
        for records in self.read_blocks(self._path, self._data_start + first * _DAT_RECORD.itemsize, _DAT_RECORD):
            addresses = np.ascontiguousarray(records["address"])
            x = addresses.astype(np.uint16) & np.uint16((1 << self._x_bits) - 1)
            y = (addresses >> self._x_bits).astype(np.uint16) & np.uint16((1 << self._y_bits) - 1)
            is_on = addresses & (1 << (self._x_bits + self._y_bits)) != 0
            yield Events(np.multiply(records["microseconds"], MICROSECOND, dtype=np.int64), x, y, is_on)
