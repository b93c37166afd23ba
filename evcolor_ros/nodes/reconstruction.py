"""The node that publishes a colour picture on `rgb` for each cycle of the light, or nothing and the reason.

The executor decodes and enqueues the events. The worker thread owns the `Reconstructor`, publishes, and leaves a
`_WorkerState` for /diagnostics and the services to read.
"""

import threading
import time
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.stream import Frame, Image, Intrinsics, Item, Progress
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import SHIPPED, Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.reconstructor import ColourFrame, Reconstructor, warm_up
from evcolor_ros.flicker.rig import Rig, readout_rate
from evcolor_ros.flicker.settings import Equipment, Readout
from evcolor_ros.nodes.common.calibration_services import CalibrationServices
from evcolor_ros.nodes.common.flicker_settings import ReconstructionSettings
from evcolor_ros.nodes.common.latched import (
    CAMERA_SETUP,
    LIGHT_STATE,
    READOUT_LOAD,
    LatchedPublisher,
    LatchedSubscriber,
)
from evcolor_ros.nodes.common.node import ERROR, OK, EvcolorNode, Status
from evcolor_ros.nodes.common.process_tuning import ThreadConfig, long_lived_objects
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.work_queue import WorkQueue

# After any change to the light or the rig, having no picture is normal for this much event time.
_SETTLING_TIME = 2 * SECOND  # The queue may still hold that much from before the change,
_SETTLING_CYCLES = 3  # and the lock takes a few cycles.

_CYCLES_PER_LOAD = 3  # The median of three ignores the cycle in which the light came on.
_STATE_PERIOD_S = 0.1
_READY_TIMEOUT_S = 30.0
_DARK_TIMEOUT_S = 1.0  # The reply to light/start may overtake light/state.


class _Setup(NamedTuple):
    """All that a `Reconstructor` is made from."""

    size: tuple[int, int]
    light: str | None
    pattern_steps: list[dict[str, Any]] | None
    pattern_name: str | None
    camera: dict[str, Any]
    calibration: ColourCalibration | None


@dataclass(frozen=True)
class _WorkerState:
    status: Status
    rig: Rig | None = None
    light: dict[str, Any] | None = None
    """The light/state that the worker had seen."""
    is_settling: bool = True


class ReconstructionNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(ReconstructionSettings)
        self._equipment = self.declare(Equipment)
        self._readout = self.declare(Readout)
        self._threads = self.declare(ThreadConfig)
        self._named_pattern = Pattern.load(self._settings.pattern) if self._settings.pattern else None

        self._light = LatchedSubscriber(self, LIGHT_STATE)
        self._camera = LatchedSubscriber(self, CAMERA_SETUP)
        self._queue = WorkQueue(self, frames=False)
        self._outputs = Outputs(self, {"rgb": IMAGE, "camera_info": CAMERA_INFO, "confidence": IMAGE, "preview": IMAGE})
        self._load_publisher = LatchedPublisher(self, READOUT_LOAD)
        self._state = _WorkerState(Status(OK, "Starting."))
        self._calibrator = CalibrationServices(self, self._settings.calibration, self._threads, self._wait_for_rig)

        # Only the worker uses these.
        self._setup: _Setup | None = None
        self._rig: Rig | None = None
        self._reconstructor: Reconstructor | None = None
        self._setup_error = ""
        self._seen_light: dict[str, Any] | None = None
        self._changed_at: Nanoseconds = 0
        self._state_due_at = 0.0
        self._recent_loads: list[NDArray[np.float64]] = []
        self.work(self._reconstruct)

    def status(self) -> Status:
        progress = self._calibrator.fit_progress
        if progress is not None:
            tenths = int(10 * progress)  # Each new message is logged.
            return Status(OK, f"Calibrating: {10 * tenths}%.", {"calibration progress": f"{progress:.0%}"})
        no_input = self._queue.why_empty()
        if no_input:
            return no_input
        if self._light.values.get("playing") is False:
            return Status(OK, "The light is dark: there is no output.")
        return self._state.status

    def _wait_for_rig(self) -> Rig:
        """For a service: the rig, once its light plays the pattern that it will keep."""
        began_at = time.monotonic()
        dark_since = began_at
        while not self.stop.is_set():
            now = time.monotonic()
            state = self._state
            light = self._light.values
            if light.get("playing") is False and not light.get("starting"):
                require(now - dark_since < _DARK_TIMEOUT_S, "The light is dark. Start it first.")
            else:
                dark_since = now
                if state.rig and state.light is light and self._is_steady(state, light):
                    return state.rig
            require(now - began_at < _READY_TIMEOUT_S, self.status().message)
            self.stop.wait(_STATE_PERIOD_S)
        raise InputError("The node is exiting.")

    def _is_steady(self, state: _WorkerState, light: dict[str, Any]) -> bool:
        can_measure = self._calibrator.calibration is None and state.status.level != ERROR
        pattern_may_change = light.get("measuring") and can_measure
        return not (state.is_settling or light.get("starting") or light.get("holding") or pattern_may_change)

    def _reconstruct(self) -> None:
        self._threads.apply()
        with long_lived_objects():
            warm_up()
        for size, items in self._queue.sensors():
            for item in items:
                self._calibrator.snapshots.feed(item)
                if self._calibrator.fit_progress is not None:
                    self._pause()
                    continue
                if isinstance(item, Progress):
                    self._follow_changes(size, item.t)
                if self._reconstructor:
                    self._process(self._reconstructor, item)
                if isinstance(item, Progress) and time.monotonic() >= self._state_due_at:
                    self._update_state(item.t)

    def _pause(self) -> None:
        """Leave the CPU and the interpreter to a calibration's fit, and begin afresh after it."""
        if self._setup:
            self._setup = None
            self._reconstructor = None
            self._state = _WorkerState(Status(OK, "Locking on to the light."))

    def _follow_changes(self, size: tuple[int, int], t: Nanoseconds) -> None:
        light = self._light.values
        setup = _Setup(
            size,
            light.get("light"),
            light.get("pattern"),
            light.get("pattern_name"),
            self._camera.values,
            self._calibrator.calibration,
        )
        time_went_back = t < self._changed_at
        if setup != self._setup or light is not self._seen_light or time_went_back:
            self._seen_light = light
            self._changed_at = t
        if setup != self._setup:
            self._setup = setup
            self._rebuild(setup)

    def _rebuild(self, setup: _Setup) -> None:
        self._rig = None
        self._reconstructor = None
        self._recent_loads = []
        try:
            self._rig = self._rig_of(setup)
            if setup.calibration:
                setup.calibration.estimator.rig.require_same(self._rig)
            self._reconstructor = Reconstructor(*setup.size, setup.calibration or _for_preview(self._rig))
        except InputError as error:
            self._setup_error = str(error)

    def _rig_of(self, setup: _Setup) -> Rig:
        if setup.pattern_steps and setup.pattern_name:
            pattern = Pattern.of(setup.pattern_steps, setup.pattern_name)
        elif self._named_pattern:
            pattern = self._named_pattern
        elif setup.calibration:
            pattern = setup.calibration.estimator.rig.pattern
        else:
            raise InputError("The pattern is not known. Give a pattern or a calibration.")
        from_parameters = {name: value for name, value in asdict(self._equipment).items() if value is not None}
        equipment = {"light": setup.light, **setup.camera, **from_parameters}
        return Rig(pattern, setup.size, readout_rate(setup.size, self._readout.readout_rate), **equipment)

    def _process(self, reconstructor: Reconstructor, item: Item) -> None:
        for cycle in reconstructor.cycles.feed(item):
            if self._queue.is_behind():
                reconstructor.counts["cycles skipped"] += 1
                continue
            picture = reconstructor.picture(cycle)
            if picture:
                self._publish(picture, is_calibrated=reconstructor.calibration is not None)
            if reconstructor.calibration is None:  # A calibration fixes the pattern.
                self._report_load(reconstructor)

    def _report_load(self, reconstructor: Reconstructor) -> None:
        """Tell the controller how busy each step keeps the readout, so that it can choose the pattern."""
        assert reconstructor.readout_load is not None
        self._recent_loads.append(reconstructor.readout_load)
        if len(self._recent_loads) == _CYCLES_PER_LOAD:
            loads = np.median(self._recent_loads, axis=0).round(3).tolist()
            self._load_publisher.publish(pattern_name=reconstructor.rig.pattern.name, loads=loads)
            self._recent_loads = []

    def _publish(self, picture: ColourFrame, is_calibrated: bool) -> None:
        decoder = self._queue.subscriber.decoder
        intrinsics = decoder.intrinsics.get(decoder.topics.events_info, Intrinsics()) if decoder else Intrinsics()

        def frame(image: Image) -> Frame:
            return Frame(picture.t, image, self._settings.frame_id, intrinsics)

        if is_calibrated:
            self._outputs.send(picture_messages(frame(picture.image), "rgb"))
            self._outputs.offer("confidence", lambda: encode_image(frame(to_bytes(picture.confidence))))
            self._outputs.offer("preview", lambda: encode_image(frame(picture.image)))
        else:
            self._outputs.offer("preview", lambda: encode_image(frame(_marked_uncalibrated(picture.image))))
        self._outputs.meter.note_latency(self._queue.lag)

    def _update_state(self, t: Nanoseconds) -> None:
        self._state_due_at = time.monotonic() + _STATE_PERIOD_S
        reconstructor = self._reconstructor
        problem = reconstructor.halted if reconstructor else self._setup_error
        values = {**reconstructor.counts, **reconstructor.readings} if reconstructor else {}
        period = self._rig.pattern.period if self._rig else 0
        is_settling = bool(problem) and t - self._changed_at < _SETTLING_TIME + _SETTLING_CYCLES * period

        if reconstructor and is_settling:
            status = Status(OK, "Locking on to the light.", values)
        elif self._rig is None:
            status = self.waiting(str(problem))  # The controller may still be starting.
        elif problem:
            status = Status(ERROR, problem, values)
        elif self._calibrator.calibration is None:
            status = self.waiting("Uncalibrated: colour is on preview only. Call the calibrate service.", values)
        else:
            status = Status(OK, f"Reconstructing from {self._queue.topics}.", values)
        self._state = _WorkerState(status, self._rig, self._seen_light, is_settling)


def _for_preview(rig: Rig) -> Rig:
    require(rig.pattern.name in SHIPPED, "A pattern of your own has no preview. Calibrate.")
    return rig


def _marked_uncalibrated(image: Image) -> Image:
    marked = image.copy()
    for colour, thickness in ((0, 0, 0), 3), ((255, 255, 255), 1):  # White letters with a black outline.
        cv2.putText(marked, "UNCALIBRATED", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, thickness)
    return marked
