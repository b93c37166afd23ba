"""The Event-Camera Dataset's text folders: events.txt, and optionally images.txt and calib.txt."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.lens import unrectified
from evcolor_ros.core.stream import MAX_SIDE, Events, Frame, Item
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.recordings.readers.base import Reader, interleaved, read_picture, smallest_sensor, to_nanoseconds
from evcolor_ros.recordings.readers.text_table import TextTable, fields_of, is_number, open_text
from evcolor_ros.recordings.settings import TimeUnit

_UNITS = {"s": SECOND, "ms": MILLISECOND, "us": 1000, "ns": 1}
_COLUMN_NAMES = ({"t", "ts", "time", "timestamp", "timestamps"}, {"x"}, {"y"}, {"p", "pol", "polarity", "on"})
_LISTED_FRAME = re.compile(
    r"""["']?([-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)["']?[\s,;|]+["']?([^\s,;|"'].*?)["'\s,;|]*"""
)


class TextReader(Reader):
    format = "text"

    def __init__(self, path: Path, time_unit: TimeUnit | None) -> None:
        self._table, self._name = TextTable(path, columns=4), path.name
        heading = next((line.lower() for line in reversed(self._table.heading) if _column_order(line)), "")
        self._order = _column_order(heading) or [0, 1, 2, 3]
        require(
            max(self._order) < self._table.columns and (heading or self._table.columns == 4),
            f"{path.name} has {self._table.columns} columns, and no header that says which are t, x, y and p",
        )
        times = self._columns(next(iter(self._table)))[0]
        self._unit = _UNITS[time_unit or _named_unit(heading) or _event_unit(times, path.name)]

        self._frames = _listed_frames(path.with_name("images.txt"), self._unit)
        self.why_no_frames = None if self._frames else f"there is no images.txt beside {path.name} that lists frames"
        stated = [
            fields for line in self._table.heading if re.fullmatch(r"\d+ \d+", " ".join(fields := fields_of(line, 2)))
        ]
        if stated:
            self.size = int(stated[0][0]), int(stated[0][1])
        elif self._frames:
            height, width = read_picture(self._frames[0][1]).shape[:2]
            self.size = width, height
        else:
            self.size = smallest_sensor(self._packets())
        if (calibration := path.with_name("calib.txt")).is_file():
            fx, fy, cx, cy, *distortion = next(iter(TextTable(calibration, columns=9)))[0].tolist()
            self.intrinsics = unrectified(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), tuple(distortion))

    def __iter__(self) -> Iterator[Item]:
        frames = (Frame(t, read_picture(file), intrinsics=self.intrinsics) for t, file in self._frames)
        return interleaved(self._packets(), frames)

    def _packets(self) -> Iterator[Events]:
        for rows in self._table:
            t, x, y, polarity = self._columns(rows)
            yield Events(to_nanoseconds(t, self._unit), x, y, polarity)

    def _columns(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        columns = rows.T[self._order]
        place, polarity = columns[1:3], columns[3]
        fitting = np.all((place % 1 == 0) & (place >= 0) & (place < MAX_SIDE), axis=0) & np.isin(polarity, (-1, 0, 1))
        if not fitting.all():
            row = " ".join(f"{value:g}" for value in rows[fitting.argmin()])
            raise InputError(f"the row '{row}' of {self._name} is not t x y polarity. A header can name another order")
        return columns


def _column_order(line: str) -> list[int] | None:
    """Where a header puts time, x, y and polarity, if the line is one."""
    separator = r"[,;|\t]" if re.search(r"[,;|\t]", line) else r"\s+(?![(\[])"
    titles = [re.findall("[a-z]+", title) for title in re.split(separator, line.lower().strip("#% \n"))]
    order = [[i for i, words in enumerate(titles) if names.intersection(words)] for names in _COLUMN_NAMES]
    return [found[0] for found in order] if all(len(found) == 1 for found in order) else None


def _named_unit(heading: str) -> str | None:
    words = re.findall("[a-z]+", heading.replace("µ", "u").replace("μ", "u"))
    return next((word for word in words if word in _UNITS), None)


def _epoch_unit(time: float) -> str | None:
    """Only one unit puts a time between the years 2001 and 2065."""
    return next((name for name, unit in _UNITS.items() if 1e18 <= time * unit < 3e18), None)


def _event_unit(times: NDArray[np.float64], name: str) -> str:
    step = np.ptp(times) / len(times)
    if np.any(times % 1):
        unit = _epoch_unit(times[0]) or ("s" if step < 1e-3 or len(times) < 1000 else None)
    else:
        # A microsecond counter passes 10^9 after 17 minutes, so that is no sign of an epoch in seconds.
        in_thousands = len(times) > 10 and np.all((times + 1) % 1000 <= 2)
        unit = _epoch_unit(times[0]) if times[0] > 1e11 else None
        unit = unit or ("us" if not in_thousands and (1e-3 < step < 1e4 or len(times) < 1000) else None)
    if unit is None:
        raise InputError(
            f"the times in {name}, from {times[0]:.10g} to {times[-1]:.10g}, are not clearly seconds or microseconds. "
            "Give their unit with --time-unit"
        )
    return unit


def _listed_frames(path: Path, event_unit: int) -> list[tuple[int, Path]]:
    if not path.is_file():
        return []
    times, files = [], []
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            if listed := _LISTED_FRAME.fullmatch(line.strip()):
                times.append(float(listed[1].replace(",", ".")))
                files.append(path.parent / listed[2].replace("\\", "/"))
            elif fields := fields_of(line, 2):
                require(
                    not times and not is_number(fields[0]), f"line {number} of {path.name} is not a time and a file"
                )
    step = float(np.median(np.diff(sorted(times)))) if len(times) > 1 else None
    # The two files may differ in unit. Cameras take from a thousand frames a second to one in ten seconds.
    units = [unit for unit in (event_unit, SECOND, 1000) if step is None or MILLISECOND <= step * unit <= 10 * SECOND]
    require(units, f"the times in {path.name} are {step} apart, which is not clearly seconds or microseconds")
    return sorted(zip(to_nanoseconds(np.array(times), units[0]).tolist(), files, strict=True))
