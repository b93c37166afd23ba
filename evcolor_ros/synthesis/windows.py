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


def windows(key_t: ArrayLike, step_t: ArrayLike, t: ArrayLike) -> NDArray[np.int64]:
    """The (start, end] of each plane for the frame at `t`, with shape (..., PLANES, 2). None ends after `t`."""
    key_t, step_t, t = np.broadcast_arrays(key_t, step_t, t)
    thirds = [step_t + (t - step_t) * i // 3 for i in range(4)]
    bounds = [
        (key_t, t),
        (key_t, t),
        *((key_t - span, key_t) for span in AROUND_KEY),
        *((key_t, np.minimum(key_t + span, t)) for span in AROUND_KEY),
        *((t - span, t) for span in _RECENT),
        *zip(thirds, thirds[1:], strict=False),
    ]
    return np.moveaxis(np.array(bounds, np.int64), (0, 1), (-2, -1))
