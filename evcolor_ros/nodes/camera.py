"""Publishes a physical camera on the camera topics, in ROS time, and outlives an unplug."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from importlib.util import find_spec

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.topic_selection import event_topics
from evcolor_ros.core.errors import explain_missing
from evcolor_ros.core.stream import Events, Frame, Progress
from evcolor_ros.core.time.clock_sync import ClockMap
from evcolor_ros.core.time.jump_detector import Timeline
from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.camera.settings import CameraSettings
from evcolor_ros.nodes.common.discovery import Discovery
from evcolor_ros.nodes.common.latched import CAMERA_SETUP, LatchedPublisher
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import EventOutputSettings

_RETRY_S = 0.5
_DISCOVERY_S = 2.0


@dataclass(frozen=True)
class CameraNodeSettings:
    frame_id: str = "camera"
    standby: bool = False
    """Leave the camera alone while another node publishes events."""


class Camera(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings, self._device = self.declare(CameraNodeSettings), self.declare(CameraSettings)
        self._event_format = self.declare(EventOutputSettings).event_format
        self._outputs: Outputs | None = None
        self._state, self._counts = Status(OK, "Looking for a camera."), Counter[str]()
        self._tell = LatchedPublisher(self, CAMERA_SETUP).publish
        self._discovery, self._rival = Discovery(self), ""
        if self._settings.standby:
            self.every(0.2, self._look_for_rival)
        if self._settings.standby and not find_spec("dv_processing"):
            lacking = explain_missing(ModuleNotFoundError(name="dv_processing"))
            self._state = Status(OK, f"Not looking for a camera: {lacking}")
        else:
            self.work(self._keep_connected)

    def status(self) -> Status:
        return replace(self._state, values=dict(self._counts))

    def _look_for_rival(self) -> None:
        if self._outputs is None:
            self._discovery.refresh()
            rivals = event_topics(self._discovery.types, self._discovery.holds_events)
            # For good: synthesis stays with the topic it has found, even if that pauses.
            self._rival = self._rival or next(rivals, "")

    def _keep_connected(self) -> None:
        from evcolor_ros.devices.camera.connection import CameraUnavailable

        clock = ClockMap(monotonic=True)
        self.stop.wait(_DISCOVERY_S if self._settings.standby else 0)
        while not (self.stop.is_set() or self._rival):
            try:
                self._stream(clock)
            except CameraUnavailable as why:
                self._state = Status(WARN if self._settings.standby and not self._outputs else ERROR, str(why))
                self.stop.wait(_RETRY_S)
        if self._rival:
            self._state = Status(OK, f"Standing by: {self._rival} has events.")

    def _stream(self, clock: ClockMap) -> None:
        from evcolor_ros.devices.camera.capture import Capture
        from evcolor_ros.devices.camera.connection import connect

        capture, frame_id = Capture(connect(self._device), self._device), self._settings.frame_id
        encoder = StreamEncoder(capture.size, self._event_format, capture.intrinsics, frame_id=frame_id)
        topics, timeline = camera_topics(encoder, capture.frame_size), Timeline()
        if self._outputs is None or self._outputs.types != topics:
            self._outputs = Outputs(self, topics)
        self._state = Status(OK, f"Streaming from {capture.name}.")
        self._counts["connections"] += 1
        self._counts["lens calibrated"] = int(capture.intrinsics.k[0] > 0)
        self._tell(camera=capture.name, biases=",".join(sorted(self._device.biases)))
        for item in capture.read(clock, lambda: self.get_clock().now().nanoseconds, lambda: not self.stop.is_set()):
            if isinstance(item, Events):
                self._counts["events"] += len(item)
                self._outputs.meter.count("events per second", len(item))
            elif isinstance(item, Progress):
                self._outputs.meter.note_latency((self.get_clock().now().nanoseconds - item.t) / SECOND)
                self._counts["stray stamps"] = timeline.strays
            elif isinstance(item, Frame):
                self._counts["frames"] += 1
                item = replace(item, frame_id=frame_id)
            # If the host's clock is set far ahead, as on a board with no battery, the gap is not filled.
            for marked in timeline.feed(item):
                self._outputs.send(encoder.feed(marked))
