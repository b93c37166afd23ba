"""Outputs appear whole or not at all, and never replace anything unasked."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evcolor_ros.core.errors import require

SCRATCH = ".evcolor-"


def require_free(path: Path, overwrite: bool) -> None:
    empty_folder = path.is_dir() and not any(path.iterdir())
    require(
        overwrite or empty_folder or not path.exists(),
        f"{path} already exists. Choose another name, or replace it with --overwrite.",
    )


@contextmanager
def atomic_output(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `path` if the block succeeds."""
    require_free(path, overwrite)
    target = path.resolve()
    # An existing folder is filled in place: it may be a mount point or someone's working directory.
    in_place = target.is_dir()
    replaced = list(target.iterdir()) if in_place else []
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=target if in_place else target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if not in_place:
            require_free(path, overwrite)
            draft.replace(target)
            return
        require(draft.is_dir(), f"{path} is a folder. Name a file.")
        for old in replaced:
            old.rename(Path(scratch, f"{draft.name}.{old.name}"))
        for new in list(draft.iterdir()):
            new.rename(target / new.name)


def require_only(folder: Path, pattern: str) -> None:
    """Even when asked to overwrite a folder, delete nothing but an earlier output, whose names match `pattern`."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        require(
            entry.name.startswith(SCRATCH) or re.fullmatch(pattern, entry.name),
            f"{folder} holds {entry.name}, which is not an earlier output. Choose an empty or new folder.",
        )


def require_apart(source: Path, out: Path) -> None:
    inside = source.exists() and source.resolve().is_relative_to(out.resolve())
    require(not inside, f"Writing {out} would replace the input, {source}.")
