"""How the network sees events: as count images over twelve time bins. Training and synthesis both take them from here.

A bin holds ON minus OFF events, except `total`, which holds their sum.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evcolor_ros.core.units import MILLISECOND

STEP = 50 * MILLISECOND
"""The network commits its recurrent state at each multiple of this."""


class _From(IntEnum):
    """The times that a bin's edges are measured from. A step runs from the last commit to the frame's time."""

    KEYFRAME = 0
    STEP_START = 1
    STEP_ONE_THIRD = 2
    STEP_TWO_THIRDS = 3
    FRAME = 4


# The bins on either side of the key-frame let the calibration account for exposure time and lag.
_BINS = {
    # name: (start, ms later), (end, ms later)
    "net": ((_From.KEYFRAME, 0), (_From.FRAME, 0)),
    "total": ((_From.KEYFRAME, 0), (_From.FRAME, 0)),
    "shortly before the key-frame": ((_From.KEYFRAME, -6), (_From.KEYFRAME, 0)),
    "long before the key-frame": ((_From.KEYFRAME, -36), (_From.KEYFRAME, 0)),
    "shortly after the key-frame": ((_From.KEYFRAME, 0), (_From.KEYFRAME, 6)),
    "long after the key-frame": ((_From.KEYFRAME, 0), (_From.KEYFRAME, 36)),
    "last 3 ms": ((_From.FRAME, -3), (_From.FRAME, 0)),
    "last 12 ms": ((_From.FRAME, -12), (_From.FRAME, 0)),
    "last 40 ms": ((_From.FRAME, -40), (_From.FRAME, 0)),
    "first third of the step": ((_From.STEP_START, 0), (_From.STEP_ONE_THIRD, 0)),
    "second third of the step": ((_From.STEP_ONE_THIRD, 0), (_From.STEP_TWO_THIRDS, 0)),
    "last third of the step": ((_From.STEP_TWO_THIRDS, 0), (_From.FRAME, 0)),
}
_REFERENCES = np.array(list(_BINS.values()))[..., 0]
_IS_FROM_KEYFRAME = _REFERENCES == _From.KEYFRAME
_THIRDS_BEFORE_FRAME = _From.FRAME - _REFERENCES
_OFFSETS = np.array(list(_BINS.values()))[..., 1] * MILLISECOND

EVENT_BINS = len(_BINS)
NET_BIN = 0
TOTAL_BIN = 1
BEFORE_KEYFRAME_BIN = 3
AROUND_KEYFRAME_BINS = slice(2, 6)
CUMULATIVE_BINS = 6
"""So many of the first bins start at a fixed time, and so can be carried forward as running sums."""
REGRESSION_BINS = 9
"""The change in log intensity is a weighted sum of so many of the first bins."""
STEP_BINS = slice(9, 12)

AROUND_KEYFRAME_LENGTHS = np.diff(_OFFSETS[AROUND_KEYFRAME_BINS]).ravel()
LOOK_BACK = int(-_OFFSETS.min())
"""How far a bin can reach back from a key-frame or a frame."""


def invert_polarity(event_bins: NDArray[np.float32]) -> None:
    """Swap ON and OFF in (EVENT_BINS, H, W), in place."""
    event_bins *= -1
    event_bins[TOTAL_BIN] *= -1


def bin_edges(keyframe_t: ArrayLike, step_start: ArrayLike, t: ArrayLike) -> NDArray[np.int64]:
    """The (start, end] of each bin for the frame at `t`, with shape (..., EVENT_BINS, 2). None ends after `t`."""
    keyframe, start, end = (np.asarray(time, np.int64)[..., None, None] for time in (keyframe_t, step_start, t))
    in_step = end + (start - end) * _THIRDS_BEFORE_FRAME // 3
    return np.minimum(np.where(_IS_FROM_KEYFRAME, keyframe, in_step) + _OFFSETS, end)
