"""One command over many recordings: in parallel, here or on a Dask cluster, and resumable."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import SCRATCH, require_apart

_LEDGER = "batch.json"


@dataclass(frozen=True)
class Batch:
    jobs: int = 0
    """How many recordings to work on at once. 0 takes one for each core."""
    cluster: str | None = None
    """A Dask scheduler's address. Its workers need this package, and the same paths."""
    resume: bool = False
    """Skip the recordings that an interrupted run with the same settings finished."""

    def __post_init__(self) -> None:
        require(self.jobs >= 0, "jobs cannot be negative.")


def run_batch(
    job: "partial[str]", recordings: Sequence[Path], out: Path | None, suffix: str, batch: Batch, overwrite: bool
) -> None:
    """`job` turns a recording into an output, and says what it did. It must be picklable.

    One recording's output is `out`. Those of several go into it, each under its recording's name.
    """
    require(recordings, "Name at least one recording.")
    if len(recordings) == 1 and not (batch.cluster or batch.resume):
        print(job(recordings[0], out))
        return
    require(out or not batch.resume, "There is nothing to resume without --out.")
    outputs = {path: out and out / f"{name}{suffix}" for path, name in zip(recordings, _names(recordings), strict=True)}
    settings = {**job.keywords, "overwrite": None, "suffix": suffix}
    begun = _open_ledger(out, recordings, settings, batch.resume, overwrite) if out else 0
    todo = {path: output for path, output in outputs.items() if not (batch.resume and _written(output) >= begun)}
    failures = 0

    from concurrent.futures import as_completed

    from evcolor_ros.cli.batch.workers import cluster, local_workers

    with cluster(batch.cluster) if batch.cluster else local_workers(batch.jobs, len(todo)) as executor:
        futures = {
            executor.submit(job, _anywhere(path), output and output.absolute()): path for path, output in todo.items()
        }
        for future in as_completed(futures):
            if error := future.exception():
                failures += 1
                print(f"evcolor: {futures[future]} failed: {error}", file=sys.stderr, flush=True)
            else:
                print(future.result(), flush=True)
    for leftover in out.glob(f"{SCRATCH}*") if out else ():  # Of a worker that was killed.
        shutil.rmtree(leftover, ignore_errors=True)
    require(not failures, f"{failures} of {len(recordings)} recordings failed. Mend them, and repeat with --resume.")
    print(f"{len(todo)} done" + (f", {len(recordings) - len(todo)} done before" if batch.resume else ""))


def _anywhere(path: Path) -> Path:
    return path.absolute() if path.exists() else path


def _names(recordings: Sequence[Path]) -> list[str]:
    """Each file's stem or, where those clash, its folder's name and its own."""
    paths = [path.absolute() for path in recordings]
    stems = Counter(path.stem for path in paths)
    names = [path.stem if stems[path.stem] == 1 else f"{path.parent.name}_{path.name}" for path in paths]
    name, count = Counter(names).most_common(1)[0]
    require(count == 1, f"Two recordings would both be written as {name}. Rename one, or run them apart.")
    return [name.replace(".", "_") for name in names]


def _open_ledger(out: Path, recordings: Sequence[Path], settings: object, resume: bool, overwrite: bool) -> int:
    """Outputs appear whole or not at all, so the ledger need only say how they were made, and since when."""
    require(not out.suffix and not out.is_file(), f"With several recordings, --out is a folder, not {out}.")
    for recording in recordings:
        require_apart(recording, out)
    ledger, text = out / _LEDGER, json.dumps({"version": 1, "settings": settings}, default=_plain, indent=1)
    if ledger.exists() and resume:
        require(ledger.read_text() == text, f"{out} was begun with other settings: see {ledger}.")
    else:
        used = out.is_dir() and any(out.iterdir())
        require(
            not used or (overwrite and not resume),
            f"{out} is not empty. Choose another, or give --resume or --overwrite.",
        )
        out.mkdir(parents=True, exist_ok=True)
        ledger.write_text(text)
    return _written(ledger)


def _written(path: Path | None) -> int:
    """When a file was written, or the oldest in a folder. 0 if there is none."""
    files = [] if path is None else [path, *path.glob("*")]
    return min((file.stat().st_mtime_ns for file in files if file.is_file()), default=0)


def _plain(value: object) -> object:
    return str(value) if isinstance(value, Path) else vars(value)
