"""One command over many recordings: in parallel, here or on a Dask cluster, and resumable."""

import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evcolor_ros.cli.batch.ledger import Ledger
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import DRAFT_PREFIX


@dataclass(frozen=True)
class BatchConfig:
    jobs: int = 0
    """How many recordings to work on at once. 0 takes one for each core."""
    cluster: str | None = None
    """A Dask scheduler's address. Its workers need this package, and the same paths."""
    resume: bool = False
    """Skip the recordings that an interrupted run with the same settings finished."""

    def __post_init__(self) -> None:
        require(self.jobs >= 0, "jobs cannot be negative.")


def run_batch(
    job: "partial[str]", recordings: Sequence[Path], out: Path | None, suffix: str, batch: BatchConfig, overwrite: bool
) -> None:
    """`job(recording, output)` makes one output and returns a line that says so. It must be picklable.

    One recording's output is `out`. Those of several go into it, each under its recording's name and `suffix`.
    """
    require(recordings, "Name at least one recording.")
    if len(recordings) == 1 and not (batch.cluster or batch.resume):
        print(job(recordings[0], out))
        return

    if out is None:
        require(not batch.resume, "There is nothing to resume without --out.")
        to_do: Mapping[Path, Path | None] = dict.fromkeys(recordings)
    else:
        settings = {**job.keywords, "overwrite": None, "suffix": suffix}
        to_do = _unfinished_outputs(recordings, out, suffix, settings, batch.resume, overwrite)

    failures = _run_jobs(job, to_do, batch)
    if out is not None:
        for draft in out.glob(f"{DRAFT_PREFIX}*"):  # Left by a worker that was killed.
            shutil.rmtree(draft, ignore_errors=True)
    require(not failures, f"{failures} of {len(recordings)} recordings failed. Mend them, and repeat with --resume.")
    done_before = f", {len(recordings) - len(to_do)} done before" if batch.resume else ""
    print(f"{len(to_do)} done{done_before}")


def _unfinished_outputs(
    recordings: Sequence[Path], out: Path, suffix: str, settings: dict[str, object], resume: bool, overwrite: bool
) -> dict[Path, Path]:
    """Open the batch's folder, and map each recording that is still to be done to its output."""
    require(not out.suffix and not out.is_file(), f"With several recordings, --out is a folder, not {out}.")
    names = _output_names(recordings)
    outputs = {recording: out / f"{name}{suffix}" for recording, name in zip(recordings, names, strict=True)}
    ledger = Ledger(out, settings, outputs)
    if not resume:
        ledger.begin(overwrite)
        return outputs
    ledger.resume()
    return {recording: output for recording, output in outputs.items() if not ledger.is_finished(output)}


def _output_names(recordings: Sequence[Path]) -> list[str]:
    """Each file's stem or, where stems are equal, its folder's name and its own. Dots become underscores."""
    paths = [recording.absolute() for recording in recordings]
    stem_counts = Counter(path.stem for path in paths)
    dotted = [path.stem if stem_counts[path.stem] == 1 else f"{path.parent.name}_{path.name}" for path in paths]
    name, count = Counter(dotted).most_common(1)[0]
    require(count == 1, f"Two recordings would both be written as {name}. Rename one, or run them apart.")
    # run.1 and run_1 keep their own spelling, so that they stay apart.
    undotted = [name.replace(".", "_") for name in dotted]
    undotted_counts = Counter(undotted)
    return [plain if undotted_counts[plain] == 1 else name for name, plain in zip(dotted, undotted, strict=True)]


def _run_jobs(job: "partial[str]", outputs: Mapping[Path, Path | None], batch: BatchConfig) -> int:
    """Print each result as it comes, and return the number of failures."""
    from concurrent.futures import as_completed

    from evcolor_ros.cli.batch.workers import cluster_workers, local_workers

    failures = 0
    workers = cluster_workers(batch.cluster) if batch.cluster else local_workers(batch.jobs, len(outputs))
    with workers as executor:
        recording_of = {}
        for recording, output in outputs.items():
            # A worker may have another working directory. `sim` is a name, not a path.
            source = recording.absolute() if recording.exists() else recording
            target = output.absolute() if output else None
            recording_of[executor.submit(job, source, target)] = recording
        for future in as_completed(recording_of):
            error = future.exception()
            if error is None:
                print(future.result(), flush=True)
            else:
                failures += 1
                print(f"evcolor: {recording_of[future]} failed: {error}", file=sys.stderr, flush=True)
    return failures
