"""What the fitting of every estimator takes and provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import Estimator
from evcolor_ros.flicker.sync.cycle_tracker import Cycle

TOO_FEW_COLOURS = "Too few of the reference's colours are in view. Check that it shows this scene, or use a chart."

ProgressCallback = Callable[[float], object]
"""Takes the share of the work that is done, from 0 to 1. It may raise an exception to cancel the work."""


def ignore_progress(share: float) -> None:
    pass


def stage(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """The callback for a stage that takes the work from the share `start` to the share `end`."""
    return lambda share: progress(start + share * (end - start))


class LabelledScene(NamedTuple):
    """A still scene whose colours are known."""

    cycles: list[Cycle]
    colours: Floats
    """sRGB from 0 to 1, with shape (height, width, 3)."""
    known: NDArray[np.bool_]
    """The pixels to learn from."""


class EstimatorFit(ABC):
    """Fits `estimator` in two passes, so that it can be scored on held-out colours in between."""

    estimator: Estimator

    @abstractmethod
    def fit(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        """The first pass, without the held-out colours."""

    def refine(self, scenes: Sequence[LabelledScene], progress: ProgressCallback) -> None:
        """The second pass, on everything. It starts from the result of the first."""
        self.fit(scenes, progress)
