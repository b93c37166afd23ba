"""batch.json: the record of a batch, from which an interrupted one is resumed.

Each output appears whole or not at all. So the ledger need only say how the outputs are made and from what, and an
output is finished if it is no older than the ledger.
"""

import json
from pathlib import Path
from typing import Any

from evcolor_ros.core.errors import require

_FILE_NAME = "batch.json"
_VERSION = 2  # Version 1 lacks `recordings`.


class Ledger:
    def __init__(self, folder: Path, settings: dict[str, object], outputs: dict[Path, Path]) -> None:
        """`outputs` maps each recording to its output in `folder`."""
        self._folder = folder
        self._path = folder / _FILE_NAME
        self._outputs = outputs
        self._settings = json.loads(json.dumps(settings, default=_to_json))
        self._recordings = {output.name: recording.name for recording, output in outputs.items()}

    def begin(self, overwrite: bool) -> None:
        is_used = self._folder.is_dir() and any(self._folder.iterdir())
        require(
            overwrite or not is_used, f"{self._folder} is not empty. Choose another, or give --resume or --overwrite."
        )
        if self._read() is None:
            for path in (self._path, *self._outputs.values()):
                require(not path.exists(), f"{path} is not from an earlier batch. Choose an empty or new folder.")
        self._folder.mkdir(parents=True, exist_ok=True)
        contents = {"version": _VERSION, "settings": self._settings, "recordings": self._recordings}
        self._path.write_text(json.dumps(contents, indent=1))

    def resume(self) -> None:
        stored = self._read()
        if stored is None:
            self.begin(overwrite=False)
            return
        require(stored["version"] <= _VERSION, f"{self._path} is from a later release. Upgrade evcolor_ros.")
        require(
            _agrees(stored["settings"], self._settings),
            f"{self._folder} was begun with other settings: see {self._path}.",
        )
        require(
            _agrees(stored.get("recordings", {}), self._recordings),
            f"{self._folder} has outputs of the same names from other recordings: see {self._path}.",
        )

    def is_finished(self, output: Path) -> bool:
        files = [file for file in (output, *output.glob("*")) if file.is_file()]
        begun = self._path.stat().st_mtime_ns
        return bool(files) and all(file.stat().st_mtime_ns >= begun for file in files)

    def _read(self) -> dict[str, Any] | None:
        """None if there is no ledger, or the file of that name is someone else's."""
        try:
            stored = json.loads(self._path.read_bytes())
            return stored if isinstance(stored["version"], int) and "suffix" in stored["settings"] else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


def _agrees(stored: object, current: object) -> bool:
    """Keys that only one side has do not count: a later release has more settings, and a batch may be cut down."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return all(_agrees(stored[key], current[key]) for key in stored.keys() & current.keys())
    return stored == current


def _to_json(value: object) -> object:
    return str(value) if isinstance(value, Path) else vars(value)
