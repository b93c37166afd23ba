"""The node that drives the RGB light. It offers the light's commands as services, and chooses the pattern."""

import concurrent.futures
import math
import threading
from concurrent.futures import Future

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from evcolor_ros.core.errors import InputError
from evcolor_ros.devices.light.base import open_light
from evcolor_ros.devices.light.controller import FIRST_CONNECTION_S, HOLD_S, LightController, LightState
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.devices.light.settings import LightSettings
from evcolor_ros.flicker.pattern_choice import CANDIDATES, PatternChooser
from evcolor_ros.flicker.rig import Rig, readout_rate
from evcolor_ros.flicker.settings import Readout
from evcolor_ros.nodes.common.flicker_settings import ControllerSettings
from evcolor_ros.nodes.common.latched import LIGHT_STATE, READOUT_LOAD, LatchedPublisher, LatchedSubscriber
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.services import Job, serve_in_order

_ASSUMED_SIZE = (346, 260)  # Until camera_info comes: the DAVIS346, whose readout is the slowest for its pixels.
_COMMAND_TIMEOUT_S = 10.0


class FlickerControllerNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(ControllerSettings, changeable=("duration",), on_change=self._use_settings)
        self._readout = self.declare(Readout)
        self._light = open_light(self.declare(LightSettings))
        self._sensor_size = _ASSUMED_SIZE

        self._fixed_pattern = self._load_fixed_pattern()
        """None if the pattern is ours to choose."""
        candidates = [self._fixed_pattern] if self._fixed_pattern else [Pattern.load(name) for name in CANDIDATES]
        self._chooser = PatternChooser(self._playable(candidates))
        self._measured_pattern: Pattern | None = None

        self._state_lock = threading.Lock()
        self._state_publisher = LatchedPublisher(self, LIGHT_STATE)
        self._controller = LightController(self._light, on_change=lambda _: self._publish_state())
        if self._settings.start and not self.is_respawned:
            self._controller.start(self._next_pattern(), self._settings.duration or math.inf)

        self.create_subscription(CameraInfo, self._settings.camera_info, self._note_size, qos_profile_sensor_data)
        self._load = LatchedSubscriber(self, READOUT_LOAD, on_message=self._adapt_pattern)
        # Each command is given as its call arrives, so that a stop is never overtaken by an earlier start.
        serve_in_order(self, "light/start", self._start)
        serve_in_order(self, "light/stop", self._stop)
        serve_in_order(self, "light/hold", self._hold)
        self.work(lambda: self._controller.run(stop))

    def status(self) -> Status:
        light = self._controller.status
        if light.awaits_first_connection:
            return Status(OK, f"Connecting to the light. {light.error or ''}".strip())
        if light.state is LightState.DISCONNECTED:
            return Status(ERROR, str(light.error))
        if light.pattern is None:
            message = f"The light is dark. Start it with {self.resolve_service_name('light/start')}."
            return Status(WARN, f"{light.error} {message}") if light.error else Status(OK, message)
        loads = self._loads_under(light.pattern)
        return Status(OK, f"Playing {light.pattern.name}.", {"load": f"{max(loads):.2f}"} if loads else {})

    def _start(self) -> Job:
        pattern = self._controller.status.pattern or self._next_pattern()
        duration = self._settings.duration
        started = self._controller.start(pattern, duration or math.inf)

        def reply() -> str:
            self._wait_for(started, FIRST_CONNECTION_S + _COMMAND_TIMEOUT_S)
            how_long = f"for {duration:g} s" if duration else "until stopped"
            return f"Playing {pattern.name} {how_long}."

        return reply

    def _stop(self) -> Job:
        stopped = self._controller.stop()

        def reply() -> str:
            self._wait_for(stopped)
            if self._controller.status.state is LightState.DISCONNECTED:
                return "The light is not connected. It will be dark when it is."
            return "The light is dark."

        return reply

    def _hold(self) -> Job:
        held = self._controller.hold()

        def reply() -> str:
            self._wait_for(held)
            return f"Steady white for {HOLD_S:g} s, for a photo."

        return reply

    def _wait_for(self, command: Future[None], timeout_s: float = _COMMAND_TIMEOUT_S) -> None:
        try:
            command.result(timeout_s)
        except concurrent.futures.TimeoutError:
            self._controller.stop()  # A start that was reported as failed must not light it later.
            raise InputError("The light does not respond. Cut its power.") from None

    def _next_pattern(self) -> Pattern:
        """The pattern for a new start. A calibration may have been written since the last one."""
        self._fixed_pattern = self._load_fixed_pattern()
        if self._fixed_pattern:
            return self._fixed_pattern
        rate = readout_rate(self._sensor_size, self._readout.readout_rate)
        return self._chooser.choice or self._chooser.predict(self._sensor_size, rate, self._settings.threshold)

    def _load_fixed_pattern(self) -> Pattern | None:
        settings = self._settings
        if settings.pattern:
            return Pattern.load(settings.pattern)
        if settings.calibration and settings.calibration.exists():
            return Rig.from_calibration(settings.calibration).pattern
        return None

    def _playable(self, candidates: list[Pattern]) -> list[Pattern]:
        """If the light can play none of them, the node ends now and not at the first start."""
        playable = [pattern for pattern in candidates if not self._light.why_unplayable(pattern)]
        if not playable:
            raise InputError(self._light.why_unplayable(candidates[-1]))
        return playable

    def _adapt_pattern(self) -> None:
        """The reconstruction has measured the readout's load."""
        playing = self._controller.status.pattern
        if self._fixed_pattern or playing is None:
            return
        loads = self._loads_under(playing)
        if loads is None:
            return
        choice = self._chooser.measure(playing, loads)
        if choice != playing:
            self.get_logger().info(f"{playing.name} loads the readout to {max(loads):.0%}: changing to {choice.name}.")
            self._controller.change_pattern(choice)
        elif self._measured_pattern != playing:
            self._measured_pattern = playing
            self._publish_state()

    def _loads_under(self, pattern: Pattern) -> list[float] | None:
        """Each step's load, if the latest measurement was made under this pattern."""
        measurement = self._load.values
        return measurement["loads"] if measurement.get("pattern_name") == pattern.name else None

    def _publish_state(self) -> None:
        with self._state_lock:  # Two threads publish, and the latest state must go out last.
            light = self._controller.status
            pattern = {"pattern": light.pattern.steps, "pattern_name": light.pattern.name} if light.pattern else {}
            self._state_publisher.publish(
                light=self._light.name,
                starting=light.start_is_queued,
                playing=light.pattern is not None,
                holding=light.state is LightState.HOLDING,
                measuring=self._fixed_pattern is None and light.pattern not in (None, self._measured_pattern),
                **pattern,
            )

    def _use_settings(self, settings: ControllerSettings) -> None:
        self._settings = settings

    def _note_size(self, info: CameraInfo) -> None:
        self._sensor_size = info.width, info.height
