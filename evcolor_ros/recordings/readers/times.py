"""A text file of times at which frames are wanted."""

from decimal import Decimal
from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.text_table import fields_of, is_number, open_text


def read_times(path: Path) -> list[Nanoseconds]:
    """One time per line, in decimal seconds, below an optional heading. Returned in ascending order."""
    times: list[Nanoseconds] = []
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            fields = fields_of(line, 1)
            if not fields or not (times or fields[0].lstrip("+-.")[:1].isdigit()):
                continue
            problem = f"Line {number} of {path} is not a time in seconds: {line.strip()[:40]!r}."
            require(len(fields) == 1 and is_number(fields[0]) and abs(float(fields[0])) < 9e9, problem)
            times.append(round(Decimal(fields[0]) * SECOND))
    require(times, f"{path} holds no times.")
    return sorted(times)
