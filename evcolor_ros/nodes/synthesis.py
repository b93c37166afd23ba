"""Publishes the current frame on `rgb`, from the last key-frame and the events since."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import SECOND, Events, Item, Reset
from evcolor_ros.nodes.base import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.inputs import Inputs
from evcolor_ros.nodes.outputs import Outputs
from evcolor_ros.synthesis.pipeline import Live, Pipeline, warm_up
from evcolor_ros.synthesis.settings import SynthesisSettings

_SKIP_FRAMES_AFTER_S = 0.15
_DROP_INPUT_AFTER_S = 2.0
_ADVICE = "Start a camera driver or `ros2 bag play`, or launch with source:=PATH for a recording or source:=sim."


@dataclass(frozen=True)
class LiveSettings:
    max_keyframe_age: float = 2.0
    """Output stops when the last key-frame is older than this many seconds. 0 lifts the limit."""
    threads: int = 0
    """CPU threads for the network. 0 takes half the cores, up to four."""

    def __post_init__(self) -> None:
        require(self.max_keyframe_age >= 0 and self.threads >= 0, "max_keyframe_age and threads cannot be negative.")


class Synthesis(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings, self._live = self.declare(SynthesisSettings), self.declare(LiveSettings)
        self._outputs = Outputs(self, {"rgb": IMAGE, "camera_info": CAMERA_INFO, "preview": IMAGE})
        self._inbox: queue.SimpleQueue[tuple[float, tuple[int, int], Item]] = queue.SimpleQueue()
        self._pipeline: Pipeline | None = None
        self._size: tuple[int, int] | None = None
        self._arrived = self._last_input = 0.0
        self._dropped_events = 0
        self._tally = time.monotonic(), 0
        self._warm = threading.Event()
        registered = self._settings.registration is not None
        self._inputs = Inputs(self, self._enqueue, other_camera=registered, wanted=self._warm.is_set)
        self.work(self._synthesize)

    def status(self) -> Status:
        inputs, pipeline = self._inputs, self._pipeline
        if not self._warm.is_set():
            return Status(OK, "Starting.")
        if inputs.waiting_for or inputs.decoder is None:
            return Status(WARN, f"Waiting: {inputs.waiting_for}. {'' if inputs.is_directed else _ADVICE}".strip())
        topics = inputs.decoder.topics
        if pipeline is None or time.monotonic() - self._last_input > 1:
            return Status(WARN, f"Nothing is arriving on {topics.events} or {topics.keyframes}: there is no output.")
        (since, before), self._tally = self._tally, (time.monotonic(), pipeline.counts["frames"])
        values = {
            "rate": round(max(self._tally[1] - before, 0) / (self._tally[0] - since), 1),
            **pipeline.counts,
            "events dropped": self._dropped_events,
            "messages undecodable": inputs.undecodable,
        }
        if not pipeline.counts["keyframes"]:
            return Status(WARN, f"Waiting for a key-frame on {topics.keyframes}.", values)
        working = f"Synthesizing from {topics.events} and {topics.keyframes}."
        return Status(ERROR if pipeline.halted else OK, pipeline.halted or working, values)

    def _enqueue(self, item: Item) -> None:
        self._last_input = time.monotonic()
        self._inbox.put((self._last_input, self._inputs.size, item))

    def _synthesize(self) -> None:
        torch.set_num_threads(self._live.threads or min(max(len(os.sched_getaffinity(0)) // 2, 1), 4))
        warm_up(self._settings)
        self._warm.set()
        live = Live(round(self._live.max_keyframe_age * SECOND), lambda: self._lag() > _SKIP_FRAMES_AFTER_S)
        while not self.stop.is_set():
            if self._size is None:
                next(self._items(), None)
                continue
            pipeline = self._pipeline = Pipeline(self._size, self._settings, live)
            for shot in pipeline.run(self._items()):
                self._outputs.send(picture_messages(shot.frame, "rgb"))
                if self._outputs.listeners("preview"):
                    self._outputs.publish("preview", encode_image(pipeline.side_by_side(shot)))

    def _items(self) -> Iterator[Item]:
        """What arrives, until the sensor's size changes. That begins with a Reset, so nothing is lost."""
        while not self.stop.is_set():
            with suppress(queue.Empty):
                self._arrived, size, item = self._inbox.get(timeout=0.1)
                if size != self._size:
                    self._size = size
                    return
                if self._lag() > _DROP_INPUT_AFTER_S:
                    self._dropped_events += len(item) if isinstance(item, Events) else 0
                    item = Reset()
                yield item

    def _lag(self) -> float:
        return time.monotonic() - self._arrived
