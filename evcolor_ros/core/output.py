"""Outputs appear whole or not at all, and never replace anything unasked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evcolor_ros.core.errors import require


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
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        require_free(path, overwrite)
        if draft.is_dir() and target.is_dir():
            # Filled in place: the folder may be someone's working directory.
            for old in list(target.iterdir()):
                old.rename(Path(scratch, f"old.{old.name}"))
            for new in list(draft.iterdir()):
                new.rename(target / new.name)
        else:
            draft.replace(target)
