"""Recordings that are a set of named arrays, as in an HDF5 file or a folder of NumPy files.

Every dataset has a layout of its own. The events, the frames, their units and the sensor's size are found by the
arrays' names and shapes.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from posixpath import dirname, join
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import MAX_SIDE, Events, Intrinsics, Trigger
from evcolor_ros.core.units import MICROSECOND, SECOND, Nanoseconds
from evcolor_ros.recordings.readers.array_frames import MissingFrames, find_frames
from evcolor_ros.recordings.readers.base import PACKET_EVENTS, Reader
from evcolor_ros.recordings.readers.columns import Array, event_columns, find_event_groups, is_polarity
from evcolor_ros.recordings.readers.event_file import EventFileReader
from evcolor_ros.recordings.readers.files import right_camera_name
from evcolor_ros.recordings.readers.frame_list import FrameList
from evcolor_ros.recordings.readers.intrinsics import stored_intrinsics
from evcolor_ros.recordings.readers.sensor_size import Size
from evcolor_ros.recordings.readers.timestamps import UNITS, event_time_unit, row_before, to_nanoseconds
from evcolor_ros.recordings.settings import ReaderOptions

SAMPLE_EVENTS = 10_000
"""How many events are looked at to tell their unit and their kind of polarity."""

_TRIGGERS = "EXT_TRIGGER/events"  # Metavision's.


class _Layout(NamedTuple):
    """What is known about a published layout, for where its values leave something open."""

    name: str
    unit: Nanoseconds | None
    column_order: str = "txyp"


# By the name of an array that only this layout has.
_LAYOUTS = {
    "davis/left/events": _Layout("MVSEC HDF5", SECOND, "xytp"),
    "event": _Layout("DDD17/DDD20 export", MICROSECOND),
    "frame_idx": _Layout("v2e HDF5", MICROSECOND),
    "CD/events": _Layout("Metavision HDF5", MICROSECOND),
    "prophesee/left/t": _Layout("M3ED", MICROSECOND),
    "ms_to_idx": _Layout("HDF5 in DSEC's layout", MICROSECOND),
    "t_offset": _Layout("HDF5 in DSEC's layout", MICROSECOND),
    "events/ts": _Layout("event_utils HDF5", SECOND),
    "events_ts": _Layout("EVREAL", SECOND),
}


@dataclass(frozen=True)
class ArrayFile:
    kind: str
    """The format's name, for a layout that has none."""
    arrays: Mapping[str, Array]
    """By path, such as events/t."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Small values, by path."""
    can_seek: bool = True
    """Whether any row can be read without those before it."""


class ArrayReader(EventFileReader):
    def __init__(
        self,
        file: ArrayFile,
        options: ReaderOptions,
        frames: FrameList | None = None,
        size: Size | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> None:
        """`frames`, `size` and `intrinsics` are what is known from outside the arrays."""
        self._file = file
        self._options = options
        layout = next((_LAYOUTS[name] for name in _LAYOUTS if name in file.arrays), _Layout(file.kind, None))
        self.format = layout.name
        self._group = choose_event_group(file.arrays, options.events_topic)
        self._columns = event_columns(file.arrays, self._group, layout.column_order)
        require(len(self._columns), "there are no events in it")
        self.intrinsics = intrinsics or stored_intrinsics(file.arrays, self._group) or Intrinsics()

        stored_offset = self._value("t_offset")
        offset = np.zeros(1, np.int64) if stored_offset is None else np.ravel(stored_offset)
        if options.frames is None:
            try:
                frames = find_frames(file.arrays, self._group, self._columns, offset[0], options) or frames
            except MissingFrames as missing:
                self.why_no_frames = None if frames else str(missing)

        first_times, polarity = self._columns.read(slice(0, SAMPLE_EVENTS), "tp")
        require(is_polarity(polarity), "its polarities are neither 0 and 1 nor -1 and 1")
        last_time = np.ravel(self._columns.time_at(len(self._columns) - 1))
        if options.time_unit:
            self._unit = UNITS[options.time_unit]
        else:
            frame_times = None if frames is None else frames.times
            self._unit = event_time_unit(first_times, float(last_time[0]), frame_times, layout.unit)
        self._offset = int(to_nanoseconds(offset, self._unit)[0])
        last_event_t = int(to_nanoseconds(last_time, self._unit)[0]) + self._offset
        super().__init__(options, frames, size or self._stated_size(), self._unit, last_event_t)

    def events(self) -> Iterator[Events | Trigger]:
        return self._events_from_row(0)

    def events_from(self, t: Nanoseconds) -> Iterator[Events | Trigger]:
        if not self._file.can_seek:
            return self.events()
        return self._events_from_row(row_before(t, len(self._columns), self._stamp_at))

    @cached_property
    def right_camera(self) -> Reader | None:
        return self._right_camera_in_file()

    def _right_camera_in_file(self) -> Reader | None:
        group = right_camera_name(self._group)
        if group == self._group or group not in find_event_groups(self._file.arrays):
            return None
        options = replace(self._options, events_topic=group, keyframes_topic=None, frames=None, frame_times=None)
        return ArrayReader(self._file, options)

    def _events_from_row(self, first_row: int) -> Iterator[Events | Trigger]:
        triggers = self._triggers()
        next_trigger = 0
        for row in range(first_row, len(self._columns), PACKET_EVENTS):
            t, x, y, polarity = self._columns.read(slice(row, row + PACKET_EVENTS))
            stamps = to_nanoseconds(t, self._unit)
            if self._offset:
                stamps += self._offset
            while next_trigger < len(triggers) and triggers[next_trigger].t <= stamps[-1]:
                if first_row == 0 or row > first_row or triggers[next_trigger].t >= stamps[0]:
                    yield triggers[next_trigger]
                next_trigger += 1
            yield Events(stamps, to_pixel_coordinates(x), to_pixel_coordinates(y), polarity == 1)
        yield from triggers[next_trigger:]

    def _triggers(self) -> list[Trigger]:
        if _TRIGGERS not in self._file.arrays:
            return []
        table = self._file.arrays[_TRIGGERS][:]
        stamps = to_nanoseconds(table["t"], self._unit) + self._offset
        return list(map(Trigger, stamps.tolist(), (table["p"] > 0).tolist(), table["id"].tolist()))

    def _stamp_at(self, row: int) -> Nanoseconds:
        return int(to_nanoseconds(np.ravel(self._columns.time_at(row)), self._unit)[0]) + self._offset

    def _value(self, name: str) -> Any:
        """An attribute or a small array, of the events' group or of the nearest group above it."""
        group = self._group
        while True:
            path = join(group, name)
            if path in self._file.attributes:
                return self._file.attributes[path]
            if path in self._file.arrays and np.prod(self._file.arrays[path].shape) <= 2:
                return self._file.arrays[path][()]
            if not group:
                return None
            group = dirname(group)

    def _stated_size(self) -> Size | None:
        width, height = self._value("width"), self._value("height")
        if width is not None and height is not None:
            return int(np.ravel(width)[0]), int(np.ravel(height)[0])
        geometry = re.search(r"(\d+)x(\d+)", str(self._value("geometry")))  # Metavision.
        if geometry:
            return int(geometry[1]), int(geometry[2])
        resolution = self._value("calib/resolution")  # M3ED, from Kalibr.
        if resolution is not None:
            return int(resolution[0]), int(resolution[1])
        shape = self._value("sensor_resolution")  # event_utils and EVREAL: rows first.
        if shape is not None and np.size(shape) >= 2:
            return int(shape[1]), int(shape[0])
        return None


def choose_event_group(arrays: Mapping[str, Array], named: str | None) -> str:
    groups = find_event_groups(arrays)
    if not groups:
        names = ", ".join(list(arrays)[:8]) or "no arrays"
        raise InputError(f"it has no arrays named t, x, y and p, and no table named events. It holds {names}")
    if named:
        chosen = [group for group in groups if named.strip("/") in (group, dirname(group))]
        require(chosen, f"there are no events at {named}, only at {', '.join(groups)}")
    else:
        chosen = [group for group in groups if right_camera_name(group) != group] or groups
    require(
        len(chosen) == 1,
        f"it has {len(chosen)} sets of events: {', '.join(chosen[:8])}. Choose one with --events-topic",
    )
    return chosen[0]


def to_pixel_coordinates(coordinates: NDArray[Any]) -> NDArray[np.uint16]:
    if coordinates.dtype.kind == "f":
        coordinates = np.rint(coordinates)
    elif coordinates.dtype.itemsize == 2:
        coordinates = np.ascontiguousarray(coordinates, np.uint16)  # A negative one becomes too large.
    is_negative = coordinates.dtype.kind != "u" and not coordinates.min(initial=0) >= 0
    require(
        not is_negative and coordinates.max(initial=0) < MAX_SIDE,
        f"some of its event coordinates are not between 0 and {MAX_SIDE - 1}",
    )
    return coordinates.astype(np.uint16, copy=False)
