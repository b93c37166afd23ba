"""Tells users when the streams are faulty, and what to do about it."""

import logging

import numpy as np

from evcolor_ros.core.stream import Events, Image
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.synthesis.calibration.agreement import Agreement, Verdict
from evcolor_ros.synthesis.calibration.diagnosis import Diagnosis
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.step import SynthesisStep
from evcolor_ros.synthesis.stepper import StreamStep

INVERTED = "The events' polarity is inverted, and is being corrected. Swap ON and OFF in the driver or the converter."
UNRELATED = (
    "The events do not explain the frames, so the key-frame is held. The frames may be mirrored, from another camera "
    "(run `evcolor register`), or on a clock that is off or runs at another speed (put both cameras on one clock)."
)
FRAMES_STOPPED = (
    "The key-frames have stopped, so the picture is made from events alone and fades to grey. "
    "Check the frame camera and its driver."
)
SATURATED = (
    "The event sensor is saturated: nearly every pixel fired at once, and events may be late or lost. "
    "Avoid flashes and flickering lights, or raise the contrast thresholds."
)

_BURST = 10 * MILLISECOND
"""A DAVIS346 takes about this long to read out all its pixels once."""
_SATURATED_SHARE = 0.8
_WARNING_LIFETIME = 2 * SECOND
"""A passing fault is shown for this long."""
_GOOD_CORRELATION = 0.8
"""Above this, a clock offset would be too small to matter."""
_DIAGNOSIS_PERIODS = (SECOND // 4, 8 * SECOND)
"""The search takes some milliseconds, so it is repeated ever more rarely."""

_log = logging.getLogger(__name__)


class FaultMonitor:
    """Logs each warning once, and keeps those that still hold."""

    def __init__(self, events: EventBuffer, width: int, height: int) -> None:
        """The size is that of the events in the buffer."""
        self.warnings: tuple[str, ...] = ()
        self._events = events
        self._pixels = width * height
        self._diagnosis = Diagnosis(width, height)
        self._logged: set[str] = set()
        self.reset()

    def reset(self) -> None:
        self._diagnosis.reset()
        self._expiries: dict[str, Nanoseconds] = {}
        self._checked_keyframe: Nanoseconds | None = None
        self._cause: str | None = None
        self._next_diagnosis: Nanoseconds | None = None
        self._diagnosis_period = _DIAGNOSIS_PERIODS[0]
        self._checked_until: Nanoseconds | None = None

    def add_events(self, events: Events) -> None:
        self._diagnosis.add_events(events)

    def add_keyframe(self, t: Nanoseconds, image: Image) -> None:
        self._diagnosis.add_keyframe(t, image)

    def check(self, step: StreamStep, t: Nanoseconds) -> None:
        """Call this for each frame."""
        state = step.start
        keyframe_t = state.camera.keyframe_t
        if keyframe_t is not None and keyframe_t != self._checked_keyframe:
            self._checked_keyframe = keyframe_t
            self._diagnose(state.sensor.agreement, keyframe_t)
            check = state.synthesis.check if state.synthesis else state.camera.check
            if check and check.fault:
                self._expiries[check.fault.value] = t + _WARNING_LIFETIME
        unchecked_from = self._checked_until
        if unchecked_from is None:
            unchecked_from = keyframe_t or state.t
        if self._is_saturated(unchecked_from, t):
            self._expiries[SATURATED] = t + _WARNING_LIFETIME
        self._checked_until = t

        warnings = [warning for warning, expiry in self._expiries.items() if t <= expiry]
        if state.synthesis is None and keyframe_t is not None and t >= state.camera.overdue_t:
            warnings.append(FRAMES_STOPPED)
        elif self._cause:
            warnings.append(self._cause)
        elif isinstance(step.result, SynthesisStep) and step.result.verdict is Verdict.UNRELATED:
            warnings.append(UNRELATED)
        elif state.sensor.agreement.verdict is Verdict.INVERTED:
            warnings.append(INVERTED)
        self.warnings = tuple(warnings)
        for warning in warnings:
            kind = warning.partition(" stamped ")[0]  # An offset that drifts is still the same fault.
            if kind not in self._logged:
                self._logged.add(kind)
                _log.warning("%s", warning)

    def _diagnose(self, agreement: Agreement, keyframe_t: Nanoseconds) -> None:
        if agreement.correlation is None or abs(agreement.correlation) > _GOOD_CORRELATION:
            self._cause = None
        elif self._next_diagnosis is None or keyframe_t >= self._next_diagnosis:
            self._cause = self._diagnosis.likely_cause(polarity=-1 if agreement.verdict is Verdict.INVERTED else 1)
            self._next_diagnosis = keyframe_t + self._diagnosis_period
            self._diagnosis_period = min(2 * self._diagnosis_period, _DIAGNOSIS_PERIODS[1])

    def _is_saturated(self, start: Nanoseconds, end: Nanoseconds) -> bool:
        """Whether nearly all pixels fired within one burst, in (start, end]."""
        starts = np.arange(max(start, end - SECOND) - _BURST // 2, end, _BURST // 2)
        if len(starts) == 0:
            return False
        ends = np.minimum(starts + _BURST, end)
        counts = self._events.number_between(starts, ends)
        busiest = counts.argmax()
        if counts[busiest] < _SATURATED_SHARE * self._pixels:
            return False
        fired = self._events.on_off_counts(starts[busiest], ends[busiest]).any(axis=2)
        return bool(fired.mean() >= _SATURATED_SHARE)
