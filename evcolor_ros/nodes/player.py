"""Plays a recording or the simulator on the camera topics, with the recording's other topics in step.

One thread reads ahead, and another publishes each message at its time.
"""

import posixpath
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rclpy.validate_topic_name import validate_topic_name
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from evcolor_ros.codecs.camera_info import encode_camera_info
from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.messages import Message, peek_stamp
from evcolor_ros.codecs.topic_names import EVENTS, INFO
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Frame, Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status, message_class
from evcolor_ros.nodes.common.playback import Pacer, choose_other_topics, end_to_end, in_batches, in_time_order
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import STEREO_SIDES, EventOutputSettings, PlayerSettings
from evcolor_ros.recordings.recording import Recording, open_recording
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

_READ_AHEAD_BATCHES = 10  # About a second: enough to ride out a slow disk or a compressed chunk.
_POLL_S = 0.1
_ANNOUNCE_PERIOD_S = 0.025
_UNKNOWN_SUBSCRIBER_GRACE_S = 0.8  # For a subscriber that we do not know to connect its other topics.
_LINGER_S = 1.0  # For the graph to finish what it has been given.


class _RecordedCamera:
    """One camera of the recording, and its topics."""

    def __init__(self, recording: Recording, prefix: str, settings: PlayerSettings, event_format: Any) -> None:
        self.recording = recording
        self.events_topic = posixpath.join(prefix, EVENTS)
        self.dropped_frames = 0
        self._make_encoder = partial(
            StreamEncoder, recording.size, event_format, recording.reader.intrinsics, settings.other_camera
        )
        self._frame_size = None
        if settings.needs_frames or not recording.reader.why_no_frames:
            self._frame_size = recording.first_frame(registered=not settings.own_frames_only).size
        types = camera_topics(self._make_encoder(), self._frame_size)
        self._names = {topic: posixpath.join(prefix, topic) for topic in types}
        self.types = {self._names[topic]: msgtype for topic, msgtype in types.items()}

    def messages(self, items: Iterable[Item]) -> Iterator[Message]:
        for message in self._make_encoder().encode(self._without_stray_frames(items)):
            yield message._replace(topic=self._names[message.topic])

    def _without_stray_frames(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Frame) and item.size != self._frame_size:
                self.dropped_frames += 1
            else:
                yield item

    def announce_size(self, outputs: Outputs) -> None:
        info = encode_camera_info(self.recording.size, 0, "camera", self.recording.reader.intrinsics)
        outputs.publish(self._names[INFO], info)


class PlayerNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(PlayerSettings, ("speed", "step_duration"), self._apply_change)
        self._settings = settings
        self._pacer = Pacer(stop, settings.speed, settings.start_paused)
        self._recording = open_recording(
            settings.source,
            other_camera=settings.other_camera,
            simulation=self.declare(SimConfig),
            **asdict(self.declare(ReaderConfig)),
        )
        self._cameras = self._open_cameras(self.declare(EventOutputSettings).event_format)
        self._other_names: dict[str, str] = {}
        types = self._choose_other_topics() if settings.other_topics else {}
        for camera in self._cameras:
            types |= camera.types
        self._outputs = Outputs(self, types, latched=[topic for topic in types if topic.endswith("/tf_static")])
        self._clock_publisher = (
            self.create_publisher(Clock, "/clock", qos_profile_sensor_data) if settings.clock else None
        )

        self._serve("~/pause", self._pacer.pause, "Paused.")
        self._serve("~/resume", self._pacer.resume, "Playing.")
        self._serve("~/step", lambda: self._pacer.step(round(self._settings.step_duration * SECOND)), "Stepping.")
        self._batches: queue.Queue[list[Message] | None] = queue.Queue(_READ_AHEAD_BATCHES)
        self._has_started = False
        self._passes_read = 0
        self.work(self._read)
        self.work(self._play)

    def status(self) -> Status:
        if not self._has_started:
            message = "Waiting for a subscriber to the events."
        elif self._pacer.is_paused:
            message = f"Paused. Call {self.resolve_service_name('~/resume')} or {self.resolve_service_name('~/step')}."
        else:
            message = f"Playing {self._recording.name}."
        dropped_frames = sum(camera.dropped_frames for camera in self._cameras)
        values = {"passes": self._passes_read, "frames dropped": dropped_frames}
        damage = self._recording.reader.damage
        return Status(WARN, f"{message} {damage}", values) if damage else Status(OK, message, values)

    def _open_cameras(self, event_format: Any) -> list[_RecordedCamera]:
        if not self._settings.stereo:
            return [_RecordedCamera(self._recording, "", self._settings, event_format)]
        right = self._recording.right_camera()
        if right is None:
            raise InputError(f"{self._recording.name} holds no left and right camera. Leave out stereo:=true.")
        sides = zip((self._recording, right), STEREO_SIDES, strict=True)
        return [_RecordedCamera(recording, side, self._settings, event_format) for recording, side in sides]

    def _choose_other_topics(self) -> dict[str, str]:
        """Return the message type for each name to publish, and log the topics that are left out."""
        stereo = self._settings.stereo
        recorded_types = self._recording.other_topics(stereo)
        names, left_out = choose_other_topics(recorded_types, self.robot_namespace, self.get_namespace())
        left_out += [f"{topic} (not a standard ROS 2 type)" for topic in self._recording.unplayable_topics(stereo)]
        types = {}
        for topic, name in names.items():
            msgtype = recorded_types[topic]
            try:
                validate_topic_name(name)
                message_class(msgtype)
            except InvalidTopicNameException:
                left_out.append(f"{topic} (not a valid name in ROS 2)")
            except (ImportError, AttributeError):
                left_out.append(f"{topic} ({msgtype} is not installed)")
            else:
                self._other_names[topic] = name
                types[name] = msgtype
        if left_out:
            self.get_logger().info(f"Not playing {', '.join(left_out)}.")
        return types

    def _serve(self, name: str, action: Callable[[], None], reply: str) -> None:
        def respond(_: Any, response: Any) -> Any:
            try:
                action()
                response.success, response.message = True, reply
            except InputError as error:
                response.success, response.message = False, str(error)
            return response

        self.create_service(Trigger, name, respond)

    def _apply_change(self, settings: PlayerSettings) -> None:
        self._settings = settings
        self._pacer.set_speed(settings.speed)

    def _read(self) -> None:
        for batch in in_batches(end_to_end(self._passes())):
            self._hand_over(batch)
            if self.stop.is_set():
                return
        self._hand_over(None)

    def _passes(self) -> Iterator[Iterator[Message]]:
        """The messages of each pass through the recording."""
        recordings = [camera.recording for camera in self._cameras]
        passes: Iterable[Iterable[Iterable[Item]]] = [recordings]
        if self._settings.loop:
            passes = zip(*(recording.loop() for recording in recordings), strict=True)
        for items_by_camera in passes:
            streams = [camera.messages(items) for camera, items in zip(self._cameras, items_by_camera, strict=True)]
            yield in_time_order([self._other_messages(), *streams])
            self._passes_read += 1

    def _other_messages(self) -> Iterator[Message]:
        if not self._other_names:
            return
        for message in self._recording.other_messages(self._settings.stereo):
            if message.topic in self._other_names:
                yield message._replace(topic=self._other_names[message.topic])

    def _hand_over(self, batch: list[Message] | None) -> None:
        while not self.stop.is_set():
            with suppress(queue.Full):
                self._batches.put(batch, timeout=_POLL_S)
                return

    def _play(self) -> None:
        self._wait_for_subscribers()
        self._has_started = True
        for message in self._messages():
            lateness_s = self._pacer.wait_until(message.t)
            if self.stop.is_set():
                return
            if self._clock_publisher and message.topic == self._cameras[0].events_topic:
                self._clock_publisher.publish(Clock(clock=Time(nanoseconds=peek_stamp(message.raw)).to_msg()))
            self._outputs.publish(message.topic, message.raw)
            self._outputs.meter.note_latency(lateness_s)
        self.stop.wait(_LINGER_S)
        self.stop.set()

    def _wait_for_subscribers(self) -> None:
        """Meanwhile tell them the sensor's size, so that they can prepare for it."""
        grace_s = 0.0 if self._settings.wait_for else _UNKNOWN_SUBSCRIBER_GRACE_S
        while grace_s >= 0:
            for camera in self._cameras:
                camera.announce_size(self._outputs)
            if self.stop.wait(_ANNOUNCE_PERIOD_S):
                return
            if all(self._is_subscribed(camera.events_topic) for camera in self._cameras):
                grace_s -= _ANNOUNCE_PERIOD_S

    def _is_subscribed(self, topic: str) -> bool:
        if self._outputs.subscriber_count(topic) < max(self._settings.subscribers, len(self._settings.wait_for)):
            return False
        subscribers = self.get_subscriptions_info_by_topic(self.resolve_topic_name(topic))
        return set(self._settings.wait_for) <= {subscriber.node_name for subscriber in subscribers}

    def _messages(self) -> Iterator[Message]:
        while not self.stop.is_set():
            try:
                batch = self._batches.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if batch is None:
                return
            yield from batch
