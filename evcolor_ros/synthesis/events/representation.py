"""The time windows in which the network sees events: one plane of counts for each.

Training and synthesis both take the windows from here.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.units import MILLISECOND

STEP = 50 * MILLISECOND
"""The refiner commits its memory this often, counted from the key-frame."""

AROUND_KEY = (6 * MILLISECOND, 36 * MILLISECOND)
_RECENT = (3 * MILLISECOND, 12 * MILLISECOND, 40 * MILLISECOND)
LOOK_BACK = max(*AROUND_KEY, *_RECENT)

PLANES = 12
RUNNING = 6
"""The first planes are tied to the key-frame, so they are carried forward as running sums."""
LINEAR = 9
"""The first planes explain the change in log brightness, exposure and lag included, by a weighted sum."""

NET, ACTIVITY = 0, 1
THIRDS = slice(LINEAR, PLANES)
"""The last planes cut the current step in three."""
OFF_WEIGHTS = np.where(np.arange(PLANES) == ACTIVITY, 1, -1).astype(np.float32)
"""What an OFF event adds to each plane. An ON event adds 1."""

# Each bound is the key-frame's time, or so many thirds of the step before the frame's, plus an offset.
_FROM_KEY = np.array([(True, False)] * 2 + [(True, True)] * 4 + [(False, False)] * 6)
_THIRDS_BACK = np.array([(0, 0)] * LINEAR + [(3, 2), (2, 1), (1, 0)])
_OFFSETS = np.array(
    [(0, 0)] * 2
    + [(-span, 0) for span in AROUND_KEY]
    + [(0, span) for span in AROUND_KEY]
    + [(-span, 0) for span in _RECENT]
    + [(0, 0)] * 3
)


def windows(key_t: ArrayLike, step_t: ArrayLike, t: ArrayLike) -> NDArray[np.int64]:
    """The (start, end] of each plane for the frame at `t`, with shape (..., PLANES, 2). None ends after `t`."""
    t = np.asarray(t, np.int64)[..., None, None]
    key_t, step_t = (np.asarray(time, np.int64)[..., None, None] for time in (key_t, step_t))
    return np.minimum(np.where(_FROM_KEY, key_t, t + (step_t - t) * _THIRDS_BACK // 3) + _OFFSETS, t)
