"""Drives the RGB light. It is dark until someone starts it, and again when the time is up or anything goes wrong."""

import math
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from evcolor_ros.codecs.topic_names import INFO
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.base import LightUnavailable, open_light
from evcolor_ros.devices.light.pattern import SHIPPED, Pattern
from evcolor_ros.devices.light.settings import LightSettings
from evcolor_ros.flicker.rig import SATURATED, Rig, loads, readout_rate
from evcolor_ros.flicker.settings import Readout
from evcolor_ros.nodes.common.latched import LIGHT_STATE, teller
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.services import serve

HOLD_S = 1.5
_WHITE = Pattern(((1.0, 1.0, 1.0),), (SECOND // 2,), "white")
_SLOWEST_SENSOR = (346, 260)
_PATIENCE_S = 10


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
        self._settings = self.declare(ControllerSettings, ("duration",), partial(setattr, self, "_settings"))
        self._readout, self._light = self.declare(Readout), open_light(self.declare(LightSettings))
        self._size, self._pattern = _SLOWEST_SENSOR, self._named_pattern()
        self._choose_pattern()  # A pattern that the light cannot play ends the node now, not at the first start.
        self.create_subscription(CameraInfo, self._settings.camera_info, self._note_size, qos_profile_sensor_data)
        self._tell = partial(teller(self, LIGHT_STATE), light=self._light.name)
        self._tell(playing=False)
        self._state = Status(WARN, "Connecting to the light.")
        self._until = 0.0
        """The light may be on up to this time, and at no other."""
        self._holding = self._connected = False
        self._interrupt, self._lit = threading.Event(), threading.Event()
        for service, job in (("start", self._start), ("stop", self._stop), ("hold", self._hold)):
            serve(self, f"light/{service}", job)
        self.work(self._drive)
        self.resources.callback(self._interrupt.set)

    def status(self) -> Status:
        return self._state

    def _start(self) -> str:
        require(self._connected, self._state.message)
        pattern = self._permit()
        require(self._lit.wait(_PATIENCE_S), self._state.message)
        length = f"for {self._settings.duration:g} s" if self._settings.duration else "until stopped"
        return f"Playing {pattern.name} {length}."

    def _permit(self) -> Pattern:
        if not self._lit.is_set():
            self._pattern = self._choose_pattern()
        assert self._pattern
        self._until = time.monotonic() + (self._settings.duration or math.inf)
        self._interrupt.set()
        return self._pattern

    def _stop(self) -> str:
        self._until = 0.0
        self._interrupt.set()
        deadline = time.monotonic() + _PATIENCE_S
        while self._lit.is_set() and time.monotonic() < deadline:
            time.sleep(0.005)
        require(not self._lit.is_set(), "The light does not respond. Cut its power.")
        return "The light is dark."

    def _hold(self) -> str:
        require(self._lit.is_set(), "The light has not been started.")
        self._holding = True
        self._interrupt.set()
        return f"Steady white for {HOLD_S:g} s, for a photo."

    def _drive(self) -> None:
        start_once = self._settings.start
        try:
            while not self.stop.is_set():
                try:
                    self._light.connect(self.stop)
                    if start_once:
                        self.stop.wait(1.0)  # For the sensor's size.
                        start_once = not self._permit()
                    self._serve_while_connected()
                except LightUnavailable as why:
                    self._state = Status(ERROR, str(why))
                    start_once &= not self._connected
                finally:
                    self._until, self._connected = 0.0, False
                    self._went_dark()
                self.stop.wait(0.5)
        finally:
            self._light.close()

    def _serve_while_connected(self) -> None:
        self._connected = True
        while True:
            self._interrupt.clear()
            if self.stop.is_set():
                return
            holding, self._holding = self._holding, False
            if self._pattern is None or (seconds := self._until - time.monotonic()) <= 0:
                self._went_dark()
                self._state = Status(
                    OK, f"The light is dark. Start it with {self.resolve_service_name('light/start')}."
                )
                self._interrupt.wait()
            else:
                pattern, seconds = (_WHITE, min(HOLD_S, seconds)) if holding else (self._pattern, seconds)
                if self._light.play(pattern, seconds, self._interrupt, self._went_on):
                    self._until = 0.0

    def _went_on(self) -> None:
        assert self._pattern
        self._tell(playing=True, pattern=self._pattern.steps, pattern_name=self._pattern.name)
        load = self._load(self._pattern)
        warning = "" if load < SATURATED else " It may saturate the sensor's readout."
        self._state = Status(
            WARN if warning else OK, f"Playing {self._pattern.name}.{warning}", {"load": f"{load:.2f}"}
        )
        self._lit.set()

    def _went_dark(self) -> None:
        if self._lit.is_set():
            self._lit.clear()
            self._tell(playing=False)

    def _named_pattern(self) -> Pattern | None:
        settings = self._settings
        if settings.pattern:
            return Pattern.load(settings.pattern)
        calibrated = settings.calibration and settings.calibration.exists()
        return Rig.from_calibration(settings.calibration).pattern if settings.calibration and calibrated else None

    def _choose_pattern(self) -> Pattern:
        named = self._named_pattern()
        candidates = [named] if named else [Pattern.load(name) for name in SHIPPED]
        playable = [pattern for pattern in candidates if not self._light.why_not(pattern)]
        if not playable:
            raise InputError(self._light.why_not(candidates[0]))
        return next((p for p in playable if self._load(p) < SATURATED), min(playable, key=self._load))

    def _load(self, pattern: Pattern) -> float:
        rate = readout_rate(self._size, self._readout.readout_rate)
        return float(loads(pattern, self._size, rate, self._settings.threshold).max())

    def _note_size(self, info: CameraInfo) -> None:
        self._size = info.width, info.height
