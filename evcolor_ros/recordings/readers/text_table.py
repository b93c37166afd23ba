"""Tables of numbers in text files, however they were saved."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError

_BLOCK_CHARACTERS = 2**22
_MAX_HEADING_LINES = 100
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SEPARATORS = str.maketrans(",;|\"'\u2212", "     -")


def open_text(path: Path) -> IO[str]:
    return path.open(encoding="utf-8-sig", errors="replace")


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def fields_of(line: str, count: int) -> list[str]:
    """The fields of a line that should have `count` of them."""
    return _spaced(line, _has_decimal_comma(line, count)).partition("#")[0].split()


class TextTable:
    """Rows of at least `columns` numbers. The lines above the first such row are its heading."""

    def __init__(self, path: Path, columns: int) -> None:
        self._path = path
        self.heading: list[str] = []
        with open_text(path) as file:
            while (line := file.readline(1000)) and len(self.heading) < _MAX_HEADING_LINES:
                fields = fields_of(line, columns)
                if sum(map(is_number, fields)) >= columns - 1:  # A damaged first row is no heading.
                    self.columns = max(columns, len(fields)) if all(map(is_number, fields)) else columns
                    return
                self.heading.append(line)
        raise InputError(f"{path.name} has no rows of {columns} numbers")

    def __iter__(self) -> Iterator[NDArray[np.float64]]:
        with open_text(self._path) as file:
            for _ in self.heading:
                file.readline(1000)
            first_line, decimal_comma = len(self.heading) + 1, False
            while text := file.read(_BLOCK_CHARACTERS) + file.readline(1000):
                # "0;5;7;1" does not tell, so look at a few rows.
                decimal_comma |= any(_has_decimal_comma(line, self.columns) for line in text[:2000].split("\n")[:-1])
                if (spaced := _spaced(text, decimal_comma)).strip():
                    yield self._parse(spaced, first_line)
                first_line += text.count("\n")

    def _parse(self, text: str, first_line: int) -> NDArray[np.float64]:
        try:
            rows = np.loadtxt(io.StringIO(text), ndmin=2)
            return rows.reshape(len(rows), self.columns)
        except ValueError as error:
            for number, line in enumerate(text.split("\n"), first_line):
                fields = line.partition("#")[0].split()
                if fields and not (len(fields) == self.columns and all(map(is_number, fields))):
                    problem = f"line {number} of {self._path.name} is not {self.columns} numbers: {line[:60].strip()!r}"
                    raise InputError(problem) from error
            raise


def _has_decimal_comma(line: str, count: int) -> bool:
    """Whether the line has its `count` fields without its commas having to separate any."""
    fields = re.split(r'[;|\s]+|","', line.strip().strip(";"))
    return len(fields) == count and any(re.fullmatch(r'"?[-+]?\d+,\d+([eE][-+]?\d+)?"?', field) for field in fields)


def _spaced(text: str, decimal_comma: bool) -> str:
    return (text.replace('","', " ").replace(",", ".") if decimal_comma else text).translate(_SEPARATORS)
