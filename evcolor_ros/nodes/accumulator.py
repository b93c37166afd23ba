"""Publishes event frames at fixed rates: exact ON and OFF counts, and a picture of them."""

import threading
import time
from dataclasses import dataclass

import numpy as np

from evcolor_ros.codecs.event_frame import encode_counts
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.core.accumulation import count_events, draw_counts
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset
from evcolor_ros.core.time.reorder import Windows
from evcolor_ros.core.time.schedule import require_rate
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.subscriber import StreamSubscriber


@dataclass(frozen=True)
class AccumulatorSettings:
    rates: tuple[float, ...] = (20.0,)
    """Event frames per second. Each rate has its own topics, such as event_frames/hz20/counts."""
    frame_id: str = "camera"

    def __post_init__(self) -> None:
        require(self.rates, "The accumulator needs at least one rate.")
        for rate in self.rates:
            require_rate(rate)


class Accumulator(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(AccumulatorSettings)
        self._rates = {f"event_frames/hz{rate:g}".replace(".", "_"): rate for rate in self._settings.rates}
        topics = [f"{folder}/{kind}" for folder in self._rates for kind in ("counts", "picture")]
        self._outputs = Outputs(self, dict.fromkeys(topics, IMAGE))
        self._inputs = StreamSubscriber(self, self._consume, frames=False, wanted=self._has_listeners)
        self._windows: dict[str, Windows] = {}
        self._frames = 0

    def status(self) -> Status:
        if not self._has_listeners():
            return Status(OK, "Idle: no one subscribes to event frames.")
        if self._inputs.waiting_for:
            return Status(WARN, f"Waiting: {self._inputs.waiting_for}.")
        return Status(OK, "Accumulating.", {"frames": self._frames})

    def _has_listeners(self) -> bool:
        return any(map(self._outputs.listeners, self._outputs.types))

    def _consume(self, item: Item) -> None:
        if isinstance(item, Reset):
            self._windows = {folder: Windows(rate) for folder, rate in self._rates.items()}
        elif isinstance(item, Events | Progress):
            for folder, windows in self._windows.items():
                for end, events in windows.feed(item):
                    self._publish(folder, events, end)

    def _publish(self, folder: str, events: Events, end: int) -> None:
        start = time.monotonic()
        counts, frame_id = np.zeros((*self._inputs.size[::-1], 2), np.int32), self._settings.frame_id
        count_events(events, counts)
        self._frames += 1
        self._outputs.offer(f"{folder}/counts", lambda: encode_counts(counts, end, frame_id))
        self._outputs.offer(f"{folder}/picture", lambda: encode_image(Frame(end, draw_counts(counts), frame_id)))
        self._outputs.meter.note_latency(time.monotonic() - start)
