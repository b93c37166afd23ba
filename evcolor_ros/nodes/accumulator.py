"""Publishes event frames at fixed rates: exact ON and OFF counts, and a picture of them."""

import threading
import time

import numpy as np

from evcolor_ros.codecs.event_frame import encode_counts
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset
from evcolor_ros.core.time.reorder import Windows
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.settings import AccumulatorSettings
from evcolor_ros.nodes.common.subscriber import StreamSubscriber


class AccumulatorNode(EvcolorNode):
    """It subscribes to the events only while someone subscribes to it."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(AccumulatorSettings)
        self._frame_id = settings.frame_id
        self._rates = {f"event_frames/hz{rate:g}".replace(".", "_"): rate for rate in settings.rates}
        """By the prefix of their topics."""
        topics = [f"{prefix}/{kind}" for prefix in self._rates for kind in ("counts", "picture")]
        self._outputs = Outputs(self, dict.fromkeys(topics, IMAGE))
        self._subscriber = StreamSubscriber(self, self._consume, frames=False, wanted=self._has_subscribers)
        self._windows: dict[str, Windows] = {}
        self._frame_count = 0

    def status(self) -> Status:
        if not self._has_subscribers():
            return Status(OK, "Idle: no one subscribes to event frames.")
        if self._subscriber.waiting_for:
            return self.waiting(f"Waiting: {self._subscriber.waiting_for}.")
        return Status(OK, "Accumulating.", {"frames": self._frame_count})

    def _has_subscribers(self) -> bool:
        return any(self._outputs.subscriber_count(topic) for topic in self._outputs.types)

    def _consume(self, item: Item) -> None:
        if isinstance(item, Reset):
            self._windows = {prefix: Windows(rate) for prefix, rate in self._rates.items()}
        elif isinstance(item, Events | Progress):
            for prefix, windows in self._windows.items():
                for end, events in windows.feed(item):
                    self._publish(prefix, events, end)

    def _publish(self, prefix: str, events: Events, end: Nanoseconds) -> None:
        # Most runs never get here, and loading Numba would slow the start of the whole graph.
        from evcolor_ros.core.accumulation import count_events, draw_counts

        start = time.monotonic()
        width, height = self._subscriber.size
        counts = np.zeros((height, width, 2), np.int32)
        count_events(events, counts)
        self._frame_count += 1
        self._outputs.offer(f"{prefix}/counts", lambda: encode_counts(counts, end, self._frame_id))
        self._outputs.offer(f"{prefix}/picture", lambda: encode_image(Frame(end, draw_counts(counts), self._frame_id)))
        self._outputs.meter.note_latency(time.monotonic() - start)
