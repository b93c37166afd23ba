"""Publishes the current frame on `rgb`, from the last key-frame and the events since.

The executor's thread decodes and enqueues. The worker's thread owns the pipeline, and publishes.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from rclpy.time import Time
from sensor_msgs.msg import RegionOfInterest
from std_msgs.msg import Bool, Header

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_compressed_image, encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE
from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.stream import Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.latched import LATCHED
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Meter, Status
from evcolor_ros.nodes.common.process_tuning import ThreadConfig, long_lived_objects
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.settings import SynthesisNodeSettings
from evcolor_ros.nodes.common.work_queue import WorkQueue
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.watchdog import Watchdog

if TYPE_CHECKING:
    from evcolor_ros.synthesis.output_frame import OutputFrame
    from evcolor_ros.synthesis.pipeline import Pipeline

_TOPICS = {
    "rgb": IMAGE,
    "rgb/compressed": COMPRESSED_IMAGE,
    "camera_info": CAMERA_INFO,
    "preview": IMAGE,
    "confidence": IMAGE,
}
_STATUS_PERIOD_S = 0.25
_RESTORED_DEPTH = 30
_ADVICE = "Start a camera driver or `ros2 bag play`, or launch with source:=PATH for a recording or source:=sim."


class SynthesisNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings = self.declare(SynthesisSettings, ("rate", "keyframe_every"), self._request_change)
        self._node_settings = self.declare(SynthesisNodeSettings)
        self._threads = self.declare(ThreadConfig)
        self._outputs = Outputs(self, _TOPICS)
        self._keyframe_needed = self.create_publisher(Bool, "keyframe_needed", 10)
        self._restored = self.create_publisher(Header, "restored", _RESTORED_DEPTH)
        self._event_view = self.create_publisher(RegionOfInterest, "event_view", LATCHED)
        self._meter = Meter("rate")
        self.meters.append(self._meter.read)
        self._pipeline: Pipeline | None = None
        self._pipeline_status = Status(OK, "Starting.")
        """Replaced by the worker, so that the executor never touches the pipeline."""
        self._queue = WorkQueue(self, other_camera=self._settings.registration is not None)
        self.work(self._synthesize)

    def status(self) -> Status:
        status = self._pipeline_status
        empty = self._queue.why_empty(_ADVICE, needs_frames=not self._settings.restores)
        return replace(empty, values=status.values) if empty else status

    def _request_change(self, settings: SynthesisSettings) -> None:
        self._queue.submit(partial(self._apply_change, settings))

    def _apply_change(self, settings: SynthesisSettings) -> None:
        assert self._pipeline
        self._settings = settings
        self._pipeline.change(settings)

    def _synthesize(self) -> None:
        with long_lived_objects():
            # torch is imported here, so that the executor can find the topics meanwhile.
            from evcolor_ros.synthesis.pipeline import Pipeline
            from evcolor_ros.synthesis.warm_up import warm_up

            self._threads.apply()
            warm_up(self._settings)
        watchdog = Watchdog(round(self._node_settings.max_keyframe_age * SECOND), self._queue.is_behind)
        for size, items in self._queue.sensors():
            self._pipeline = Pipeline(size, self._settings, watchdog)
            warm_up(self._settings, size)
            if self._settings.registration:
                left, top, width, height = self._pipeline.synthesizer.roi
                self._event_view.publish(RegionOfInterest(x_offset=left, y_offset=top, width=width, height=height))
            for output in self._pipeline.run(self._with_status_updates(items, self._pipeline)):
                self._publish(output, self._pipeline)

    def _with_status_updates(self, items: Iterable[Item], pipeline: "Pipeline") -> Iterator[Item]:
        next_update = 0.0
        for item in items:
            yield item
            if time.monotonic() >= next_update:
                self._pipeline_status = self._status_of(pipeline)
                next_update = time.monotonic() + _STATUS_PERIOD_S

    def _status_of(self, pipeline: "Pipeline") -> Status:
        values: dict[str, object] = dict(pipeline.counts)
        sensor = pipeline.synthesizer.sensor()
        if sensor:
            values |= {name.replace("_", " "): value for name, value in asdict(sensor).items()}
        if not pipeline.counts["keyframes"] and not pipeline.counts["frames"]:
            return self.waiting(f"Waiting for a key-frame. Listening to {self._queue.topics}.", values)
        if pipeline.halted:
            return Status(ERROR, pipeline.halted, values)
        warnings = pipeline.synthesizer.warnings()
        if warnings:
            return Status(WARN, " ".join(warnings), values)
        if not pipeline.counts["keyframes"]:
            subscriber = self._queue.subscriber
            cause = subscriber.waiting_for or "no key-frame has arrived"
            return Status(WARN if subscriber.expects_frames else OK, f"Grey output from events alone: {cause}.", values)
        return Status(OK, f"Synthesizing from {self._queue.topics}.", values)

    def _publish(self, output: "OutputFrame", pipeline: "Pipeline") -> None:
        frame = output.frame
        if self._node_settings.frame_id:
            frame = replace(frame, frame_id=self._node_settings.frame_id)
        if output.estimate.is_restored:  # Before the image, so that a subscriber to both knows in time.
            self._restored.publish(Header(stamp=Time(nanoseconds=frame.t).to_msg(), frame_id=frame.frame_id))
        self._outputs.send(picture_messages(frame, "rgb"))
        self._outputs.meter.note_latency(self._queue.lag)
        self._meter.count("rate")
        self._meter.count("inference ms per second", 1000 * output.seconds)
        self._keyframe_needed.publish(Bool(data=output.needs_keyframe))

        def confidence() -> bytes:
            return encode_image(replace(frame, image=to_bytes(output.estimate.confidence)))

        def preview() -> bytes:
            panels = output.side_by_side(pipeline.synthesizer.recent_events(output.t))
            return encode_image(replace(frame, image=panels.image))

        self._outputs.offer("rgb/compressed", partial(encode_compressed_image, frame))
        self._outputs.offer("confidence", confidence)
        self._outputs.offer("preview", preview)
