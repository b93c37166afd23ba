"""The linear estimator of Cohen et al. (their section 4), for N flashes:

    colour = [F_1, ..., F_N, 1] @ matrix

F_k is the pixel's mean count of signed events per frame, within the integration window of flash k.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator
from evcolor_ros.flicker.estimators.cohen_frames import event_frames, flashes, frame_length
from evcolor_ros.flicker.estimators.features import Features
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle


class LinearEstimator(Estimator):
    matrix: Tensor

    def __init__(self, rig: Rig, config: FitConfig) -> None:
        super().__init__(rig, config)
        self.register_buffer("matrix", torch.zeros(len(flashes(rig.pattern)) + 1, 3))

    def estimate(self, cycle: Cycle, features: Features, is_moving: NDArray[np.bool_] | None = None) -> ColourEstimate:
        return ColourEstimate((self.responses(cycle) @ self.matrix.numpy()).clip(0, 1))

    def responses(self, cycle: Cycle) -> Floats:
        """[F_1, ..., F_N, 1] for each pixel, with shape (height, width, N + 1).

        A flash's window runs from its busiest frame until the event count has fallen to the cycle's mean.
        """
        length = frame_length(self.rig.pattern)
        t = cycle.events.t
        first, last = t.searchsorted(cycle.starts[[0, -1]])
        mean_count = (last - first) * length / (cycle.starts[-1] - cycle.starts[0])
        responses = []
        for step in flashes(self.rig.pattern):
            start, end = cycle.span(step)
            counts = np.diff(t.searchsorted(np.arange(start, end + 1, length)))
            peak = int(counts.argmax())
            has_decayed = np.append(counts[peak + 1 :] <= mean_count, True)
            frames = 1 + int(has_decayed.argmax())
            (window,) = event_frames(cycle.events, self.rig.size, start + peak * length, frames * length, 1)
            responses.append(window / frames)
        return np.dstack([*responses, np.ones_like(responses[0])])
