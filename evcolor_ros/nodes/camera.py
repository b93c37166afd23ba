"""Publishes a physical camera on the camera topics, in ROS time, and outlives an unplug."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from importlib.util import find_spec

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.imu import IMU, IMU_TOPIC, imu_message
from evcolor_ros.codecs.topic_selection import event_topics
from evcolor_ros.core.errors import explain_missing
from evcolor_ros.core.stream import Events, Frame, Item, Progress
from evcolor_ros.core.time.clock_sync import ClockSync
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.camera.settings import CameraSettings
from evcolor_ros.nodes.common.discovery import Discovery
from evcolor_ros.nodes.common.latched import CAMERA_SETUP, LatchedPublisher
from evcolor_ros.nodes.common.node import ERROR, OK, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import EventOutputSettings

_RETRY_S = 0.5
_SEARCH_PERIOD_S = 0.2
_DISCOVERY_S = 2.0  # How long to look for another driver before opening a camera.


@dataclass(frozen=True)
class CameraNodeSettings:
    frame_id: str = "camera"
    """The frame_id of all the camera's messages."""
    standby: bool = False
    """Leave the camera alone if another node publishes events."""


class CameraNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(CameraNodeSettings)
        self._camera_settings = self.declare(CameraSettings)
        self._event_format = self.declare(EventOutputSettings).event_format
        self._setup = LatchedPublisher(self, CAMERA_SETUP)
        self._outputs: Outputs | None = None
        """None until a camera has been opened."""
        self._status = Status(OK, "Looking for a camera.")
        self._counts = Counter[str]()
        self._discovery = Discovery(self)
        self._other_event_topic: str | None = None

        if self._settings.standby and not find_spec("dv_processing"):
            missing = explain_missing(ModuleNotFoundError(name="dv_processing"))
            self._status = Status(OK, f"Not looking for a camera: {missing}")
            return
        if self._settings.standby:
            self.every(_SEARCH_PERIOD_S, self._look_for_other_publisher)
        self.work(self._keep_connected)

    def status(self) -> Status:
        return replace(self._status, values=dict(self._counts))

    def _look_for_other_publisher(self) -> None:
        """Once one is found, the node stands by for good: synthesis stays with that topic, even if it pauses."""
        if self._outputs is None and self._other_event_topic is None:
            self._discovery.refresh()
            self._other_event_topic = next(
                event_topics(self._discovery.robot_types, self._discovery.holds_events), None
            )

    def _keep_connected(self) -> None:
        from evcolor_ros.devices.camera.connection import CameraUnavailable

        clock = ClockSync(monotonic=True)
        if self._settings.standby:
            self.stop.wait(_DISCOVERY_S)
        while not self.stop.is_set() and self._other_event_topic is None:
            try:
                self._stream(clock)
            except CameraUnavailable as error:
                is_optional = self._settings.standby and self._outputs is None
                self._status = self.waiting(str(error)) if is_optional else Status(ERROR, str(error))
                self.stop.wait(_RETRY_S)
        if self._other_event_topic:
            self._status = Status(OK, f"Standing by: {self._other_event_topic} has events.")

    def _stream(self, clock: ClockSync) -> None:
        from evcolor_ros.devices.camera.capture import Capture, ImuSample
        from evcolor_ros.devices.camera.connection import connect

        capture = Capture(connect(self._camera_settings), self._camera_settings)
        frame_id = self._settings.frame_id
        encoder = StreamEncoder(capture.size, self._event_format, capture.intrinsics, frame_id=frame_id)
        imu_topics = {IMU_TOPIC: IMU} if capture.has_imu else {}
        outputs = self._outputs_for(imu_topics | camera_topics(encoder, capture.frame_size))
        self._status = Status(OK, f"Streaming from {capture.name}.")
        self._counts["connections"] += 1
        self._counts["lens calibrated"] = int(capture.intrinsics.k[0] > 0)
        self._setup.publish(camera=capture.name, biases=",".join(sorted(self._camera_settings.biases)))

        # If the host's clock is set far ahead, as on a board with no battery, this keeps the gap from being filled.
        jumps = JumpDetector()
        for item in capture.read(clock, self._now, lambda: not self.stop.is_set()):
            if isinstance(item, ImuSample):
                if outputs.subscriber_count(IMU_TOPIC):
                    outputs.send([imu_message(item.t, item.acceleration_g, item.degrees_per_second, frame_id)])
            elif isinstance(item, Frame) and item.size != capture.frame_size:
                self._counts["frames dropped"] += 1
            else:
                self._count(item, outputs)
                for checked in jumps.feed(replace(item, frame_id=frame_id) if isinstance(item, Frame) else item):
                    outputs.send(encoder.feed(checked))
                self._counts["stray stamps"] = jumps.strays

    def _outputs_for(self, types: dict[str, str]) -> Outputs:
        """The publishers stay across a reconnection, unless the camera is of another kind."""
        if self._outputs is None or self._outputs.types != types:
            self._outputs = Outputs(self, types)
        return self._outputs

    def _count(self, item: Item, outputs: Outputs) -> None:
        if isinstance(item, Events):
            self._counts["events"] += len(item)
            outputs.meter.count("events per second", len(item))
        elif isinstance(item, Progress):
            outputs.meter.note_latency((self._now() - item.t) / SECOND)
        elif isinstance(item, Frame):
            self._counts["frames"] += 1

    def _now(self) -> Nanoseconds:
        return int(self.get_clock().now().nanoseconds)
