"""Finding files, and reading the text headers of binary ones."""

import io
import re
import zipfile
from pathlib import Path
from typing import IO, TypeVar, cast

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
SEPARATORS = " \t\r\f\v,;|\"'"
"""Any run of these separates two fields of a text file."""

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v", ".mpg", ".gif")

File = Path | zipfile.Path
"""A file or folder, on disk or inside a zip archive."""
SomeFile = TypeVar("SomeFile", bound=File)

_MAX_HEADER_LINE_BYTES = 100_000
_DECIMAL_NAME = re.compile(r"(?P<whole>\d+)(\.(?P<fraction>\d+))?(?P<suffix>\.\w+)")
_KEY_DIGITS = 20  # More than nanoseconds since 1970 have.
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def has_suffix(file: File, *suffixes: str) -> bool:
    return file.name.lower().endswith(suffixes)


def folder_of(file: File) -> File:
    return cast(File, file.parent)


def files_in(folder: SomeFile, *suffixes: str) -> list[SomeFile]:
    """The visible files with one of these suffixes. frame2 comes before frame10."""
    named = (file for file in folder.iterdir() if has_suffix(file, *suffixes) and not file.name.startswith("."))
    return sorted((file for file in named if file.is_file()), key=_numeric_order)  # type: ignore[misc]


def right_camera_name(name: str) -> str:
    """The name of the right camera's topic, array or file, given the left one's. Any other name is unchanged."""
    return re.sub(r"(?<![a-z])left(?![a-z])", "right", name)


def without_right_cameras(files: list[Path]) -> list[Path]:
    """Of a stereo pair of files, only the left one."""
    right_names = {right_camera_name(file.name) for file in files if right_camera_name(file.name) != file.name}
    return [file for file in files if file.name not in right_names]


def read_header(file: IO[bytes], marker: bytes, last_lines: tuple[str, ...]) -> list[str]:
    """The lines that begin with `marker`, without it. `file` is left at the first byte of data.

    Old files have none of the `last_lines`, and their data may begin with the marker by chance.
    """
    lines: list[str] = []
    while not lines or lines[-1].lower() not in last_lines:
        line = file.readline(_MAX_HEADER_LINE_BYTES)
        if not line.startswith(marker) or not line.endswith(b"\n") or _CONTROL_BYTES.search(line):
            file.seek(-len(line), io.SEEK_CUR)
            break
        lines.append(line.removeprefix(marker).decode(errors="replace").strip())
    return lines


def _numeric_order(file: File) -> str:
    """A key that pads every number to one length. A name that is a decimal number sorts as one: 0.15 before 0.2."""
    name = file.name
    decimal = _DECIMAL_NAME.fullmatch(name)
    if decimal:
        fraction = (decimal["fraction"] or "").ljust(_KEY_DIGITS, "0")
        name = f"{decimal['whole']}.{fraction}{decimal['suffix']}"
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_KEY_DIGITS), name)
