"""Tables of numbers in text files, however they were saved."""

import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError
from evcolor_ros.recordings.readers.files import SEPARATORS, File, has_suffix

_BLOCK_CHARACTERS = 2**20
_MAX_LINE_CHARACTERS = 1000
_MAX_HEADING_LINES = 100
_SAMPLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SEPARATORS_TO_SPACES = str.maketrans(SEPARATORS, " " * len(SEPARATORS))
# What a spreadsheet writes for a cell that it cannot show. These begin like a comment, but are data.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z][A-Z/0]+[!?]|#+(?=[\"']?[,;\t]))")
_TWO_WHOLE_NUMBERS = re.compile(r"""["']?\d+[\s,;|"']+\d+[\s,;|"']*""")  # A sensor's width and height.
_MISSING_VALUE = re.compile(r"(?i)n/?a|nan|null|none|\?.*")


@contextmanager
def open_text(file: File) -> Iterator[IO[str]]:
    with ExitStack() as stack:
        binary: Any = stack.enter_context(file.open("rb"))
        if has_suffix(file, ".gz"):
            binary = stack.enter_context(gzip.open(binary))
        yield io.TextIOWrapper(binary, encoding="utf-8-sig", errors="replace")


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def fields_of(line: str, count: int) -> list[str]:
    """The fields of a line that should have `count` of them, or more."""
    return _spaced(line, _has_decimal_comma(line, count)).partition("#")[0].split()


class TextTable:
    """Rows of at least `min_numbers` numbers. The lines above the first row are its heading."""

    def __init__(self, file: File, min_numbers: int) -> None:
        self._file = file
        with open_text(file) as text:
            lines = [text.readline(_MAX_LINE_CHARACTERS) for _ in range(_MAX_HEADING_LINES + _SAMPLE_ROWS)]
        # For each line, which of its fields are numbers.
        patterns = [
            () if line.startswith("%") else tuple(map(is_number, fields_of(line, min_numbers))) for line in lines
        ]
        rows = [pattern for pattern in patterns if sum(pattern) >= min_numbers - 1]
        if not rows:
            raise InputError(f"{file.name} has no rows of {min_numbers} numbers")

        whole_rows = Counter(pattern for pattern in rows if sum(pattern) >= min_numbers)
        self._is_numeric = max(whole_rows, key=whole_rows.__getitem__, default=(True,) * min_numbers)
        self.columns = len(self._is_numeric)
        self._decimal_comma = any(_has_decimal_comma(line, self.columns) for line in lines)

        first_row = patterns.index(rows[0])
        first_row = next((row for row in range(first_row) if self._is_damaged_row(lines[row])), first_row)
        self.heading = lines[:first_row]

    def __iter__(self) -> Iterator[NDArray[np.float64]]:
        """Blocks of shape (rows, columns). A column of words is NaN."""
        # Imported here because it loads Numba, which recordings with no text need not wait for.
        from evcolor_ros.recordings.readers.text_numbers import NO_BAD_LINE, parse_rows

        with open_text(self._file) as file:
            for _ in self.heading:
                file.readline(_MAX_LINE_CHARACTERS)
            line_number = len(self.heading) + 1
            decimal_comma = self._decimal_comma
            for text in iter(lambda: file.read(_BLOCK_CHARACTERS) + file.readline(_MAX_LINE_CHARACTERS), ""):
                # "0;5;7;1" does not tell, so keep looking.
                decimal_comma |= _has_decimal_comma(text[:_MAX_LINE_CHARACTERS].partition("\n")[0], self.columns)
                rows, line_count, bad_line = parse_rows(_with_plain_numbers(text, decimal_comma), self._is_numeric)
                if bad_line != NO_BAD_LINE:
                    line = text.split("\n")[bad_line].strip()
                    cause = f"is not {sum(self._is_numeric)} numbers: {line[:60]!r}"
                    raise InputError(f"line {line_number + bad_line} of {self._file.name} {cause}")
                if len(rows):
                    yield rows
                line_number += line_count

    def _is_damaged_row(self, line: str) -> bool:
        """Whether a line above the first whole row is a row with unreadable cells, and no title or header."""
        if line.startswith("%") or not fields_of(line, self.columns) or _TWO_WHOLE_NUMBERS.fullmatch(line):
            return False
        cells = re.split(r"[;|\t]" if self._decimal_comma else r"[,;|\t]", line)
        is_delimited = len(cells) > 1
        cells = [_spaced(cell, self._decimal_comma).strip() for cell in (cells if is_delimited else line.split())]
        # One number among words that spaces separate is more likely a title.
        has_numbers = sum(map(is_number, cells)) >= (1 if is_delimited else 2)
        return len(cells) == self.columns and (has_numbers or all(map(_MISSING_VALUE.fullmatch, cells)))


def _has_decimal_comma(line: str, count: int) -> bool:
    """Whether the line has `count` fields or more without its commas having to separate any."""
    fields = re.split(r'[;|\s]+|","', line.strip().strip(";"))
    return len(fields) >= count and any(re.fullmatch(r'"?[-+]?\d+,\d+([eE][-+]?\d+)?"?', field) for field in fields)


def _spaced(text: str, decimal_comma: bool) -> str:
    return _with_plain_numbers(text, decimal_comma).translate(_SEPARATORS_TO_SPACES)


def _with_plain_numbers(text: str, decimal_comma: bool) -> str:
    """The text with its numbers as Python writes them."""
    if "#" in text:
        text = _SPREADSHEET_ERROR.sub(lambda error: error[0].replace("#", "?"), text)
    if "T" in text or "F" in text:
        text = text.replace("True", "1").replace("TRUE", "1").replace("False", "0").replace("FALSE", "0")
    if decimal_comma:
        text = text.replace('","', " ").replace(",", ".")
    return text.replace("\N{MINUS SIGN}", "-")
