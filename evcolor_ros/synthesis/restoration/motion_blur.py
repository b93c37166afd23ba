"""Measures the motion blur of a single key-frame, by fitting the events around it to its gradient.

Where the scene moves at a velocity v, a frame B that was exposed for a time T obeys

    log L(end of the exposure) - log L(its start) = -T v . gradient of log B

The left side is what the net events of the exposure measure. T v is fitted in each block of the picture, by least
squares, and gives the length of the blur. Of all intervals around the frame's stamp, the exposure fits best.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.restoration.event_counts import CELL, add_per_cell
from evcolor_ros.synthesis.restoration.exposure import HALF_EXPOSURES

_BLOCK = 8
"""Cells a side that are taken to move as one."""
_MAX_NET_EVENTS = 8.0
"""Per pixel. A cell with more holds a hot pixel."""
_MIN_SIGNAL_SHARE = 0.2
"""With fewer events, noise is too large a part of their power to be taken out."""
_FINE_CELL = 2
_MIN_SMEAR_RATIO = 0.85
"""Half the exposure over a sixth of it: sharp frames give about 0.6, and blurred ones 1 or more."""
_MIN_VARIANCE_SHARE = 0.4
_RIDGE = 0.02
_CHANCE_EXPLAINED = 0.08
"""The fit explains about this share of events that are not of the frame's scene."""
_PEAK_WIDTH = 0.15
"""The candidates that fit within this share of the best are averaged, since the peak is broad."""


class _Fit(NamedTuple):
    """Each field has one value for each interval."""

    explained: Floats
    """The share of the net events' power that the frame's gradient explains."""
    displacement: Floats
    """How far the moving parts of the scene went, in pixels, if the contrast threshold is 1."""


def exposure_of_one_frame(
    frame: KeyframeCheck, stamp: Nanoseconds, events: EventBuffer, until: Nanoseconds
) -> Nanoseconds:
    """A rough estimate, from the events up to `until`. Zero if there are none."""
    halves = HALF_EXPOSURES[: bisect_left(HALF_EXPOSURES, until - stamp) + 1]
    intervals = [(stamp - half, min(stamp + half, until)) for half in halves]
    explained = _fit(frame.log_luma, CELL, stamp, events, intervals).explained
    weights = np.maximum(explained - (1 - _PEAK_WIDTH) * explained.max(), 0)
    return int(2 * np.exp(np.average(np.log(halves), weights=weights))) if weights.any() else 0


def blur_length(
    frame: KeyframeCheck, stamp: Nanoseconds, exposure: Nanoseconds, events: EventBuffer, contrast_threshold: float
) -> float:
    """How far the scene moves during the exposure, in pixels. Only the events up to the stamp are used."""
    first_half = _fit(frame.log_luma, CELL, stamp, events, [(stamp - exposure // 2, stamp)])
    if first_half.explained[0] < _CHANCE_EXPLAINED:
        return 0.0
    return 2 * contrast_threshold * float(first_half.displacement[0])


def is_smeared(image: Image, stamp: Nanoseconds, exposure: Nanoseconds, events: EventBuffer) -> bool:
    """A closer look, as cells hide whether a frame is sharp: a sharp one fits a brief interval's events the better."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    rows, columns = (side // _FINE_CELL for side in grey.shape)
    if rows == 0 or columns == 0:
        return False
    whole_cells = grey[: rows * _FINE_CELL, : columns * _FINE_CELL]
    levels = cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA)
    log_luma = np.log(levels + np.float32(255 * BLACK_LEVEL), dtype=np.float32)
    intervals = [(stamp - exposure // 6, stamp), (stamp - exposure // 2, stamp)]
    brief, first_half = _fit(log_luma, _FINE_CELL, stamp, events, intervals).explained
    return bool(first_half > _MIN_SMEAR_RATIO * brief)


def less_cell_width(exposure: Nanoseconds, blur: float) -> Nanoseconds:
    """The cells blur the frame too, which lengthens the estimate. `blur` is the `blur_length` for that estimate."""
    return int(exposure * math.sqrt(max(1 - (2 * CELL / blur) ** 2, _MIN_VARIANCE_SHARE)))


def _fit(
    log_luma: Floats, cell: int, stamp: Nanoseconds, events: EventBuffer, intervals: list[tuple[int, int]]
) -> _Fit:
    """`log_luma` has one value for each square of `cell` pixels a side.

    Each of the `intervals` (start, end] contains the one before it, and the first one touches the stamp.
    """
    rows, columns = events.padded_shape
    added_counts = np.zeros((len(intervals), rows // cell, columns // cell, 2), np.float32)
    inner_start, inner_end = stamp, stamp
    for added, (start, end) in zip(added_counts, intervals, strict=True):
        add_per_cell(events, start, inner_start, added)
        add_per_cell(events, inner_end, end, added)
        inner_start, inner_end = start, end
    return _Fit(*_fit_blocks(log_luma, cell, added_counts))


@kernel(fastmath=True)
def _fit_blocks(log_luma: Floats, cell: int, added_counts: Floats) -> Floats:
    """The fields of `_Fit`, (2, N). `added_counts` (N, rows, columns, 2) holds what each interval adds to the last."""
    intervals = len(added_counts)
    rows, columns = log_luma.shape
    explained, power, signal_power, travel = np.zeros((4, intervals))
    for top in range(0, rows, _BLOCK):
        for left in range(0, columns, _BLOCK):
            # Sums over the block of products of the gradient (x, y) and the net events per pixel (e).
            yy, xy, xx = 0.0, 0.0, 0.0
            ey, ex, ee = np.zeros((3, intervals))
            for row in range(top, min(top + _BLOCK, rows)):
                for column in range(left, min(left + _BLOCK, columns)):
                    dy = (log_luma[min(row + 1, rows - 1), column] - log_luma[max(row - 1, 0), column]) / 2
                    dx = (log_luma[row, min(column + 1, columns - 1)] - log_luma[row, max(column - 1, 0)]) / 2
                    yy += dy * dy
                    xy += dx * dy
                    xx += dx * dx
                    black, white = 0.0, 0.0
                    for i in range(intervals):
                        black += added_counts[i, row, column, 0] / cell**2
                        white += added_counts[i, row, column, 1] / cell**2
                        net = min(max(black + white, -_MAX_NET_EVENTS), _MAX_NET_EVENTS)
                        ey[i] += net * dy
                        ex[i] += net * dx
                        ee[i] += net * net
                        # The two halves of a cell share the signal, but not the noise.
                        signal_power[i] += min(4 * black * white, net * net)
            ridge = _RIDGE * (xx + yy) + 1e-4
            xx += ridge
            yy += ridge
            for i in range(intervals):
                u = (yy * ex[i] - xy * ey[i]) / (xx * yy - xy * xy)
                v = (xx * ey[i] - xy * ex[i]) / (xx * yy - xy * xy)
                block_explained = u * ex[i] + v * ey[i]
                explained[i] += block_explained
                power[i] += ee[i]
                # A poor fit understates the speed, by the square root of the share that it explains.
                travel[i] += cell * np.hypot(u, v) * np.sqrt(max(block_explained, 0.0) * ee[i])
    out = np.empty((2, intervals), np.float32)
    for i in range(intervals):
        signal = max(signal_power[i], _MIN_SIGNAL_SHARE * power[i])
        by_chance = 2 / _BLOCK**2 * (power[i] - signal)
        out[0, i] = max(explained[i] - by_chance, 0.0) / (signal + 1e-6)
        out[1, i] = travel[i] / (explained[i] + 1e-6)
    return out
