"""One frame of output."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.accumulation import draw_counts
from evcolor_ros.core.stream import Frame, as_rgb
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.synthesis.estimate import Estimate

STALE = SECOND
"""A key-frame this old needs renewing however still the scene, as exposure and slow changes go unseen."""


@dataclass(eq=False)
class OutputFrame:
    """It is finished by whichever thread first asks for its picture."""

    t: Nanoseconds
    keyframe: Frame
    tolerance: float
    finish: Callable[[], Estimate]
    seconds: float
    """How long it has taken to make."""

    @cached_property
    def estimate(self) -> Estimate:
        start, estimate = time.perf_counter(), self.finish()
        self.seconds += time.perf_counter() - start
        self.finish = lambda: estimate  # Lets go of the event planes.
        return estimate

    @property
    def frame(self) -> Frame:
        return Frame(self.t, self.estimate.image, self.keyframe.frame_id, self.keyframe.intrinsics)

    @property
    def needs_keyframe(self) -> bool:
        return self.estimate.expected_error > self.tolerance or self.t - self.keyframe.t >= STALE

    def side_by_side(self, counts: NDArray[np.int32]) -> Frame:
        """The key-frame, the ON and OFF `counts`, and the result."""
        frame = self.frame
        events = cv2.resize(draw_counts(counts), frame.size, interpolation=cv2.INTER_NEAREST).astype("u1", copy=False)
        return Frame(self.t, np.hstack([as_rgb(self.keyframe.image), events, frame.image]), frame.frame_id)
