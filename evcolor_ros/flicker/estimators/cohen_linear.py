"""The linear estimator of Cohen et al.: a pixel's mean response to each flash, through one matrix."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator, Example
from evcolor_ros.flicker.estimators.cohen_frames import flashes, frame_length, pseudo_frames
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle


class LinearEstimator(Estimator):
    matrix: Tensor

    def __init__(self, rig: Rig, fitting: FitConfig) -> None:
        super().__init__(rig, fitting)
        self.register_buffer("matrix", torch.zeros(len(flashes(rig.pattern)) + 1, 3))

    def learn(self, examples: Sequence[Example]) -> None:
        """The linear minimum-mean-square-error solution, by the pseudoinverse."""
        rows = [(self._responses(cycle)[e.known], e.colours[e.known]) for e in examples for cycle in e.cycles]
        responses, colours = (np.concatenate(part, dtype=float) for part in zip(*rows, strict=True))
        self.matrix = torch.from_numpy(np.linalg.pinv(responses) @ colours).float()

    def estimate(self, cycle: Cycle, features: Features) -> ColourEstimate:
        return ColourEstimate((self._responses(cycle) @ self.matrix.numpy()).clip(0, 1))

    def _responses(self, cycle: Cycle) -> Floats:
        """A flash's window runs from its busiest frame until the event count has fallen to the cycle's mean."""
        length, t = frame_length(self.rig.pattern), cycle.events.t
        mean_count = np.ptp(t.searchsorted(cycle.starts[[0, -1]])) * length / (cycle.starts[-1] - cycle.starts[0])
        planes = []
        for step in flashes(self.rig.pattern):
            start, end = cycle.span(step)
            counts = np.diff(t.searchsorted(np.arange(start, end + 1, length)))
            peak = int(counts.argmax())
            frames = 1 + int(np.append(counts[peak + 1 :] <= mean_count, True).argmax())
            planes.append(
                pseudo_frames(cycle.events, self.rig.size, start + peak * length, frames * length, 1)[0] / frames
            )
        return np.dstack([*planes, np.ones_like(planes[0])])
