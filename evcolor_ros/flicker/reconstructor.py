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
from evcolor_ros.flicker import confidence, validity
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.estimators.base import ColourEstimate, Estimator
from evcolor_ros.flicker.estimators.conditions import Conditions
from evcolor_ros.flicker.estimators.features import Features, features_of
from evcolor_ros.flicker.estimators.timing import TimingEstimator
from evcolor_ros.flicker.history import TemporalAverage
from evcolor_ros.flicker.motion import Motion, MotionEstimator, align_steps
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle, CycleTracker
from evcolor_ros.flicker.sync.phase_search import max_phase_error_ms

_MAX_EARLY_MS = 1.2  # How early the tracker can be, in a scene that is brighter than the chart.
_PHASE_ITERATIONS = 3
_LARGE_PHASE_ERROR_MS = 0.1  # From here on it is worth the time to compute a cycle's features again.
_PHASE_TOLERANCE = 0.1  # Plus this share of the correction, as slow pixels need less precision.
_PHASE_SMOOTHING = 0.5  # The share of a smaller error that is corrected in the next cycle.
_MAX_JUDGED_LAG_MS = 1.5  # Pixels that answer this much later than on the chart do not settle within a step.
_MAX_MOVING_SHARE = 0.15  # With more of the view in motion, its extra events would pass for lower thresholds.


@dataclass(frozen=True, eq=False)
class ColourFrame:
    t: Nanoseconds
    """The instant that the picture shows, near the middle of its cycle."""
    image: Image
    confidence: Floats
    """(height, width), from 0 where the colour is unknown to 1 where it is sure."""


class Reconstructor:
    def __init__(self, width: int, height: int, calibration: ColourCalibration | Path | str | Rig) -> None:
        """Given only a `Rig` with a shipped pattern, it assumes a typical sensor. Such colours are for preview only."""
        if isinstance(calibration, Path | str):
            calibration = ColourCalibration.load(calibration)
        self.calibration = None if isinstance(calibration, Rig) else calibration
        self._estimator: Estimator = (
            TimingEstimator.uncalibrated(calibration) if isinstance(calibration, Rig) else calibration.estimator
        )
        self.rig = self._estimator.rig
        self.rig.require_same(replace(self.rig, size=(width, height)))
        self._trigger_lead = self.calibration.trigger_lead if self.calibration else None
        self.cycles = CycleTracker(self.rig.pattern, self._trigger_lead)
        self.counts: Counter[str] = Counter()
        self.fault: str | None = None
        """What was wrong with the rig in the last cycle, if anything."""
        self.readout_load: NDArray[np.float64] | None = None
        """For each step of the last cycle, the share of its length for which the readout never paused."""
        self._motion = MotionEstimator(self.rig)
        self._history = TemporalAverage()
        self._conditions: Conditions | None = None
        self._phase_correction_ms = 0.0

    def run(self, items: Iterable[Item]) -> Iterator[ColourFrame]:
        for cycle in self.cycles.run(items):
            picture = self.picture(cycle)
            if picture:
                yield picture

    def picture(self, cycle: Cycle) -> ColourFrame | None:
        """The scene at the cycle's time, from it and the cycles before. None if the rig has a fault."""
        features = self._features(cycle)
        motion = self._motion.estimate(cycle, features)
        change = confidence.brightness_change(features, motion)
        is_moving = motion.is_moving | confidence.has_changed(change)

        aligned = self._aligned_in_phase(cycle, features, motion)
        estimate = self._estimator.estimate(cycle, aligned, is_moving)
        estimate = self._history.fuse(estimate, motion)
        srgb = self._estimator.to_srgb(estimate)

        self._conditions = estimate.conditions
        self.readout_load = features.busy
        self.fault = self._find_fault(features, estimate, srgb, is_moving)
        if self.fault:
            self.counts["cycles saturated" if validity.is_saturated(features) else "cycles out of range"] += 1
            self._history.clear()
            return None

        response = confidence.Response.of(aligned, estimate)
        default_sigma = self.calibration.error / 255 if self.calibration else 0.0
        self.counts["frames"] += 1
        return ColourFrame(
            cycle.t,
            to_bytes(confidence.fill_unknown(srgb, response)),
            confidence.confidence_of(estimate, response, change, motion, default_sigma),
        )

    @property
    def halted(self) -> str | None:
        """Why there are no pictures just now, if there are none."""
        return f"No lock: {self.cycles.why_unlocked}." if self.cycles.why_unlocked else self.fault

    @property
    def last_refusal(self) -> str | None:
        """The same, but a fault outlasts the loss of the lock, as at the end of a recording."""
        return self.fault or self.halted

    @property
    def readings(self) -> dict[str, str]:
        """What is known of the rig just now."""
        readings = {}
        if self.cycles.clock_ratio:
            readings["light clock"] = f"{self.cycles.clock_ratio - 1:+.3%}"
        if self._conditions:
            readings["ambient"] = f"{self._conditions.ambient:.1%}"
            readings["threshold change"] = f"{math.expm1(self._conditions.log_threshold_ratio):+.0%}"
        if self.calibration:
            readings["calibration RMSE"] = f"{self.calibration.error:.1f}"
        return readings

    def _features(self, cycle: Cycle) -> Features:
        return features_of(cycle.delayed(self._phase_correction_ms), self.rig.size, self.rig.readout_rate)

    def _aligned_in_phase(self, cycle: Cycle, features: Features, motion: Motion) -> Features:
        """The tracker finds the steps a little later in a darker scene. The estimator measures by how much."""
        aligned = align_steps(features, cycle, motion)
        is_timed_by_sync_pulses = self._trigger_lead is not None and cycle.trigger_lead is not None
        limit_ms = max_phase_error_ms(self.rig.pattern)
        for _ in range(_PHASE_ITERATIONS):
            before_ms = self._phase_correction_ms
            error_ms = -before_ms if is_timed_by_sync_pulses else self._estimator.phase_error_ms(aligned)
            is_small = abs(error_ms) < _LARGE_PHASE_ERROR_MS + _PHASE_TOLERANCE * abs(before_ms)
            step_ms = _PHASE_SMOOTHING * error_ms if is_small else error_ms
            self._phase_correction_ms = float(np.clip(before_ms + step_ms, -limit_ms, _MAX_EARLY_MS))
            if is_small or self._phase_correction_ms == before_ms:
                break
            aligned = align_steps(self._features(cycle), cycle, motion)
        return aligned

    def _find_fault(
        self, features: Features, estimate: ColourEstimate, srgb: Floats, is_moving: NDArray[np.bool_]
    ) -> str | None:
        """A dead LED comes first, as the deep darkness of its step can also saturate the readout."""
        if self.calibration is None:
            return validity.saturation(features)
        view = validity.thumbnail(srgb)
        comparison = validity.compare_views(self.calibration.view, view)
        fault = validity.dead_led(view, comparison) or validity.saturation(features)
        is_too_dark_to_judge = self._phase_correction_ms < -_MAX_JUDGED_LAG_MS
        if fault or is_too_dark_to_judge or is_moving.mean() > _MAX_MOVING_SHARE:
            return fault
        return validity.changed_conditions(estimate.conditions, view) or (comparison.fault() if comparison else None)


def warm_up() -> None:
    """Compile the kernels, so that the first live cycle does not wait for them."""
    cycle = Cycle(Events.join([]), np.arange(2), 0)
    motion = Motion(np.ones((2, 2, 2), np.float32), np.ones((2, 2), bool), periods_back=1)
    align_steps(features_of(cycle, (2, 2), 1.0), cycle, motion)
    zeros = np.zeros((2, 2, 3), np.float32)
    history = TemporalAverage()
    for _ in range(2):
        history.fuse(ColourEstimate(zeros, zeros), motion)
