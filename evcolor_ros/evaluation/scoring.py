"""One method's running scores."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from evcolor_ros.core.image.metrics import psnr
from evcolor_ros.core.stream import Image
from evcolor_ros.evaluation.task_metrics import Tally, TaskMetric

CONFIDENCE_BINS = 5


class Sample(NamedTuple):
    """One scored frame, for the report to show."""

    psnr: float
    caption: str
    pictures: dict[str, Image]


class Scores:
    def __init__(self) -> None:
        self._by_step: defaultdict[int, list[dict[str, float]]] = defaultdict(list)
        self._by_confidence = np.zeros((2, CONFIDENCE_BINS))
        self._previous_error: Tensor | None = None
        self.tallies: defaultdict[TaskMetric, Tally] = defaultdict(Counter)

    def restart(self) -> None:
        """The frame was a key-frame."""
        self._previous_error = None

    def add(self, step: int, scores: dict[str, float], error: Tensor, confidence: np.ndarray) -> None:
        # Flicker is change between frames that the scene did not have.
        flicker = error if self._previous_error is None else error - self._previous_error
        self._by_step[step].append({**scores, "flicker": float(flicker.abs().mean())})
        self._previous_error = error
        bins = (confidence.ravel() * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
        for total, weights in zip(self._by_confidence, (error.abs().mean(1).numpy().ravel(), None), strict=True):
            total += np.bincount(bins, weights, CONFIDENCE_BINS)

    def summary(self) -> dict[str, Any]:
        frames = [frame for frames in self._by_step.values() for frame in frames]
        summary: dict[str, Any] = {**_means(frames), "pooled_psnr": psnr(max(f["rmse"] ** 2, 1e-12) for f in frames)}
        for judge, tally in self.tallies.items():
            summary |= judge.summarise(tally)
        errors, pixels = self._by_confidence
        return {
            **summary,
            "by_step": {step: _means(frames) for step, frames in sorted(self._by_step.items())},
            "l1_by_confidence": [error / count if count else None for error, count in zip(errors, pixels, strict=True)],
        }


def _means(frames: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(frame[name] for frame in frames) for name in frames[0]}
