"""Drives the RGB light. It is dark until someone starts it, and again when the time is up or anything goes wrong."""

import concurrent.futures
import math
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from evcolor_ros.codecs.topic_names import INFO
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.devices.light.base import open_light
from evcolor_ros.devices.light.controller import FIRST_CONNECTION_S, HOLD_S, LightController, LightState, LightStatus
from evcolor_ros.devices.light.pattern import SHIPPED, Pattern
from evcolor_ros.devices.light.settings import LightSettings
from evcolor_ros.flicker.rig import SATURATED, Rig, loads, readout_rate
from evcolor_ros.flicker.settings import Readout
from evcolor_ros.nodes.common.latched import LIGHT_STATE, LatchedPublisher
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.services import serve

_DAVIS346_SIZE = (346, 260)
_COMMAND_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class ControllerSettings:
    pattern: str | None = None
    """A YAML file or a shipped name. By default the calibration's, or else the fastest that fits."""
    calibration: Path | None = None
    threshold: float = 0.2
    """The sensor's contrast threshold, roughly, for judging what fits its readout."""
    duration: float = 60.0
    """How many seconds a start lasts. 0 is until stopped."""
    start: bool = False
    """Start the light once, as soon as it is connected."""
    camera_info: str = INFO
    """The topic that tells the sensor's size."""

    def __post_init__(self) -> None:
        require(self.duration >= 0 and self.threshold > 0, "The duration and the threshold cannot be negative.")


class FlickerController(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(ControllerSettings, ("duration",), self._use_settings)
        self._readout = self.declare(Readout)
        self._light = open_light(self.declare(LightSettings))
        self._size = _DAVIS346_SIZE
        self._choose_pattern()  # A pattern that the light cannot play ends the node now, not at the first start.
        self.create_subscription(CameraInfo, self._settings.camera_info, self._note_size, qos_profile_sensor_data)
        self._tell = LatchedPublisher(self, LIGHT_STATE).publish
        self._controller = LightController(self._light, self._publish_state)
        self._publish_state(self._controller.status)
        if self._settings.start and not os.environ.get("EVCOLOR_RESPAWNED"):
            self._controller.start(self._choose_pattern(), self._settings.duration or math.inf)
        serve(self, "light/start", self._start)
        serve(self, "light/stop", self._stop)
        serve(self, "light/hold", self._hold)
        self.work(lambda: self._controller.run(stop))

    def status(self) -> Status:
        light = self._controller.status
        if light.awaits_first_connection:
            return Status(OK, f"Connecting to the light. {light.error or ''}".strip())
        if light.state is LightState.DISCONNECTED:
            return Status(ERROR, str(light.error))
        if light.pattern:
            return Status(OK, f"Playing {light.pattern.name}.")
        message = f"The light is dark. Start it with {self.resolve_service_name('light/start')}."
        return Status(WARN, f"{light.error} {message}") if light.error else Status(OK, message)

    def _start(self) -> str:
        pattern = self._controller.status.pattern or self._choose_pattern()
        duration = self._settings.duration
        self._wait_for(self._controller.start(pattern, duration or math.inf), FIRST_CONNECTION_S + _COMMAND_TIMEOUT_S)
        return f"Playing {pattern.name} for {duration:g} s." if duration else f"Playing {pattern.name} until stopped."

    def _stop(self) -> str:
        self._wait_for(self._controller.stop())
        if self._controller.status.state is LightState.DISCONNECTED:
            return "The light is not connected. It will be dark when it is."
        return "The light is dark."

    def _hold(self) -> str:
        self._wait_for(self._controller.hold())
        return f"Steady white for {HOLD_S:g} s, for a photo."

    def _wait_for(self, command: Future[None], timeout_s: float = _COMMAND_TIMEOUT_S) -> None:
        try:
            command.result(timeout_s)
        except concurrent.futures.TimeoutError:
            self._controller.stop()  # A command that was reported as failed must not light it later.
            raise InputError("The light does not respond. Cut its power.") from None

    def _publish_state(self, light: LightStatus) -> None:
        pattern = {"pattern": light.pattern.steps, "pattern_name": light.pattern.name} if light.pattern else {}
        self._tell(light=self._light.name, playing=light.pattern is not None, **pattern)

    def _use_settings(self, settings: ControllerSettings) -> None:
        self._settings = settings

    def _named_pattern(self) -> Pattern | None:
        settings = self._settings
        if settings.pattern:
            return Pattern.load(settings.pattern)
        if settings.calibration and settings.calibration.exists():
            return Rig.from_calibration(settings.calibration).pattern
        return None

    def _choose_pattern(self) -> Pattern:
        named = self._named_pattern()
        candidates = [named] if named else [Pattern.load(name) for name in SHIPPED]
        playable = [pattern for pattern in candidates if not self._light.why_unplayable(pattern)]
        if not playable:
            raise InputError(self._light.why_unplayable(candidates[0]))
        return next((p for p in playable if self._load(p) < SATURATED), min(playable, key=self._load))

    def _load(self, pattern: Pattern) -> float:
        rate = readout_rate(self._size, self._readout.readout_rate)
        return float(loads(pattern, self._size, rate, self._settings.threshold).max())

    def _note_size(self, info: CameraInfo) -> None:
        self._size = info.width, info.height
