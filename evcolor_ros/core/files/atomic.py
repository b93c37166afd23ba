"""The rules that keep an output from destroying anything.

1. No output is an input, holds one or lies inside one: `require_apart`.
2. Nothing is replaced unasked, and a folder only if we wrote all of it: `require_free`.
3. An output appears whole or not at all: `atomic_output`.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evcolor_ros.core.errors import InputError, require

DRAFT_PREFIX = ".evcolor-draft-"
"""Starts the name of the hidden folder in which an output is written. Its contents can always be made again."""

IsOwnFile = Callable[[Path], bool]
"""For an output that is a folder: whether a file in it belongs to an earlier output of the same kind."""


def require_apart(source: Path, out: Path) -> None:
    """Refuse an output that is the input `source`, holds it or lies inside it, by whatever path or link."""
    source = source.expanduser()
    if not source.exists():
        return
    linked_files = [entry for entry in source.iterdir() if entry.is_symlink()] if source.is_dir() else []
    for part in [source, *linked_files]:
        require(not _is_within(part, out), f"Writing {out} would replace the input, {part}. Choose another name.")
    require(not _is_within(out, source), f"{out} lies inside the input, {source}. Choose a place outside it.")


def require_free(path: Path, overwrite: bool, is_own_file: IsOwnFile | None = None) -> None:
    """Refuse to write `path` if that would lose something. With no `is_own_file`, the output is a single file."""
    entries = sorted(path.iterdir()) if path.is_dir() else []
    is_empty_folder = path.is_dir() and not entries
    require(
        overwrite or is_empty_folder or not path.exists(),
        f"{path} already exists. Choose another name, or replace it with --overwrite.",
    )
    for entry in entries:
        if entry.name.startswith(DRAFT_PREFIX):
            continue
        if is_own_file is None:
            raise InputError(f"{path} is a folder. Name a file.")
        require(
            entry.is_file() and not entry.is_symlink() and is_own_file(entry),
            f"{path} holds {entry.name}, which is not an earlier output. Choose an empty or new folder.",
        )


@contextmanager
def atomic_output(path: Path, overwrite: bool, is_own_file: IsOwnFile | None = None) -> Iterator[Path]:
    """Yield a path at which to make a file or folder, and move that to `path` if the block succeeds."""
    require_free(path, overwrite, is_own_file)
    target = path.resolve()
    # An existing folder is filled in place: it may be a mount point or someone's working directory.
    fills_folder = target.is_dir()
    old_entries = list(target.iterdir()) if fills_folder else []
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target if fills_folder else target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if not fills_folder:
            require_free(path, overwrite, is_own_file)  # Something may have taken the name meanwhile.
            draft.replace(target)
            return
        require(draft.is_dir(), f"{path} is a folder. Name a file.")
        # The old entries go into the scratch folder, and are deleted with it.
        for old in old_entries:
            old.rename(Path(scratch, f"{draft.name}.{old.name}"))
        for new in list(draft.iterdir()):
            new.rename(target / new.name)


def _is_within(path: Path, folder: Path) -> bool:
    """Whether `path` is `folder` or lies below it. A link counts both where it stands and where it points."""
    if not folder.exists():
        return False
    target = path.resolve()
    places = [target, *target.parents]
    if path.is_symlink():
        link_folder = path.parent.resolve()
        places += [link_folder, *link_folder.parents]
    return any(place.exists() and place.samefile(folder) for place in places)
