"""Lines of text to numbers. A text file's reading time goes here, and `numpy.loadtxt` is several times slower."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.recordings.readers.files import SEPARATORS

_NEWLINE, _COMMENT, _POINT, _PLUS, _MINUS, _ZERO, _SMALL_E, _CAPITAL_E = b"\n#.+-0eE"
_ENDS_FIELD = np.array([chr(byte) in SEPARATORS + "\n#" for byte in range(256)])
_POWERS_OF_TEN = 10.0 ** np.arange(300)
_FULL_MANTISSA = 10**17  # With one more digit it still fits 64 bits, and holds more than a float does.
_EXACT_IN_FLOAT = 2**53
NO_BAD_LINE = -1

# How far into a number a field has come, in the order in which the parts follow each other.
_START, _SIGN, _WHOLE, _BARE_POINT, _FRACTION, _EXPONENT_MARK, _EXPONENT_SIGN, _EXPONENT, _WORD = range(9)


class _Field(NamedTuple):
    """What has been read of a field: sign * mantissa * 10^(shift + exponent_sign * exponent)."""

    state: int
    sign: int
    mantissa: int
    shift: int
    exponent_sign: int
    exponent: int


_EMPTY_FIELD = _Field(_START, 1, 0, 0, 1, 0)


def parse_rows(text: str, is_numeric: tuple[bool, ...]) -> tuple[NDArray[np.float64], int, int]:
    """Blank lines and comments are passed over. A column that is not numeric is NaN.

    Returns the numbers as (rows, columns), how many lines there were, and the index of the first line that has another
    number of fields or a word in a numeric column.
    """
    characters = np.frombuffer(f"{text}\n".encode(), np.uint8)
    line_count = int(np.count_nonzero(characters == _NEWLINE))
    columns = np.empty((len(is_numeric), line_count))
    row_count, bad_line = _parse(characters, np.array(is_numeric), columns)
    return columns[:, :row_count].T, line_count - 1, bad_line


@kernel(error_model="numpy")
def _parse(text: NDArray[np.uint8], is_numeric: NDArray[np.bool_], columns: NDArray[np.float64]) -> tuple[int, int]:
    """One pass over `text`, which ends in a newline. Handing it to a helper for each field would double the time."""
    line = 0
    row = 0
    column = 0
    in_comment = False
    field = _EMPTY_FIELD
    for character in text:
        if character != _NEWLINE and in_comment:
            continue
        if not _ENDS_FIELD[character]:
            field = _with_character(field, character)
            continue

        if field.state != _START:
            value = _value_of(field)
            if column == len(columns) or (is_numeric[column] and np.isnan(value)):
                return row, line
            columns[column, row] = value if is_numeric[column] else np.nan
            column += 1
            field = _EMPTY_FIELD
        in_comment = character == _COMMENT
        if character == _NEWLINE:
            if 0 < column < len(columns):
                return row, line
            row += column > 0
            column = 0
            line += 1
    return row, NO_BAD_LINE


@kernel(error_model="numpy", forceinline=True)
def _with_character(field: _Field, character: int) -> _Field:
    state, sign, mantissa, shift, exponent_sign, exponent = field
    digit = character - _ZERO
    is_sign = character in (_PLUS, _MINUS)
    if 0 <= digit <= 9 and state <= _FRACTION:
        state = _WHOLE if state <= _WHOLE else _FRACTION
        if mantissa < _FULL_MANTISSA:
            mantissa = 10 * mantissa + digit
            shift -= state == _FRACTION
        else:
            shift += state == _WHOLE
    elif 0 <= digit <= 9 and state <= _EXPONENT:
        state = _EXPONENT
        exponent = min(10 * exponent + digit, 2 * len(_POWERS_OF_TEN))
    elif character == _POINT and state <= _WHOLE:
        state = _FRACTION if state == _WHOLE else _BARE_POINT
    elif is_sign and state == _START:
        state = _SIGN
        sign = -1 if character == _MINUS else 1
    elif character in (_SMALL_E, _CAPITAL_E) and state in (_WHOLE, _FRACTION):
        state = _EXPONENT_MARK
    elif is_sign and state == _EXPONENT_MARK:
        state = _EXPONENT_SIGN
        exponent_sign = -1 if character == _MINUS else 1
    else:
        state = _WORD
    return _Field(state, sign, mantissa, shift, exponent_sign, exponent)


@kernel(error_model="numpy", forceinline=True)
def _value_of(field: _Field) -> float:
    """NaN if it is no number."""
    power = field.shift + field.exponent_sign * field.exponent
    if field.state not in (_WHOLE, _FRACTION, _EXPONENT) or abs(power) >= len(_POWERS_OF_TEN):
        return np.nan
    scale = _POWERS_OF_TEN[abs(power)]
    if power >= 0:
        return field.sign * field.mantissa * scale
    if field.mantissa < _EXACT_IN_FLOAT or scale > _FULL_MANTISSA:
        return field.sign * field.mantissa / scale
    # Seconds since 1970 need every bit of a float to keep their microseconds, so round only once.
    whole, fraction = divmod(field.mantissa, int(scale))
    return field.sign * (whole + fraction / scale)
