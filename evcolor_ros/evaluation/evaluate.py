"""Runs each method over a recording with frames withheld, and scores it on them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import tee
from statistics import median_low
from typing import Any

import torch

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Image, Item, as_rgb, format_time
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.evaluation import task_metrics as perception
from evcolor_ros.evaluation.pixel_metrics import pixel_scores, to_tensor
from evcolor_ros.evaluation.scoring import Sample, Scores
from evcolor_ros.evaluation.settings import BASELINES, PROTOCOLS, EvalConfig
from evcolor_ros.recordings.recording import Recording
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.synthesis.models.weights import choose_device
from evcolor_ros.synthesis.output_frame import OutputFrame
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    """Plain data, as the JSON file has it."""
    samples: list[Sample]


def evaluate(
    recording: Recording,
    settings: EvalConfig,
    simulation: SimConfig,
    watch: Callable[[Iterable[Item]], Iterable[Item]] = iter,
) -> Result:
    """`simulation` is what the recording was opened with. `watch` sees the stream go by."""
    recording.first_frame(registered=settings.registration is not None)
    ideal = recording.reader.simulated and simulation.ideal
    pipelines = _pipelines(recording, settings, contrast=simulation.threshold if ideal else 0.0)
    scorer, step, frames = _Scorer(settings, list(pipelines)), 0, 0
    for truth, shots in _in_step(watch(recording.part(settings.span)), pipelines):
        step = 0 if next(iter(shots.values())).keyframe.t == truth.t else step + 1
        frames += step > 0
        scorer.add(step, truth, shots)
    require(frames, f"{recording.name} has too few frames: none is left to score.")

    sensor = next(iter(pipelines.values())).synthesizer.sensor()
    summary = {
        "format": "evcolor evaluation",
        "version": 1,
        "recording": recording.name,
        "events": "exact log differences" if ideal else "simulated" if recording.reader.simulated else "recorded",
        "size": scorer.size,
        "frames": frames,
        "settings": asdict(settings),
        "published": PROTOCOLS[settings.protocol]._asdict() if settings.protocol else None,
        "sensor": sensor and asdict(sensor),
        "methods": {name: scores.summary() for name, scores in scorer.scores.items()},
    }
    return Result(summary, scorer.samples)


def _pipelines(recording: Recording, settings: EvalConfig, contrast: float) -> dict[str, Pipeline]:
    stamps = [
        frame.t for frame, _ in zip(recording.reader.frames_only(), range(9), strict=False) if isinstance(frame, Frame)
    ]
    interval_ms = median_low([b - a for a, b in zip(stamps, stamps[1:], strict=False)] or [0]) / MILLISECOND
    common = SynthesisSettings(
        rate=0,
        keyframe_every=settings.keyframe_every,
        registration=settings.registration,
        contrast=contrast,
        step_ms=min(max(1.001 * interval_ms, 1), 1000),  # The paper's networks step once a frame.
        device=settings.device,
    )
    methods: dict[str, SynthesisSettings] = {
        **{str(method): replace(common, method=method) for method in settings.methods},
        **{path.stem: replace(common, weights=path) for path in settings.weights},
        **{str(method): replace(common, method=method) for method in BASELINES},
    }
    return {name: Pipeline(recording.size, own) for name, own in methods.items()}


def _in_step(items: Iterable[Item], pipelines: dict[str, Pipeline]) -> Iterator[tuple[Frame, dict[str, OutputFrame]]]:
    """Each camera frame with every method's picture of that instant."""
    truths: deque[Frame] = deque()
    delay = next(iter(pipelines.values())).synthesizer.frame_delay

    def noted() -> Iterator[Item]:
        for item in items:
            if isinstance(item, Frame):
                truths.append(replace(item, t=item.t - delay))
            yield item

    runs = (pipeline.run(own) for pipeline, own in zip(pipelines.values(), tee(noted(), len(pipelines)), strict=True))
    for shots in zip(*runs, strict=True):
        while (truth := truths.popleft()).t != shots[0].t:
            pass
        yield truth, dict(zip(pipelines, shots, strict=True))


class _Scorer:
    def __init__(self, settings: EvalConfig, names: list[str]) -> None:
        device = choose_device(settings.device)
        self.scores = {name: Scores() for name in names}
        self.size = PROTOCOLS[settings.protocol].size if settings.protocol else None
        self._perceived = settings.perceive or names
        self._lpips = perception.lpips(settings.lpips, device) if settings.lpips else None
        wanted = (perception.Detector, settings.detector), (perception.Segmenter, settings.segmenter)
        self._judges = [judge(model, device) for judge, model in wanted if model]
        self._kept: dict[str, Sample] = {}

    @property
    def samples(self) -> list[Sample]:
        return [sample._replace(caption=f"{name}: {sample.caption}") for name, sample in self._kept.items()]

    @torch.inference_mode()
    def add(self, step: int, truth: Frame, shots: dict[str, OutputFrame]) -> None:
        size = self.size = self.size or truth.size
        if step == 0:
            for scores in self.scores.values():
                scores.restart()
            return
        true_image, psnrs = resized(as_rgb(truth.image), size), []
        true, images = to_tensor(true_image), {name: resized(shot.frame.image, size) for name, shot in shots.items()}
        for name, scores in self.scores.items():
            shown = to_tensor(images[name])
            frame = pixel_scores(shown, true) | ({"lpips": self._lpips(shown, true)} if self._lpips else {})
            scores.add(step, frame, shown - true, resized(shots[name].estimate.confidence, size))
            psnrs.append(frame["psnr"])
            for judge in self._judges if name in self._perceived else ():
                scores.tallies[judge].update(judge.compare(judge.look(name, images[name]), judge.look("", true_image)))
        self._keep(step, truth, {"truth": true_image, **images}, psnrs[0])

    def _keep(self, step: int, truth: Frame, pictures: dict[str, Image], psnr: float) -> None:
        sample = Sample(psnr, f"{format_time(truth.t)} s, frame {step} after the key-frame, {psnr:.1f} dB", pictures)
        for name, choose in (("Worst", min), ("Best", max)):
            self._kept[name] = choose(self._kept.get(name, sample), sample, key=lambda kept: kept.psnr)
        self._kept["Last"] = sample
