"""Input topics: found by type, subscribed as bytes, and decoded into one stream."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.messages import CAMERA_INFO
from evcolor_ros.codecs.topic_selection import MissingTopic, Topics, choose_events, choose_keyframes
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Events, Item, Reset
from evcolor_ros.core.time.jump_detector import Timeline
from evcolor_ros.nodes.common.discovery import Discovery, resolve
from evcolor_ros.nodes.common.meters import Meter
from evcolor_ros.nodes.common.node import EvcolorNode

_DEPTH = 1000  # Drivers send a thousand packets a second.
_IMAGE_DEPTH = 30
WAKE_PERIOD_S = 0.005


@dataclass(frozen=True)
class InputSettings:
    events: str | None = None
    """The event topic. By default it is found by its type."""
    keyframes: str | None = None
    """The image topic. By default, the one beside the events."""


class StreamSubscriber:
    """Calls `consume` with each item, once the sensor's size is known, while `wanted` says so."""

    def __init__(
        self,
        node: EvcolorNode,
        consume: Callable[[Item], None],
        *,
        frames: bool = True,
        other_camera: bool = False,
        wanted: Callable[[], bool] = lambda: True,
        wake_period_s: float = WAKE_PERIOD_S,
        await_turn: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._consume, self._wanted, self._await_turn = node, consume, wanted, await_turn
        self._frames, self._other_camera = frames, other_camera
        settings = node.declare(InputSettings)
        self._events, self._keyframes = (name and resolve(node, name) for name in (settings.events, settings.keyframes))
        self._discovery = Discovery(node, named=(self._events,))
        self._subscriptions: dict[str, Any] = {}
        self._types: dict[str, str] = {}
        self._woken, self._wake_period_s = 0.0, wake_period_s
        self._candidate: str | None = None
        self._timeline = Timeline()
        self.decoder: StreamDecoder | None = None
        self.waiting_for: str | None = "looking for topics"
        self._undecodable, self._gaps = 0, _Gaps()
        self._meter = Meter("events in per second")
        node.meters += [self._meter.read, self._losses]
        node.every(0.2, self._connect)

    @property
    def is_directed(self) -> bool:
        """Whether the event topic is known, by name or by discovery."""
        return bool(self._events or self.decoder)

    @property
    def size(self) -> tuple[int, int]:
        assert self.decoder and self.decoder.size
        return self.decoder.size

    def _losses(self) -> dict[str, int]:
        return {
            "messages undecodable": self._undecodable,
            "packets lost": max(self.decoder.lost_packets if self.decoder else 0, self._gaps.missing),
            "stray stamps": self._timeline.strays,
            "duplicate events": self._timeline.duplicates,
        }

    def _connect(self) -> None:
        if not self._wanted():
            self._disconnect()
            return
        if not self._discovery.refresh():
            return
        try:
            self._choose()
            self.waiting_for = None
        except MissingTopic as missing:
            self.waiting_for = str(missing)
        if decoder := self.decoder:
            if decoder.size is None and not self.waiting_for:
                self.waiting_for = f"nothing has arrived on {decoder.topics.events} or {decoder.topics.events_info}"
            for topic, msgtype in self._discovery.types.items():
                if topic not in self._subscriptions and decoder.wants(topic, msgtype):
                    depth = _IMAGE_DEPTH if topic == decoder.topics.keyframes else _DEPTH
                    self._subscriptions[topic] = self._discovery.subscribe(topic, partial(self._wake, topic), depth)
                    self._types[topic] = msgtype

    def _choose(self) -> None:
        types, events, keyframes = self._discovery.types, self._events, self._keyframes
        if self.decoder is None:
            before, self._candidate = self._candidate, choose_events(types, events, self._discovery.holds_events)
            if not events and before != self._candidate and self._discovery.is_probing:
                raise MissingTopic("other topics are still being examined")
            self.decoder = StreamDecoder(Topics(self._candidate, None), types[self._candidate])
        topics = self.decoder.topics
        if self._frames and topics.keyframes is None:
            self.decoder.topics = Topics(
                topics.events, choose_keyframes(types, topics.events, keyframes, self._other_camera)
            )

    def _disconnect(self) -> None:
        if self.decoder:
            for subscription in self._subscriptions.values():
                self._node.destroy_subscription(subscription)
            self._subscriptions, self.decoder, self._timeline, self._gaps = {}, None, Timeline(), _Gaps()

    def _wake(self, woken_by: str, raw: bytes) -> None:
        """Take all that is waiting. rclpy's executor spends a millisecond on each message that it hands over."""
        if self.decoder is None:
            return
        time.sleep(max(self._woken + self._wake_period_s - time.monotonic(), 0))
        self._await_turn()
        self._woken = time.monotonic()
        # A frame needs its camera_info, and the events that release a tick need the frame before it.
        events = self.decoder.topics.events
        for topic in sorted(
            self._subscriptions, key=lambda topic: (self._types[topic] != CAMERA_INFO, topic == events)
        ):
            for message, number in chain([(raw, None)] * (topic == woken_by), _waiting(self._subscriptions[topic])):
                if topic == events:
                    self._gaps.note(number)
                self._receive(topic, message)

    def _receive(self, topic: str, raw: bytes) -> None:
        assert self.decoder
        size = self.decoder.size
        try:
            items = list(self.decoder.decode(topic, self._types[topic], raw))
        except InputError as error:
            self._undecodable += 1
            self._node.get_logger().error(f"Ignoring a message on {topic}: {error}.", throttle_duration_sec=5)
            return
        if self.decoder.size is not None:
            for item in items if size == self.decoder.size else (Reset(), *items):
                for marked in self._timeline.feed(item):
                    if isinstance(marked, Events):
                        self._meter.count("events in per second", len(marked))
                    self._consume(marked)


class _Gaps:
    """Counts the messages that are missing from a publisher's numbering. Not every message's number is known."""

    def __init__(self) -> None:
        self.missing, self._expected = 0, math.inf

    def note(self, number: int | None) -> None:
        if number is not None:
            self.missing += int(max(number - self._expected, 0))
        self._expected = (self._expected if number is None else number) + 1


def _waiting(subscription: Any) -> Iterator[tuple[bytes, int | None]]:
    for _ in range(_DEPTH):
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, True)
        if taken is None:
            return
        yield taken[0], taken[1].get("publication_sequence_number")
