from dataclasses import asdict
from functools import partial
from pathlib import Path

from evcolor_ros.cli.batch.runner import BatchConfig, run_batch
from evcolor_ros.core.files.atomic import atomic_output, require_free
from evcolor_ros.evaluation.settings import EvalConfig
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

_SHOWN = ("psnr", "ssim", "lpips", "flicker", "objects_found", "class_iou")


def evaluate(
    recordings: tuple[Path, ...],
    /,
    evaluation: EvalConfig,
    simulation: SimConfig,
    reading: ReaderConfig,
    batch: BatchConfig,
    *,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Withhold frames, synthesize them, and score the result beside the classical methods.

    Args:
        recordings: Recordings with frames, or footage to simulate events for.
        out: A folder for scores.json and report.html. For several recordings, it gets a folder for each.
        overwrite: Replace an earlier report.
    """
    evaluation, simulation = evaluation.under_protocol(simulation)
    job = partial(_one, evaluation=evaluation, simulation=simulation, reading=reading, overwrite=overwrite)
    run_batch(job, recordings, out, "", batch, overwrite)


def _one(
    recording: Path,
    out: Path | None,
    *,
    evaluation: EvalConfig,
    simulation: SimConfig,
    reading: ReaderConfig,
    overwrite: bool,
) -> str:
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.evaluation import evaluate as scoring
    from evcolor_ros.evaluation.report import is_report_file, write_report
    from evcolor_ros.recordings.recording import open_recording

    if out:
        require_free(out, overwrite, is_report_file)
    registered = evaluation.registration is not None
    source = open_recording(recording, other_camera=registered, simulation=simulation, **asdict(reading))
    result = scoring.evaluate(source, evaluation, simulation, partial(with_progress, duration=source.reader.duration))
    lines = [f"{recording}: {result.summary['frames']} frames withheld, events: {result.summary['events']}"]
    for name, scores in result.summary["methods"].items():
        lines.append(
            f"  {name:14}" + "".join(f" {metric} {scores[metric]:<7.4g}" for metric in _SHOWN if metric in scores)
        )
    if out:
        with atomic_output(out, overwrite, is_report_file) as draft:
            draft.mkdir()
            write_report(result, draft)
        lines.append(f"Wrote {out / 'report.html'}")
    return "\n".join(lines)
