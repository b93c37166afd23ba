"""Estimates the exposure time from pairs of key-frames, as no ROS image message states it.

A frame shows the mean of the scene over its exposure T. To first order in the contrast threshold c, two frames obey

    log B(after) - log B(before) = c (E + D(after, T) - D(before, T))

E is the net events from one stamp to the other. D is the mean over the exposure of the net events since the stamp. The
estimate is the T for which the two sides correlate best, so c drops out.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.restoration.event_counts import net_per_cell

HALF_EXPOSURES = [round(MILLISECOND * 2 ** (step / 2)) for step in range(12)]
"""The events around a stamp are counted up to each of these times before and after it."""
MAX_EXPOSURE = 2 * HALF_EXPOSURES[-1]

_CANDIDATES = np.geomspace(2 * HALF_EXPOSURES[0], MAX_EXPOSURE, 45)
_MIDDLES = np.convolve([0, *HALF_EXPOSURES], [0.5, 0.5], "valid")
_WEIGHTS = np.maximum(0.5 - _MIDDLES / _CANDIDATES[:, None], 0)
"""(candidates, intervals): the share of an exposure that lies beyond the middle of each interval."""

_MAX_CELL_EVENTS = 200
"""Limits what a hot pixel adds."""
_SHADING_CELLS = 3
"""What varies over more cells than this is taken out, as it may be a change of exposure."""
_RETENTION = 0.7
"""The share of the evidence that is kept at each pair. Auto-exposure takes a few frames to settle."""
_MIN_EVIDENCE = 0.002


@dataclass(frozen=True, eq=False)
class ExposedFrame:
    """A key-frame and the events around it. Each image has one value for each cell, with its shading taken out."""

    log_luma: Floats
    imbalance: Floats
    """(intervals, rows, columns): the net events in each interval after the stamp, less those in the one before."""

    @classmethod
    def of(cls, log_luma: Floats, stamp: Nanoseconds, events: EventBuffer, reach: Nanoseconds) -> "ExposedFrame":
        """Only the events within `reach` of the stamp are used."""
        imbalance = np.zeros((len(HALF_EXPOSURES), *log_luma.shape), np.float32)
        inner = 0
        for index, outer in enumerate(np.minimum(HALF_EXPOSURES, reach).tolist()):
            if outer > inner:
                after = net_per_cell(events, stamp + inner, stamp + outer)
                before = net_per_cell(events, stamp - outer, stamp - inner)
                imbalance[index] = _event_detail(after - before, log_luma)
            inner = outer
        return cls(_detail(log_luma), imbalance)


@dataclass(frozen=True, eq=False)
class ExposureEstimator:
    evidence: Floats | None = None
    """For each candidate, how much better it has fitted the recent pairs than an instant would. None before a pair."""

    def updated(self, before: ExposedFrame, after: ExposedFrame, net_between: Floats) -> "ExposureEstimator":
        """`net_between` holds the net events per cell from one stamp to the other."""
        change = after.log_luma - before.log_luma
        terms = np.concatenate([[change, _event_detail(net_between, change)], after.imbalance - before.imbalance])
        terms = terms.reshape(len(terms), -1)
        products = (terms @ terms.T).astype(np.float64)

        # For each candidate, the right side is a weighted sum of all the terms but the first.
        weights = np.column_stack([np.ones(len(_WEIGHTS)), _WEIGHTS])
        covariance = weights @ products[0, 1:]
        power = ((weights @ products[1:, 1:]) * weights).sum(axis=1)
        unexplained = 1 - covariance**2 / (power * products[0, 0] + 1e-9)
        log_likelihood = -np.log(np.maximum(unexplained, 1e-3))
        earlier = 0 if self.evidence is None else _RETENTION * self.evidence
        return ExposureEstimator(np.asarray(earlier + log_likelihood - log_likelihood[0], np.float32))

    def duration(self, longest: Nanoseconds) -> Nanoseconds:
        """The best estimate up to `longest`. Zero if nothing tells it from an instant."""
        assert self.evidence is not None
        possible = self.evidence[: np.searchsorted(_CANDIDATES, longest) + 1]
        return int(_CANDIDATES[possible.argmax()]) if possible.max() > _MIN_EVIDENCE else 0


def _event_detail(net: Floats, like: Floats) -> Floats:
    """The counts are padded, and `like` is not."""
    return _detail(net[: like.shape[0], : like.shape[1]].clip(-_MAX_CELL_EVENTS, _MAX_CELL_EVENTS))


def _detail(image: Floats) -> Floats:
    return np.asarray(image - cv2.blur(image, (_SHADING_CELLS, _SHADING_CELLS)), np.float32)
