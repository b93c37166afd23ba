"""One frame of output."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.accumulation import draw_counts
from evcolor_ros.core.stream import Frame, as_rgb
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.synthesis.estimate import Estimate

MAX_USEFUL_AGE = SECOND
"""A key-frame this old needs renewing however still the scene, as exposure and slow changes go unseen."""


@dataclass(frozen=True, eq=False)
class OutputFrame:
    t: Nanoseconds
    keyframe: Frame | None
    """None until the first has come."""
    estimate: Estimate
    tolerance: float
    """The expected error above which a new key-frame is needed."""
    seconds: float
    """How long it took to make."""

    @property
    def frame(self) -> Frame:
        if self.keyframe is None:
            return Frame(self.t, self.estimate.image)
        return Frame(self.t, self.estimate.image, self.keyframe.frame_id, self.keyframe.intrinsics)

    @property
    def needs_keyframe(self) -> bool:
        is_old = self.keyframe is None or self.t - self.keyframe.t >= MAX_USEFUL_AGE
        return is_old or self.estimate.expected_error > self.tolerance

    def side_by_side(self, counts: NDArray[np.int32]) -> Frame:
        """The key-frame, the ON and OFF `counts`, and the result."""
        frame = self.frame
        events = np.asarray(cv2.resize(draw_counts(counts), frame.size, interpolation=cv2.INTER_NEAREST), np.uint8)
        keyframe = as_rgb(self.keyframe.image) if self.keyframe else np.zeros_like(frame.image)
        return Frame(self.t, np.hstack([keyframe, events, frame.image]), frame.frame_id)
