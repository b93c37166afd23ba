"""Text files of times: those at which frames are wanted, and those at which frames were taken."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.columns import COLUMN_NAMES
from evcolor_ros.recordings.readers.files import PICTURE_SUFFIXES, File
from evcolor_ros.recordings.readers.text_table import fields_of, is_number, open_text
from evcolor_ros.recordings.readers.timestamps import UNITS

_MAX_SECONDS = 9e9  # What 64 bits of nanoseconds hold.
_SHUFFLED_SHARE = 0.1  # If more of a list's steps go back in time, it is in no order. Fewer are resets of the clock.
_NAMED_ROW = re.compile(
    rf"""
    (?P<before> (?: ["']? [-+.\de]* \d ["']? [\s,;|]+ )* )  # Numbers.
    ["']? (?P<name> [^,;|"']+? (?:{"|".join(map(re.escape, PICTURE_SUFFIXES))}) )  # It may hold spaces.
    (?P<after> (?: [\s,;|"'] .* )? )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def read_times(path: Path) -> list[Nanoseconds]:
    """One time per line, in decimal seconds, below an optional heading. Returned in ascending order."""
    times: list[Nanoseconds] = []
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            fields = fields_of(line, 1)
            if not fields or (not times and _is_heading(fields)):
                continue
            require(
                len(fields) == 1 and is_number(fields[0]) and abs(float(fields[0])) < _MAX_SECONDS,
                f"Line {number} of {path} is not a time in seconds: {line.strip()[:40]!r}.",
            )
            times.append(round(Decimal(fields[0]) * SECOND))
    require(times, f"{path} holds no times.")
    return sorted(times)


@dataclass(frozen=True, eq=False)
class TimeList:
    file: File
    times: NDArray[Any]
    """As they are written."""
    names: list[str]
    """Of the pictures, if the list gives them."""
    unit: Nanoseconds | None = None
    """If the header names it."""
    exposures: NDArray[Any] | None = None
    exposure_unit: Nanoseconds | None = None


def read_time_list(file: File) -> TimeList:
    """A line for each frame, with its time and perhaps its number, its exposure and the name of its picture."""
    header, rows, names = _read_rows(file)
    if not rows:
        return TimeList(file, np.empty(0), [])
    columns = np.array(rows).T

    titles = [title for title in column_titles(header) if title]
    if names:
        titles = [title for title in titles if not {"file", "filename", "name", "path", "image"}.issuperset(title)]
    if len(titles) != len(columns):
        titles = []
    exposure_index = next((index for index, words in enumerate(titles) if "exposure" in words), None)
    named = [index for index, words in enumerate(titles) if set(COLUMN_NAMES["t"]).intersection(words)]
    named = [index for index in named if index != exposure_index]
    time_index = named[0] if named else _first_that_is_no_counter(columns)

    order = np.arange(len(rows))
    if names and np.count_nonzero(np.diff(columns[time_index]) < 0) > _SHUFFLED_SHARE * len(rows):
        order = np.argsort(columns[time_index], kind="stable")
    return TimeList(
        file,
        times=columns[time_index, order],
        names=[names[index] for index in order] if names else [],
        unit=named_unit(" ".join(titles[time_index])) if titles else None,
        exposures=None if exposure_index is None else columns[exposure_index, order],
        exposure_unit=None if exposure_index is None else named_unit(" ".join(titles[exposure_index])),
    )


def column_titles(header: str) -> list[list[str]]:
    """The words of each title in a header line."""
    separator = r"[,;|\t]" if re.search(r"[,;|\t]", header) else r"\s+(?![(\[])"
    return [_words(title) for title in re.split(separator, header.strip("#% \n"))]


def named_unit(text: str) -> Nanoseconds | None:
    return next((UNITS[word] for word in _words(text) if word in UNITS), None)


def _words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower().replace("µ", "u").replace("μ", "u"))


def _read_rows(file: File) -> tuple[str, list[list[float]], list[str]]:
    """The last line of the heading, the numbers of each row, and the pictures' names if there are any."""
    header = ""
    rows: list[list[float]] = []
    names: list[str] = []
    with open_text(file) as lines:
        for number, line in enumerate(lines, 1):
            named = None if line.lstrip().startswith("# ") else _NAMED_ROW.fullmatch(line.strip())
            numbers = f"{named['before']} {named['after']}" if named else line
            # In "0,5000,a.png" the comma separates. In "0,5 a.png" and "0,5;a.png" it is a decimal one.
            if re.search(r"[;\t|]|\d \S", line):
                numbers = re.sub(r"(?<=\d),(?=\d+(?:[\s;|\"]|$))", ".", numbers)
            fields = fields_of(numbers.replace(",", " "), count=1)
            if named:
                fields = [field for field in fields if not field.isalpha()]  # A remark.
            if not named and (not fields or (not rows and _is_heading(fields))):
                header = line if line.strip(" ,;\n") and not rows else header
                continue

            is_like_the_first = not rows or (len(fields) == len(rows[0]) and bool(named) == bool(names))
            if not (fields and all(map(is_number, fields)) and is_like_the_first):
                raise InputError(f"line {number} of {file.name} is not a frame's time: {line.strip()[:60]!r}")
            rows.append([float(field) for field in fields])
            if named:
                names.append(named["name"].strip().replace("\\", "/"))
    return header, rows, names


def _is_heading(fields: list[str]) -> bool:
    """A spreadsheet's error value, which `fields_of` marks with ?, is a time that cannot be read."""
    first = fields[0].lstrip("+-.")
    return not (first[:1].isdigit() or first.startswith("?") or first.lower() in ("nan", "n/a"))


def _first_that_is_no_counter(columns: NDArray[np.float64]) -> int:
    """A list may number its frames before it gives their times."""
    is_counter = len(columns) > 1 and columns[0, 0] % 1 == 0 and np.all(np.diff(columns[0]) == 1)
    return 1 if is_counter else 0
