"""Versioned safetensors files: named arrays and text, with nothing that can run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import atomic_output

Arrays = dict[str, NDArray[Any]]
Notes = dict[str, str]
Migration = Callable[[Arrays, Notes], tuple[Arrays, Notes]]


@dataclass(frozen=True)
class StoredFormat:
    name: str
    version: int
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    """For each older version, what turns its contents into those of the next."""

    def save(self, path: Path, arrays: Arrays, notes: Notes, overwrite: bool) -> None:
        with atomic_output(path, overwrite) as draft:
            draft.write_bytes(save(arrays, {**notes, "format": self.name, "version": str(self.version)}))

    def load(self, path: Path) -> tuple[Arrays, Notes]:
        """The contents in the current version. An older file is migrated in memory, and stays as it is on disk."""
        require(path.is_file(), f"{path} does not exist.")
        try:
            with safe_open(path, "np") as file:
                notes = file.metadata() or {}
                stored_version = require_version(path, notes, self.name, self.version)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or not an {self.name} file: {error}") from error
        for version in range(stored_version, self.version):
            arrays, notes = self.migrations[version](arrays, notes)
        return arrays, notes


def require_version(path: Path, fields: Mapping[str, object], name: str, newest: int) -> int:
    """The version of a file of the format `name`. One from a later release is refused."""
    require(fields.get("format") == name, f"{path} is not an {name} file.")
    stated = str(fields.get("version"))
    require(stated.isdecimal() and int(stated) >= 1, f"{path} is damaged: its format version is {stated!r}.")
    require(
        int(stated) <= newest,
        f"{path} has format version {stated}, and this release reads up to {newest}. Upgrade evcolor_ros.",
    )
    return int(stated)
