"""Plays a recording or the simulator on the camera topics, at its own pace."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.image import encode_camera_info
from evcolor_ros.codecs.messages import Message, peek_stamp
from evcolor_ros.codecs.topic_names import EVENTS, INFO
from evcolor_ros.core.stream import Item, Reset
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import EventOutputSettings, PlayerSettings
from evcolor_ros.recordings.recording import open_recording
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

_READ_AHEAD = 300  # Messages: enough to ride out a slow disk or a compressed chunk.
_PREPARING_TENTHS = 8
_MAX_CATCH_UP_S = 0.1


class Player(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self._settings = self.declare(PlayerSettings)
        self._recording = recording = open_recording(
            settings.source,
            other_camera=settings.other_camera,
            simulation=self.declare(SimConfig),
            **asdict(self.declare(ReaderConfig)),
        )
        has_frames = settings.needs_frames or not recording.reader.why_no_frames
        frame = recording.first_frame(settings.other_camera or not settings.needs_frames) if has_frames else None
        event_format = self.declare(EventOutputSettings).event_format
        self._encoder = StreamEncoder(recording.size, event_format, recording.reader.intrinsics, settings.other_camera)
        self._outputs = Outputs(self, camera_topics(self._encoder, frame.size if frame else None))
        self._clock_topic = self.create_publisher(Clock, "/clock", qos_profile_sensor_data) if settings.clock else None
        self._ready: queue.Queue[Message | None] = queue.Queue(_READ_AHEAD)
        self._doing, self._passes = "Waiting for a subscriber to the events.", 0
        self.work(self._read)
        self.work(self._play)

    def status(self) -> Status:
        damage = self._recording.reader.damage
        return Status(WARN if damage else OK, f"{self._doing} {damage or ''}".strip(), {"passes": self._passes})

    def _items(self) -> Iterator[Item]:
        for one_pass in self._recording.loop() if self._settings.loop else [self._recording]:
            yield from one_pass
            self._passes += 1
            yield Reset()

    def _read(self) -> None:
        for message in self._encoder.encode(self._items()):
            if not self._hand_over(message):
                return
        self._hand_over(None)

    def _hand_over(self, message: Message | None) -> bool:
        while not self.stop.is_set():
            with suppress(queue.Full):
                self._ready.put(message, timeout=0.1)
                return True
        return False

    def _play(self) -> None:
        while self._outputs.listeners(EVENTS) < self._settings.subscribers and not self.stop.wait(0.05):
            pass
        # The subscribers' other topics connect a moment later. Told the sensor's size, they can prepare for it.
        info = encode_camera_info(self._recording.size, 0, "camera", self._recording.reader.intrinsics)
        for _ in range(_PREPARING_TENTHS):
            self._outputs.publish(INFO, info)
            self.stop.wait(0.1)
        self._doing = f"Playing {self._recording.name}."
        origin = None
        for message in self._messages():
            due = message.t / SECOND / self._settings.speed
            # A source that cannot keep up plays slowly, not in bursts.
            origin = max(time.monotonic() - due - _MAX_CATCH_UP_S, origin) if origin else time.monotonic() - due
            self.stop.wait(origin + due - time.monotonic())
            if self._clock_topic and message.topic == EVENTS:
                self._clock_topic.publish(Clock(clock=Time(nanoseconds=peek_stamp(message.raw)).to_msg()))
            self._outputs.publish(message.topic, message.raw)
            self._outputs.meter.note_latency(time.monotonic() - origin - due)
        self.stop.wait(1.0)  # Let the graph finish what it has been given.
        self.stop.set()

    def _messages(self) -> Iterator[Message]:
        while not self.stop.is_set():
            with suppress(queue.Empty):
                if (message := self._ready.get(timeout=0.1)) is None:
                    return
                yield message
