"""Scores each method on the frames of a recording that it was not shown.

Ordinarily those are the frames between the key-frames, and restoration is off, since the aim is to match the camera.
Under a failure they are all the frames that it spoiled, and restoration is on.
"""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import islice, pairwise
from statistics import median_low
from typing import Any

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Frame, Item
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.evaluation.predictions import Predictor
from evcolor_ros.evaluation.scoring import ExampleFrame, Scorer
from evcolor_ros.evaluation.settings import BASELINES, PROTOCOLS, EvalConfig
from evcolor_ros.recordings.recording import Recording
from evcolor_ros.simulation.frame_failures import failure_plan, originals_and_failures
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.synthesis.synthesizer import Synthesizer

_FRAMES_FOR_INTERVAL = 9
_STEP_MARGIN = 1.001
"""Keeps a rounded stamp from adding a second step."""
_MIN_STEP_MS = 1
_MAX_STEP_MS = 1000


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    """Plain data, as the JSON file has it."""
    samples: list[ExampleFrame]


def evaluate(
    recording: Recording,
    settings: EvalConfig,
    simulation: SimConfig,
    with_progress: Callable[[Iterable[Item]], Iterable[Item]] = iter,
) -> Evaluation:
    """`with_progress` wraps the stream, to show a progress bar.

    `simulation` is what the recording was opened with, plus the failure, if any. That is applied here, because the
    unspoiled frames are the truth.
    """
    failure = simulation.failure
    require(failure or settings.keyframe_every >= 2, "keyframe_every must be at least 2, or no frame is left to score.")
    first_frame = recording.first_frame(registered=settings.registration is not None)
    size = PROTOCOLS[settings.protocol].size if settings.protocol else first_frame.size

    synthesizers = _synthesizers(recording, settings, simulation)
    predictor = Predictor(synthesizers, settings.keyframe_every)
    scorer = Scorer(settings, size)
    stream = originals_and_failures(
        with_progress(recording.part(settings.span)), failure_plan(simulation), simulation.seed
    )
    for target in predictor.targets(stream):
        is_scored = target.failed if failure else target.step > 0
        if is_scored:
            scorer.add(target, predictor.estimates(target.truth.t))
        else:
            scorer.skip()
    cause = "no frame during the failure" if failure else "too few frames"
    require(scorer.frame_count, f"{recording.name} has {cause}: none is left to score.")

    sensor = next(iter(synthesizers.values())).sensor()
    summary = {
        "format": "evcolor evaluation",
        "version": 1,
        "recording": recording.name,
        "events": _origin_of_events(recording, simulation),
        "failure": failure,
        "size": size,
        "frames": scorer.frame_count,
        "settings": asdict(settings),
        "published": PROTOCOLS[settings.protocol]._asdict() if settings.protocol else None,
        "sensor": asdict(sensor) if sensor else None,
        "methods": {name: scores.summary() for name, scores in scorer.scores.items()},
    }
    return Evaluation(summary, scorer.samples)


def _synthesizers(recording: Recording, settings: EvalConfig, simulation: SimConfig) -> dict[str, Synthesizer]:
    # Exact log differences have a known scale, so every method is told it.
    has_ideal_events = recording.reader.simulated and simulation.ideal
    common: dict[str, Any] = {
        # Without a failure the truth is the camera's own frame, blur and clipping included.
        "restore": bool(simulation.failure),
        "registration": settings.registration,
        "device": settings.device,
        "contrast": simulation.threshold if has_ideal_events else 0.0,
        "step_ms": _paper_step_ms(recording),
    }
    synthesizers = {}
    for method in settings.methods:
        synthesizers[str(method)] = Synthesizer(*recording.size, method=method, **common)
    for path in settings.weights:
        synthesizers[path.stem] = Synthesizer(*recording.size, weights=path, **common)
    for method in BASELINES:
        synthesizers[str(method)] = Synthesizer(*recording.size, method=method, **common)
    return synthesizers


def _paper_step_ms(recording: Recording) -> float:
    """The networks of Pini et al. step once a frame."""
    items = islice(recording.reader.frames_only(), _FRAMES_FOR_INTERVAL)
    stamps = [item.t for item in items if isinstance(item, Frame)]
    intervals = [later - earlier for earlier, later in pairwise(stamps)]
    interval_ms = median_low(intervals or [0]) / MILLISECOND
    return min(max(_STEP_MARGIN * interval_ms, _MIN_STEP_MS), _MAX_STEP_MS)


def _origin_of_events(recording: Recording, simulation: SimConfig) -> str:
    if not recording.reader.simulated:
        return "recorded"
    return "exact log differences" if simulation.ideal else "simulated"
