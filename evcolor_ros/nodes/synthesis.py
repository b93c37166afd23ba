"""Publishes the current frame on `rgb`, from the last key-frame and the events since."""

import threading
import time
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from std_msgs.msg import Bool

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE
from evcolor_ros.core.errors import require
from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.compute import ThreadConfig
from evcolor_ros.nodes.common.meters import Meter
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.process_tuning import prepare_for_real_time
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.work_queue import WorkQueue
from evcolor_ros.synthesis.output_frame import OutputFrame
from evcolor_ros.synthesis.pipeline import Live, Pipeline, warm_up
from evcolor_ros.synthesis.settings import SynthesisSettings

_WORKING_BYTES = 200 << 20
"""Enough for a DAVIS346 at its busiest."""
_ENOUGH_FOR_TWO = 200_000
"""On fewer pixels, a second thread would mostly wait for the interpreter."""
_ADVICE = "Start a camera driver or `ros2 bag play`, or launch with source:=PATH for a recording or source:=sim."


@dataclass(frozen=True)
class LiveSettings:
    max_keyframe_age: float = 2.0
    """Output stops when the last key-frame is older than this many seconds. 0 lifts the limit."""

    def __post_init__(self) -> None:
        require(self.max_keyframe_age >= 0, "max_keyframe_age cannot be negative.")


class Synthesis(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._settings, self._live = (
            self.declare(SynthesisSettings, ("rate",), self._change),
            self.declare(LiveSettings),
        )
        self._outputs = Outputs(self, {"rgb": IMAGE, "camera_info": CAMERA_INFO, "preview": IMAGE, "confidence": IMAGE})
        self._meter = Meter("rate")
        self.meters.append(self._meter.read)
        self._needs_keyframe = self.create_publisher(Bool, "keyframe_needed", 10)
        self._compute = self.declare(ThreadConfig)
        self._pipeline: Pipeline | None = None
        self._feed = WorkQueue(self, other_camera=self._settings.registration is not None)
        self.work(self._synthesize)

    def status(self) -> Status:
        if empty := self._feed.why_empty(_ADVICE):
            return empty
        if (pipeline := self._pipeline) is None:
            return Status(OK, "Starting.")
        values: dict[str, object] = {**pipeline.counts}
        if sensor := pipeline.synthesizer.sensor():
            values |= {name.replace("_", " "): value for name, value in asdict(sensor).items()}
        if not pipeline.counts["keyframes"]:
            return Status(WARN, f"Waiting for a key-frame. Listening to {self._feed.topics}.", values)
        working = f"Synthesizing from {self._feed.topics}."
        return Status(ERROR if pipeline.halted else OK, pipeline.halted or working, values)

    def _change(self, settings: SynthesisSettings) -> None:
        self._settings = settings
        if self._pipeline:
            self._pipeline.set_rate(settings.rate)

    def _synthesize(self) -> None:
        self._compute.apply()
        warm_up(self._settings)
        prepare_for_real_time(_WORKING_BYTES)
        live = Live(round(self._live.max_keyframe_age * SECOND), self._feed.inbox.is_behind)
        for size, items in self._feed.sensors():
            pipeline = self._pipeline = Pipeline(size, self._settings, live)
            warm_up(self._settings, size)
            with self._compute.helper(wanted=size[0] * size[1] > _ENOUGH_FOR_TWO) as hand_over:
                for shot in pipeline.run(items):
                    events = pipeline.synthesizer.recent_events(shot.t) if self._outputs.listeners("preview") else None
                    hand_over(partial(self._publish, shot, events, self._feed.inbox.arrived))

    def _publish(self, shot: OutputFrame, events: NDArray[np.int32] | None, arrived: float) -> None:
        self._outputs.send(picture_messages(shot.frame, "rgb"))
        self._outputs.meter.note_latency(time.monotonic() - arrived)
        self._meter.count("rate")
        self._meter.count("inference ms per second", 1000 * shot.seconds)
        self._needs_keyframe.publish(Bool(data=shot.needs_keyframe))
        self._outputs.offer(
            "confidence", lambda: encode_image(replace(shot.frame, image=to_bytes(shot.estimate.confidence)))
        )
        if events is not None:
            self._outputs.publish("preview", encode_image(shot.side_by_side(events)))
