"""The streaming reconstructor: events in, a colour picture for each cycle of the light out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.stream import Events, Floats, Image, Item
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.flicker import motion, validity
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.estimators.base import Estimator
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.estimators.timing import TimingEstimator
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle, CycleTracker


@dataclass(frozen=True, eq=False)
class ColourFrame:
    t: Nanoseconds
    """The middle of its cycle."""
    image: Image
    confidence: Floats
    """0 where the scene moved, 1 where it stood still."""


class Reconstructor:
    def __init__(self, width: int, height: int, calibration: ColourCalibration | Path | str | Rig) -> None:
        """Given a mere `Rig` with a shipped pattern, it guesses. Such colours are for looking at only."""
        if isinstance(calibration, Path | str):
            calibration = ColourCalibration.load(calibration)
        self.calibration = None if isinstance(calibration, Rig) else calibration
        self._estimator: Estimator = (
            TimingEstimator.uncalibrated(calibration) if isinstance(calibration, Rig) else calibration.estimator
        )
        self.rig = self._estimator.rig
        self.rig.require_same(replace(self.rig, size=(width, height)))
        self.cycles = CycleTracker(self.rig.pattern, self.calibration.trigger_lead if self.calibration else None)
        self.counts: Counter[str] = Counter()
        self.readout_load: NDArray[np.float64] | None = None
        """For each step of the last cycle, the share of its length for which the readout never paused."""
        self._conditions: Conditions | None = None
        self._refusal: str | None = None
        self._previous: tuple[Nanoseconds, Floats] | None = None

    @property
    def halted(self) -> str | None:
        """Why there are no pictures just now, if there are none."""
        return f"No lock: {self.cycles.why_unlocked}." if self.cycles.why_unlocked else self._refusal

    @property
    def readings(self) -> dict[str, str]:
        """What is known of the rig just now."""
        readings = {"light clock": f"{self.cycles.clock_ratio - 1:+.3%}"} if self.cycles.clock_ratio else {}
        if self._conditions:
            ambient, log_threshold_ratio, *_ = self._conditions
            readings |= {"ambient": f"{ambient:.1%}", "threshold change": f"{math.expm1(log_threshold_ratio):+.0%}"}
        return readings | ({"calibration RMSE": f"{self.calibration.error:.1f}"} if self.calibration else {})

    @property
    def last_refusal(self) -> str | None:
        return self._refusal or self.halted

    def run(self, items: Iterable[Item]) -> Iterator[ColourFrame]:
        return filter(None, map(self.picture, self.cycles.run(items)))

    def picture(self, cycle: Cycle) -> ColourFrame | None:
        """The cycle's colours, unless they cannot be trusted."""
        features = features_of(cycle, self.rig.size, self.rig.readout_rate)
        self.readout_load = features.busy
        self._refusal = validity.saturation(features)
        if self._refusal:
            self.counts["cycles saturated"] += 1
            return None
        estimate = self._estimator.estimate(cycle, features)
        self._conditions = estimate.conditions
        self._refusal = validity.out_of_range(estimate, self.calibration.view) if self.calibration else None
        if self._refusal:
            self.counts["cycles out of range"] += 1
            return None
        before, self._previous = self._previous, (cycle.t, estimate.colours)
        recent = before and 0 < cycle.t - before[0] < 4 * self.rig.pattern.period
        confidence = motion.confidence(estimate.colours, before[1] if before and recent else None)
        self.counts["frames"] += 1
        return ColourFrame(cycle.t, to_bytes(motion.defringed(estimate.colours, confidence)), confidence)


def warm_up() -> None:
    """Compile the kernel, so that the first live cycle does not wait for it."""
    features_of(Cycle(Events.join([]), np.arange(2), 0), (1, 1), 1.0)
