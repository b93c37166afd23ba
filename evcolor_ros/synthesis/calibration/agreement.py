"""Whether the events and the key-frames show the same scene, and with which polarity.

With K the band-passed log luma of a key-frame, and E that of the net events since:

    two key-frames:  K(after) - K(before) = C * E,  so their correlation is near 1, or -1 with inverted polarity
    one key-frame:   |K + C * E| = |K| under motion,  so the correlation of K and E is about -C * |E| / (2 * |K|)

The second is weaker. It serves only until a pair of key-frames has been seen.
"""

from enum import Enum
from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.calibration.keyframe_check import THUMBNAIL_BLOCK, KeyframeCheck, thumbnail
from evcolor_ros.synthesis.events.block_statistics import BLOCK
from evcolor_ros.synthesis.events.representation import BEFORE_KEYFRAME_BIN, NET_BIN

MIN_CORRELATION = 0.25
"""Loosely registered cameras reach 0.4, and unrelated ones stay under 0.2."""
_OUTLIER_SHARE = 0.6
"""A pair whose correlation is below this share of the usual one has a spoiled key-frame."""
_RETENTION = 0.6
"""With this, one or two spoiled pairs do not stop synthesis, and one good pair starts it again."""

# What varies over more thumbnail pixels than this is taken out, as it may be exposure or vignetting.
_PAIR_SIGMA = 3.0
_SINGLE_SIGMA = 1.0

_MAX_COUNT = 20
"""Limits what a hot pixel adds."""
_MIN_LOG_CHANGE = 0.02
_MIN_UNREPORTED_LOG_CHANGE = 0.06
"""Where no events show motion, the frames must change by more than their own noise to count against them."""

# With one key-frame, these correlations are beyond chance.
_INVERTED_CORRELATION = 0.06
_ALIGNED_CORRELATION = -0.14
_CLEAR_CORRELATION = -0.35
_MIN_THUMBNAIL_PIXELS = 100

MIRRORS = {"left to right": 1, "top to bottom": 0, "both ways": -1}
"""OpenCV's codes."""


class Verdict(Enum):
    AGREES = 1
    INVERTED = 2
    UNRELATED = 3


class Agreement(NamedTuple):
    correlation: float | None = None
    """The running mean over the pairs of key-frames. None until one has shown enough change."""
    last_pair_fits: bool = True

    @property
    def verdict(self) -> Verdict | None:
        if self.correlation is None:
            return None
        if abs(self.correlation) < MIN_CORRELATION:
            return Verdict.UNRELATED
        return Verdict.AGREES if self.correlation > 0 else Verdict.INVERTED

    def updated(self, of_pair: float | None) -> "Agreement":
        if of_pair is None:
            return self._replace(last_pair_fits=True)
        earlier = of_pair if self.correlation is None else self.correlation
        correlation = _RETENTION * earlier + (1 - _RETENTION) * of_pair
        least = max(MIN_CORRELATION, _OUTLIER_SHARE * abs(earlier))
        return Agreement(correlation, last_pair_fits=bool(of_pair * np.sign(correlation) >= least))


def correlate_pair(
    before: KeyframeCheck, after: KeyframeCheck, net: Floats, activity: Floats, threshold: float
) -> float | None:
    """None if too little has changed to tell. `net` (H, W) leads from one to the other, and `activity` is by block."""
    if before.luma.size < _MIN_THUMBNAIL_PIXELS:
        return None
    weights = (1 - before.blindness) * (1 - after.blindness)
    if activity.any():
        side = BLOCK // THUMBNAIL_BLOCK
        weights *= activity.repeat(side, axis=0).repeat(side, axis=1)[: weights.shape[0], : weights.shape[1]]
    weights = np.sqrt(weights / (weights.sum() + 1e-6))
    change = weights * band_pass(after.log_luma - before.log_luma, _PAIR_SIGMA)
    events = weights * band_pass(thumbnail(net.clip(-_MAX_COUNT, _MAX_COUNT)), _PAIR_SIGMA)

    if activity.any():
        has_changed = max(_norm(change), threshold * _norm(events)) > _MIN_LOG_CHANGE
    else:
        has_changed = _norm(change) > _MIN_UNREPORTED_LOG_CHANGE
    return _correlation(change, events) if has_changed else None


def judge_by_one_keyframe(keyframe: KeyframeCheck, event_bins: Floats, threshold: float, camera_moves: bool) -> Verdict:
    """The events have the benefit of any doubt. `event_bins` is (EVENT_BINS, H, W), with no padding."""
    if keyframe.fault or keyframe.luma.size < _MIN_THUMBNAIL_PIXELS:
        return Verdict.AGREES

    # Taking off the events before the key-frame cancels the effect of lag and misregistration.
    net = (event_bins[NET_BIN] - event_bins[BEFORE_KEYFRAME_BIN]).clip(-_MAX_COUNT, _MAX_COUNT)
    edges = band_pass(keyframe.log_luma, _SINGLE_SIGMA)
    events = band_pass(thumbnail(net), _SINGLE_SIGMA)
    measured = _correlation(edges, events)
    if measured < _ALIGNED_CORRELATION:
        return Verdict.AGREES
    for code in MIRRORS.values():
        mirrored = band_pass(thumbnail(np.asarray(cv2.flip(net, code))), _SINGLE_SIGMA)
        if _correlation(edges, mirrored) < min(_ALIGNED_CORRELATION, -2 * abs(measured)):
            return Verdict.UNRELATED
    if measured > _INVERTED_CORRELATION:
        return Verdict.INVERTED
    # Before a fixed camera, events away from the key-frame's edges may just be something coming into view.
    expected = -threshold * _norm(events) / (2 * _norm(edges) + 1e-6)
    if camera_moves and expected < _CLEAR_CORRELATION and measured > -_INVERTED_CORRELATION:
        return Verdict.UNRELATED
    return Verdict.AGREES


def band_pass(plane: Floats, sigma: float) -> Floats:
    return np.asarray(plane - cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


def _correlation(a: Floats, b: Floats) -> float:
    return float((a * b).sum()) / (_norm(a) * _norm(b) + 1e-9)


def _norm(plane: Floats) -> float:
    return float(cv2.norm(plane))
