from dataclasses import asdict
from pathlib import Path

from evcolor_ros.core.output import atomic_output, require_apart, require_free, require_only
from evcolor_ros.evaluation.settings import Evaluation
from evcolor_ros.recordings.settings import Reading
from evcolor_ros.simulation.settings import Simulation

_SHOWN = ("psnr", "ssim", "lpips", "flicker", "objects_found", "class_iou")


def evaluate(
    recording: Path,
    /,
    evaluation: Evaluation,
    simulation: Simulation,
    reading: Reading,
    *,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Withhold frames, synthesize them, and score the result beside the classical methods.

    Args:
        recording: A recording with frames, or footage to simulate events for.
        out: A folder for scores.json and report.html.
        overwrite: Replace an earlier report.
    """
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.recordings.recording import open_recording

    if out:
        require_apart(recording, out)
        require_free(out, overwrite)
    evaluation, simulation = evaluation.under_protocol(simulation)
    registered = evaluation.registration is not None
    source = open_recording(recording, other_camera=registered, simulation=simulation, **asdict(reading))

    from evcolor_ros.evaluation import evaluate as scoring
    from evcolor_ros.evaluation.report import FILES, write_report

    if out:
        require_only(out, FILES)
    result = scoring.evaluate(
        source, evaluation, simulation, lambda items: with_progress(items, source.reader.duration)
    )
    print(f"{recording}: {result.summary['frames']} frames withheld, events {result.summary['events']}")
    for name, scores in result.summary["methods"].items():
        print(f"  {name:14}", *(f"{metric} {scores[metric]:<7.4g}" for metric in _SHOWN if metric in scores))
    if out:
        with atomic_output(out, overwrite) as draft:
            draft.mkdir()
            write_report(result, draft)
        print(f"Wrote {out / 'report.html'}")
