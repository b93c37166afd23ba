"""Estimates the exposure time from the stream, as no ROS image message states it.

Where the scene moves at a velocity v, a frame B that was exposed for a time T obeys

    log L(end of the exposure) - log L(its start) = -T v . gradient of log B

The left side is what the net events of the exposure measure. So of all intervals around the frame's stamp, the
exposure is the one whose net events look most like a directional derivative of the frame. The direction is fitted
in each block of the picture, by least squares. The contrast threshold drops out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.restoration.event_counts import CELL, net_per_cell

_CANDIDATES = np.int64(2 * MILLISECOND * 2 ** (np.arange(12) / 2))
MAX_EXPOSURE = int(_CANDIDATES[-1])

_BLOCK = 8
"""Cells a side that are taken to move as one."""
_MAX_CELL_EVENTS = 100
"""A cell with more net events holds a hot pixel."""
_RIDGE = 0.02
_PEAK_WIDTH = 0.15
"""The candidates that fit within this share of the best are averaged, since the peak is broad."""
_RETENTION = 0.6
"""The share of the evidence that is kept at each key-frame. Auto-exposure takes a few frames to settle."""
_FEW_EVENTS = 0.005
"""A key-frame with this mean square of net events per cell counts for half."""


class _Fit(NamedTuple):
    """Each field has one value for each interval."""

    explained: Floats
    """The share of the net events' power that the frame's gradient explains."""
    power: Floats
    """The mean square of the net events per cell."""
    displacement: Floats
    """How far the moving parts of the scene went, in pixels, if the contrast threshold is 1."""


@dataclass(frozen=True, eq=False)
class FrameGradient:
    """The gradient of a frame's log luma."""

    t: Nanoseconds
    gradient: Floats
    """(2, H / CELL, W / CELL), per cell."""

    @classmethod
    def of(cls, grey: Image, t: Nanoseconds) -> "FrameGradient":
        """`grey` is uint8, and padded like the event counts."""
        cells = cv2.resize(grey.astype(np.float32), None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
        return cls(t, np.stack(np.gradient(np.log(cells + np.float32(255 * BLACK_LEVEL)))))

    def blur_length(self, events: EventBuffer, exposure: Nanoseconds, contrast_threshold: float) -> float:
        """How far the scene moves during the exposure, in pixels. Only the events up to the stamp are used."""
        first_half = np.array([[self.t - exposure // 2, self.t]])
        return 2 * contrast_threshold * float(self.fit(events, first_half).displacement[0])

    def fit(self, events: EventBuffer, intervals: np.ndarray) -> _Fit:
        """`intervals` (N, 2) holds (start, end] of each. Each interval contains the one before."""
        counts = np.zeros((len(intervals), *self.gradient.shape[1:]), np.float32)
        inner_start, inner_end = self.t, self.t
        for added, (start, end) in zip(counts, intervals, strict=True):
            added[:] = net_per_cell(events, start, inner_start) + net_per_cell(events, inner_end, end)
            inner_start, inner_end = start, end
        return _Fit(*_fit_blocks(self.gradient, counts))


@dataclass(frozen=True, eq=False)
class ExposureEstimator:
    evidence: Floats
    """For each candidate exposure, how well it has fitted the recent key-frames."""

    @classmethod
    def empty(cls) -> "ExposureEstimator":
        return cls(np.zeros(len(_CANDIDATES), np.float32))

    def updated(
        self, frame: FrameGradient, events: EventBuffer, until: Nanoseconds, longest: Nanoseconds
    ) -> "ExposureEstimator":
        """Learn from one key-frame and the events up to `until`. Its exposure was at most `longest`."""
        halves = _CANDIDATES[: np.searchsorted(_CANDIDATES, min(2 * (until - frame.t), longest)) + 1] // 2
        intervals = np.stack([frame.t - halves, np.minimum(frame.t + halves, until)], axis=1)
        fit = frame.fit(events, intervals)
        weight = fit.power[-1] / (fit.power[-1] + _FEW_EVENTS)
        evidence = self.evidence * (1 - (1 - _RETENTION) * weight)
        evidence[: len(halves)] += weight * fit.explained
        return ExposureEstimator(evidence)

    @property
    def exposure(self) -> Nanoseconds:
        """Zero while there is no evidence."""
        weights = np.maximum(self.evidence - (1 - _PEAK_WIDTH) * self.evidence.max(), 0)
        if not weights.any():
            return 0
        return int(np.exp(np.average(np.log(_CANDIDATES), weights=weights)))


@kernel(fastmath=True)
def _fit_blocks(gradient: Floats, added_counts: Floats) -> Floats:
    """The fields of `_Fit`, (3, N). `added_counts` (N, rows, columns) holds what each interval adds to the last."""
    intervals, rows, columns = added_counts.shape
    explained, power, travel = np.zeros((3, intervals))
    for top in range(0, rows, _BLOCK):
        for left in range(0, columns, _BLOCK):
            yy, xy, xx = 0.0, 0.0, 0.0
            ey, ex, ee = np.zeros((3, intervals))
            for row in range(top, min(top + _BLOCK, rows)):
                for column in range(left, min(left + _BLOCK, columns)):
                    dy, dx = gradient[0, row, column], gradient[1, row, column]
                    yy += dy * dy
                    xy += dx * dy
                    xx += dx * dx
                    total = 0.0
                    for i in range(intervals):
                        total += added_counts[i, row, column]
                        net = min(max(total, -_MAX_CELL_EVENTS), _MAX_CELL_EVENTS) / CELL**2
                        ey[i] += net * dy
                        ex[i] += net * dx
                        ee[i] += net * net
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
                travel[i] += CELL * np.hypot(u, v) * np.sqrt(max(block_explained, 0.0) * ee[i])
    out = np.empty((3, intervals), np.float32)
    out[0] = explained / (power + 1e-6)
    out[1] = power / (rows * columns)
    out[2] = travel / (explained + 1e-6)
    return out
