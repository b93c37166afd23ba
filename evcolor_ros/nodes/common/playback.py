"""What the player publishes, and when. Nothing here needs ROS."""

import heapq
import math
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import require
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

_MAX_CATCH_UP_S = 0.1  # A source that cannot keep up plays slowly, not in bursts.
_MIN_SLEEP_S = 0.001  # A message that is due this soon goes at once, which saves waking for each IMU sample.
_STOP_POLL_S = 0.1

_BATCH_DURATION = 100 * MILLISECOND
_BATCH_BYTES = 8_000_000

_LIVE_TOPICS = "/clock", "/diagnostics", "/parameter_events", "/rosout"
_OWN_OUTPUTS = "rgb|camera_info|preview|confidence|restored|keyframe_needed|event_view|event_frames"
_COMMAND_TYPES = re.compile(r"geometry_msgs/msg/(Twist|Accel|Wrench)$|sensor_msgs/msg/Joy$|trajectory_msgs/")
_COMMAND_NAMES = re.compile("cmd|command|goal|setpoint|initialpose", re.IGNORECASE)


class Pacer:
    """Holds each message until its time. One thread waits, and others pause, resume, step and set the speed."""

    def __init__(self, stop: threading.Event, speed: float, paused: bool) -> None:
        self.is_paused = paused
        self._stop = stop
        self._speed = speed
        self._changed = threading.Condition()
        self._position: Nanoseconds | None = None
        """The time of the last message that was let through."""
        self._step_budget: Nanoseconds = 0
        """While paused, how far playback may go beyond the position."""
        self._origin: float | None = None
        """The monotonic clock's reading at which time 0 would have been played. None to take it afresh."""

    def wait_until(self, t: Nanoseconds) -> float:
        """Return when a message stamped `t` is due, or the node stops. The result is how late it is, in seconds."""
        with self._changed:
            if self._position is None:
                self._position = t - 1
            while not self._stop.is_set():
                remaining_s = self._seconds_until(t, self._position)
                if remaining_s < _MIN_SLEEP_S:
                    self._step_budget -= t - self._position
                    self._position = t
                    return max(-remaining_s, 0.0)
                self._changed.wait(min(remaining_s, _STOP_POLL_S))
        return 0.0

    def pause(self) -> None:
        with self._changed:
            self.is_paused = True
            self._step_budget = 0

    def resume(self) -> None:
        with self._changed:
            self.is_paused = False
            self._changed.notify()

    def step(self, duration: Nanoseconds) -> None:
        """Play `duration` more, and stay paused."""
        with self._changed:
            require(self.is_paused, "Playback is running. Pause it first.")
            self._step_budget += duration
            self._changed.notify()

    def set_speed(self, speed: float) -> None:
        with self._changed:
            self._speed = speed
            self._origin = None
            self._changed.notify()

    def _seconds_until(self, t: Nanoseconds, position: Nanoseconds) -> float:
        if self.is_paused and t - position > self._step_budget:
            self._origin = None
            return math.inf
        now = time.monotonic()
        if self._origin is None:
            self._origin = now - position / SECOND / self._speed
        since_origin_s = t / SECOND / self._speed
        self._origin = max(self._origin, now - since_origin_s - _MAX_CATCH_UP_S)
        return self._origin + since_origin_s - now


class OtherTopics(NamedTuple):
    names: dict[str, str]
    """The topics to publish: from each name in the recording to the name to publish it under."""
    left_out: list[str]
    """The others, each with its reason."""


def choose_other_topics(types: Mapping[str, str], prefix: str, node_namespace: str) -> OtherTopics:
    """Leave out what would move a robot, and what a running graph publishes itself.

    Absolute names are put under `prefix`. Relative names are left to ROS, which puts them in `node_namespace`.
    """
    own_outputs = re.compile(rf"{re.escape(node_namespace.rstrip('/'))}/(left/|right/)?({_OWN_OUTPUTS})(/|$)")
    chosen = OtherTopics({}, [])
    for topic, msgtype in types.items():
        name = prefix.rstrip("/") + topic if topic.startswith("/") else topic
        if _COMMAND_TYPES.match(msgtype) or _COMMAND_NAMES.search(topic):
            chosen.left_out.append(f"{topic} (it may be a command to a robot)")
        elif topic in _LIVE_TOPICS or own_outputs.match(name):
            chosen.left_out.append(f"{topic} (the graph publishes it)")
        else:
            chosen.names[topic] = name
    return chosen


def in_time_order(streams: Iterable[Iterable[Message]]) -> Iterator[Message]:
    """Merge streams that are each in order. Of equal times, the earlier stream's goes first."""
    return heapq.merge(*streams, key=lambda message: message.t)


def end_to_end(passes: Iterable[Iterable[Message]]) -> Iterator[Message]:
    """Shift each pass's playback times to follow the pass before. The stamps inside the messages stay."""
    end: Nanoseconds | None = None
    for messages in passes:
        shift: Nanoseconds | None = None
        for message in messages:
            if shift is None:
                shift = 0 if end is None else end + 1 - message.t
            end = message.t + shift
            yield message._replace(t=end)


def in_batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Reading many messages in a row is cheaper than taking turns with publishing."""
    batch: list[Message] = []
    size = 0
    for message in messages:
        batch.append(message)
        size += len(message.raw)
        if size >= _BATCH_BYTES or message.t - batch[0].t >= _BATCH_DURATION:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
