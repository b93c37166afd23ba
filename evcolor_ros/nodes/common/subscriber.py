"""Input topics: found by type, subscribed as bytes, and decoded into one stream."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.messages import CAMERA_INFO
from evcolor_ros.codecs.topic_selection import MissingTopic, Topics, choose_events, choose_keyframes
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.stream import Events, Item, Reset
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.nodes.common.discovery import Discovery, resolve
from evcolor_ros.nodes.common.node import EvcolorNode, Meter

_DEPTH = 1000  # Drivers send a thousand packets a second.
_IMAGE_DEPTH = 30

# Listing the topics of a large robot takes milliseconds, so it is done often only while they change.
_FAST_SEARCH_S = 0.1
_SLOW_SEARCH_S = 0.5
_FAST_SEARCH_LASTS_S = 3.0


@dataclass(frozen=True)
class InputSettings:
    events: str | None = None
    """The event topic. By default it is found by its type."""
    keyframes: str | None = None
    """The image topic. By default, the one beside the events."""
    bit_depth: int | None = ranged(None, 8, 16)
    """How many bits of 16-bit frames are in use. By default, as many as their values show."""

    def __post_init__(self) -> None:
        require_ranges(self)


class StreamSubscriber:
    """Calls `consume` with each item, in the executor's thread. A new sensor size begins with a `Reset`.

    Args:
        after_burst: Called once all the messages that were waiting have been consumed.
        frames: Whether to subscribe to images too.
        other_camera: Prefer the images of a separate camera.
        wanted: While this is false, nothing is subscribed.
        ready: Until this is true, only camera_info is subscribed. It tells the sensor's size, so that the node can
            prepare for it. The player starts once the events are subscribed.
    """

    def __init__(
        self,
        node: EvcolorNode,
        consume: Callable[[Item], None],
        *,
        after_burst: Callable[[], None] = lambda: None,
        frames: bool = True,
        other_camera: bool = False,
        wanted: Callable[[], bool] = lambda: True,
        ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self.decoder: StreamDecoder | None = None
        """None until the event topic is known."""
        self.waiting_for: str | None = "looking for topics"
        """What is missing, if anything."""
        self._node = node
        self._consume = consume
        self._after_burst = after_burst
        self._with_frames = frames
        self._other_camera = other_camera
        self._wanted = wanted
        self._ready = ready

        settings = node.declare(InputSettings)
        self._named_events = settings.events and resolve(node, settings.events)
        self._named_keyframes = settings.keyframes and resolve(node, settings.keyframes)
        self._bit_depth = settings.bit_depth

        self._discovery = Discovery(node, named=(self._named_events,))
        self._candidate: str | None = None
        self._subscriptions: dict[str, Any] = {}
        """In the order in which they are read."""
        self._types: dict[str, str] = {}
        self._jumps = JumpDetector()
        self._gaps = _SequenceGaps()
        self._undecodable = 0
        self._meter = Meter("events in per second")
        node.meters += [self._meter.read, self._losses]

        self._fast_search_until = time.monotonic() + _FAST_SEARCH_LASTS_S
        self._search_timer = node.every(_FAST_SEARCH_S, self._search)

    @property
    def knows_event_topic(self) -> bool:
        return bool(self._named_events or self.decoder)

    @property
    def lacks_only_frames(self) -> bool:
        """The events are arriving, so whatever is being waited for is an image topic."""
        return bool(self.waiting_for and self.decoder and self.decoder.size)

    @property
    def expects_frames(self) -> bool:
        """Whether an image topic was named, implied by a registration, or found."""
        return bool(self._named_keyframes or self._other_camera or (self.decoder and self.decoder.topics.keyframes))

    @property
    def size(self) -> tuple[int, int]:
        """The sensor's width and height. They are known whenever `consume` is called."""
        assert self.decoder and self.decoder.size
        return self.decoder.size

    def subscribe_now(self) -> None:
        """Say that `ready` has become true, to save the wait for the next search. Any thread may call this."""
        executor = self._node.executor
        if executor is not None:
            executor.create_task(self._node.guarded(self._subscribe))

    def _losses(self) -> dict[str, int]:
        numbered_losses = self.decoder.lost_packets if self.decoder else 0
        return {
            "messages undecodable": self._undecodable,
            "packets lost": max(numbered_losses, self._gaps.missing),
            "stray stamps": self._jumps.strays,
            "duplicate events": self._jumps.duplicates,
        }

    def _search(self) -> None:
        now = time.monotonic()
        if not self._wanted():
            self._unsubscribe()
        elif self._discovery.refresh():
            self._choose_topics()
            self._subscribe()
        else:
            self._fast_search_until = now + _FAST_SEARCH_LASTS_S
        period_s = _FAST_SEARCH_S if now < self._fast_search_until else _SLOW_SEARCH_S
        self._search_timer.timer_period_ns = round(period_s * 1e9)

    def _choose_topics(self) -> None:
        # The frames of a separate camera may be in any namespace, but never in another robot's.
        searches_all_cameras = self._other_camera and not self._named_keyframes
        types = self._discovery.robot_types if searches_all_cameras else self._discovery.types
        try:
            self.decoder = self.decoder or self._make_decoder()
            topics = self.decoder.topics
            if self._with_frames and topics.keyframes is None:
                keyframes = choose_keyframes(types, topics.events, self._named_keyframes, self._other_camera)
                self.decoder.topics = Topics(topics.events, keyframes)
        except MissingTopic as missing:
            self.waiting_for = str(missing)
            if self._node.robot_namespace and not self.knows_event_topic:
                self.waiting_for += f" below {self._node.robot_namespace}"
            return
        self.waiting_for = None
        if self.decoder.size is None:
            self.waiting_for = f"nothing has arrived on {topics.events} or {topics.events_info}"

    def _make_decoder(self) -> StreamDecoder:
        types = self._discovery.types if self._named_events else self._discovery.robot_types
        previous = self._candidate
        self._candidate = choose_events(types, self._named_events, self._discovery.holds_events)
        if not self._named_events and self._candidate != previous and self._discovery.is_probing:
            raise MissingTopic("other topics are still being examined")
        return StreamDecoder(Topics(self._candidate, None), types[self._candidate], bit_depth=self._bit_depth)

    def _subscribe(self) -> None:
        """Subscribe to camera_info first. The rest follows in a later call, with the events last."""
        decoder = self.decoder
        if decoder is None:
            return
        types = self._discovery.types
        missing = [topic for topic in types if topic not in self._subscriptions and decoder.wants(topic, types[topic])]
        infos = [topic for topic in missing if types[topic] == CAMERA_INFO]
        if infos or not self._ready():
            missing = infos
        self._types |= {topic: types[topic] for topic in missing}
        for topic in sorted(missing, key=self._reading_order):
            depth = _IMAGE_DEPTH if topic == decoder.topics.keyframes else _DEPTH
            self._subscriptions[topic] = self._discovery.subscribe(topic, partial(self._read_all, topic), depth)
        in_order = sorted(self._subscriptions, key=self._reading_order)
        self._subscriptions = {topic: self._subscriptions[topic] for topic in in_order}

    def _reading_order(self, topic: str) -> int:
        """A frame needs its camera_info and exposure, and the events that complete an output time need the frame."""
        assert self.decoder
        if self._types[topic] == CAMERA_INFO or topic == self.decoder.topics.exposures:
            return 0
        return 2 if topic == self.decoder.topics.events else 1

    def _unsubscribe(self) -> None:
        if self.decoder is None:
            return
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)
        self._subscriptions = {}
        self.decoder = None
        self._jumps = JumpDetector()
        self._gaps = _SequenceGaps()

    def _read_all(self, delivered_topic: str, delivered: bytes) -> None:
        """Decode the message that the executor delivered, and all that are waiting on any of the topics."""
        for topic, subscription in self._subscriptions.items():
            if topic == delivered_topic:
                self._receive(topic, delivered, None)
            for raw, sequence_number in _take_waiting(subscription):
                self._receive(topic, raw, sequence_number)
        self._after_burst()

    def _receive(self, topic: str, raw: bytes, sequence_number: int | None) -> None:
        decoder = self.decoder
        assert decoder
        if topic == decoder.topics.events:
            self._gaps.note(sequence_number)
        previous_size = decoder.size
        try:
            items = list(decoder.decode(topic, self._types[topic], raw, received=time.time_ns()))
        except InputError as error:
            self._undecodable += 1
            self._node.get_logger().error(f"Ignoring a message on {topic}: {error}.", throttle_duration_sec=5)
            return
        if decoder.size is None:
            return
        if decoder.size != previous_size:
            items.insert(0, Reset())
        for item in items:
            for checked in self._jumps.feed(item):
                if isinstance(checked, Events):
                    self._meter.count("events in per second", len(checked))
                self._consume(checked)


class _SequenceGaps:
    """Counts the messages that are missing from a publisher's numbering. Not every message's number is known."""

    def __init__(self) -> None:
        self.missing = 0
        self._expected: int | None = None

    def note(self, number: int | None) -> None:
        if number is None:
            number = self._expected
        elif self._expected is not None:
            self.missing += max(number - self._expected, 0)
        self._expected = None if number is None else number + 1


def _take_waiting(subscription: Any) -> Iterator[tuple[bytes, int | None]]:
    """The messages that a subscription holds now, each with its sequence number where rclpy gives one.

    rclpy has no public way to take a message. This is the only use of its handles, which are the same from Humble
    (rclpy 3.3) to Jazzy (7.1).
    """
    for _ in range(_DEPTH):  # Bounded, so that a flood on one topic cannot starve the others.
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, True)
        if taken is None:
            return
        raw, info = taken
        yield raw, info.get("publication_sequence_number")
