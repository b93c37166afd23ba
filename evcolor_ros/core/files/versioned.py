"""Versioned safetensors files: named arrays and text, with nothing that can run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import atomic_output

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int

    def save(self, path: Path, arrays: Arrays, notes: dict[str, str], overwrite: bool) -> None:
        with atomic_output(path, overwrite) as draft:
            draft.write_bytes(save(arrays, {**notes, "format": self.name, "version": str(self.version)}))

    def load(self, path: Path) -> tuple[Arrays, dict[str, str]]:
        require(path.is_file(), f"{path} does not exist.")
        try:
            with safe_open(path, "np") as file:
                notes = file.metadata() or {}
                require_version(path, notes, self.name, self.version)
                return {name: file.get_tensor(name) for name in file.keys()}, notes  # noqa: SIM118 (not a dict)
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or not an {self.name} file: {error}") from error


def require_version(path: Path, fields: Mapping[str, object], name: str, version: int) -> None:
    require(fields.get("format") == name, f"{path} is not an {name} file.")
    require(
        str(fields.get("version")) == str(version),
        f"{path} has format version {fields.get('version')}, and this release reads {version}. Upgrade evcolor_ros.",
    )
