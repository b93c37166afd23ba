"""The running scores of each method, and the frames that the report shows."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from evcolor_ros.core.image.metrics import psnr
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Floats, Image, as_rgb, format_time
from evcolor_ros.evaluation.pixel_metrics import pixel_scores, to_floats
from evcolor_ros.evaluation.predictions import Target
from evcolor_ros.evaluation.settings import CAMERA, EvalConfig
from evcolor_ros.evaluation.task_metrics import Detector, Segmenter, Tally, TaskMetric, lpips
from evcolor_ros.synthesis.synthesizer import Estimate
from evcolor_ros.torch_utils import choose_device

CONFIDENCE_BINS = 5


class ExampleFrame(NamedTuple):
    """One scored frame, for the report to show."""

    psnr: float
    """Of the first method."""
    caption: str
    pictures: dict[str, Image]


class Scorer:
    """Scores all methods, frame by frame."""

    def __init__(self, settings: EvalConfig, size: tuple[int, int]) -> None:
        """Pictures are scored at `size`, a width and height."""
        self.scores: defaultdict[str, MethodScores] = defaultdict(MethodScores)
        self.frame_count = 0
        self._settings = settings
        self._size = size
        self._samples: dict[str, ExampleFrame] = {}
        device = choose_device(settings.device)
        self._lpips = lpips(settings.lpips, device) if settings.lpips else None
        self._task_metrics: list[TaskMetric] = []
        if settings.detector:
            self._task_metrics.append(Detector(settings.detector, device))
        if settings.segmenter:
            self._task_metrics.append(Segmenter(settings.segmenter, device))

    @property
    def samples(self) -> list[ExampleFrame]:
        return [sample._replace(caption=f"{name}: {sample.caption}") for name, sample in self._samples.items()]

    def skip(self) -> None:
        """A frame went by unscored."""
        for scores in self.scores.values():
            scores.previous_error = None

    def add(self, target: Target, estimates: dict[str, Estimate]) -> None:
        true_image = resized(as_rgb(target.truth.image), self._size)
        images = {name: resized(estimate.image, self._size) for name, estimate in estimates.items()}
        if target.spoiled is not None:
            images[CAMERA] = resized(as_rgb(target.spoiled), self._size)

        true = to_floats(true_image)
        psnrs = []
        for name, image in images.items():
            shown = to_floats(image)
            frame_scores = pixel_scores(shown, true)
            if self._lpips:
                frame_scores["lpips"] = self._lpips(shown, true)
            confidence = resized(estimates[name].confidence, self._size) if name in estimates else None
            self.scores[name].add(target.step, frame_scores, shown - true, confidence)
            psnrs.append(frame_scores["psnr"])

        if self.frame_count % self._settings.perceive_every == 0:
            self._run_task_metrics(images, true_image)
        self._keep_sample(target, {"truth": true_image, **images}, psnrs[0])
        self.frame_count += 1

    def _run_task_metrics(self, images: dict[str, Image], true_image: Image) -> None:
        for metric in self._task_metrics:
            for name, image in images.items():
                if name in (self._settings.perceive or images):
                    self.scores[name].tallies[metric].update(metric.compare(image, true_image, images.get(CAMERA)))

    def _keep_sample(self, target: Target, pictures: dict[str, Image], frame_psnr: float) -> None:
        caption = f"{format_time(target.truth.t)} s, frame {target.step} after the key-frame, {frame_psnr:.1f} dB"
        sample = ExampleFrame(frame_psnr, caption, pictures)
        if frame_psnr <= self._samples.get("Worst", sample).psnr:
            self._samples["Worst"] = sample
        if frame_psnr >= self._samples.get("Best", sample).psnr:
            self._samples["Best"] = sample
        self._samples["Last"] = sample


class MethodScores:
    def __init__(self) -> None:
        self.tallies: defaultdict[TaskMetric, Tally] = defaultdict(Counter)
        self.previous_error: Floats | None = None
        self._frames_by_step: defaultdict[int, list[dict[str, float]]] = defaultdict(list)
        self._error_by_confidence = np.zeros(CONFIDENCE_BINS)
        self._pixels_by_confidence = np.zeros(CONFIDENCE_BINS)

    def add(self, step: int, scores: dict[str, float], error: Floats, confidence: Floats | None) -> None:
        """`error` is (height, width, 3), and `confidence` is (height, width)."""
        # Flicker is change between frames that the scene did not have.
        change = error if self.previous_error is None else error - self.previous_error
        self.previous_error = error
        self._frames_by_step[step].append({**scores, "flicker": float(np.abs(change).mean())})
        if confidence is not None:
            bins = (confidence.ravel() * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
            pixel_errors = np.abs(error).reshape(-1, 3) @ np.full(3, 1 / 3, np.float32)
            self._error_by_confidence += np.bincount(bins, pixel_errors, CONFIDENCE_BINS)
            self._pixels_by_confidence += np.bincount(bins, minlength=CONFIDENCE_BINS)

    def summary(self) -> dict[str, Any]:
        frames = [frame for frames in self._frames_by_step.values() for frame in frames]
        summary: dict[str, Any] = _means(frames)
        summary["pooled_psnr"] = psnr(max(frame["rmse"] ** 2, 1e-12) for frame in frames)
        for metric, tally in self.tallies.items():
            summary |= metric.summarise(tally)
        summary["by_step"] = {step: _means(frames) for step, frames in sorted(self._frames_by_step.items())}
        by_confidence = zip(self._error_by_confidence, self._pixels_by_confidence, strict=True)
        summary["l1_by_confidence"] = [error / pixels if pixels else None for error, pixels in by_confidence]
        return summary


def _means(frames: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(frame[name] for frame in frames) for name in frames[0]}
