"""`evcolor evaluate`"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from evcolor_ros.cli.batch.runner import BatchConfig, run_batch
from evcolor_ros.core.files.atomic import atomic_output, require_free
from evcolor_ros.evaluation.settings import EvalConfig
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

_PRINTED_SCORES = ("psnr", "ssim", "detail", "lpips", "flicker", "objects_found", "objects_recovered", "class_iou")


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
    """Withhold frames or spoil them with --failure, synthesize them, and score that beside the classical methods.

    Args:
        recordings: Recordings with frames, or footage to simulate events for.
        out: A folder for scores.json and report.html. For several recordings, it gets a folder for each.
        overwrite: Replace an earlier report.
    """
    evaluation, simulation = evaluation.under_protocol(simulation)
    job = partial(_evaluate_one, evaluation=evaluation, simulation=simulation, reading=reading, overwrite=overwrite)
    run_batch(job, recordings, out, "", batch, overwrite)


def _evaluate_one(
    recording: Path,
    out: Path | None,
    *,
    evaluation: EvalConfig,
    simulation: SimConfig,
    reading: ReaderConfig,
    overwrite: bool,
) -> str:
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.evaluation.evaluate import evaluate as run_evaluation
    from evcolor_ros.evaluation.report import is_report_file, write_report
    from evcolor_ros.recordings.recording import open_recording

    if out:
        require_free(out, overwrite, is_report_file)
    source = open_recording(
        recording,
        other_camera=evaluation.registration is not None,
        simulation=replace(simulation, failure=None),  # The evaluation needs the unspoiled frames too.
        **asdict(reading),
    )
    result = run_evaluation(source, evaluation, simulation, partial(with_progress, duration=source.duration))
    lines = _describe(recording, result.summary)
    if out:
        with atomic_output(out, overwrite, is_report_file) as draft:
            draft.mkdir()
            write_report(result, draft)
        lines.append(f"Wrote {out / 'report.html'}")
    return "\n".join(lines)


def _describe(recording: Path, summary: dict[str, Any]) -> list[str]:
    scored = f"under the failure {summary['failure']}" if summary["failure"] else "withheld"
    lines = [f"{recording}: {summary['frames']} frames {scored}, events: {summary['events']}"]
    for name, scores in summary["methods"].items():
        cells = [f" {metric} {scores[metric]:<7.4g}" for metric in _PRINTED_SCORES if metric in scores]
        lines.append(f"  {name:14}" + "".join(cells))
    return lines
