"""Publishes the current frame on `rgb`, from the last key-frame and the events since."""

import threading
from dataclasses import asdict, dataclass, replace

from std_msgs.msg import Bool

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE
from evcolor_ros.core.colour import to_bytes
from evcolor_ros.core.errors import require
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.base import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.compute import Compute
from evcolor_ros.nodes.inbox import Inbox
from evcolor_ros.nodes.inputs import Inputs
from evcolor_ros.nodes.meters import Meter
from evcolor_ros.nodes.outputs import Outputs
from evcolor_ros.synthesis.pipeline import Live, Pipeline, Shot, warm_up
from evcolor_ros.synthesis.settings import SynthesisSettings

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
        self._compute, self._inbox = self.declare(Compute), Inbox(stop)
        self._pipeline: Pipeline | None = None
        self._warm = threading.Event()
        registered = self._settings.registration is not None
        self._inputs: Inputs = Inputs(
            self,
            lambda item: self._inbox.put(self._inputs.size, item),
            other_camera=registered,
            wanted=self._warm.is_set,
        )
        self.work(self._synthesize)

    def status(self) -> Status:
        inputs, pipeline = self._inputs, self._pipeline
        if not self._warm.is_set():
            return Status(OK, "Starting.")
        if inputs.waiting_for or inputs.decoder is None:
            return Status(WARN, f"Waiting: {inputs.waiting_for}. {'' if inputs.is_directed else _ADVICE}".strip())
        topics = inputs.decoder.topics
        if pipeline is None or self._inbox.is_silent:
            return Status(WARN, f"Nothing is arriving on {topics.events} or {topics.keyframes}: there is no output.")
        values: dict[str, object] = {
            **pipeline.counts,
            "events dropped": self._inbox.dropped_events,
        }
        if sensor := pipeline.synthesizer.sensor():
            values |= {name.replace("_", " "): value for name, value in asdict(sensor).items()}
        if not pipeline.counts["keyframes"]:
            return Status(WARN, f"Waiting for a key-frame on {topics.keyframes}.", values)
        working = f"Synthesizing from {topics.events} and {topics.keyframes}."
        return Status(ERROR if pipeline.halted else OK, pipeline.halted or working, values)

    def _change(self, settings: SynthesisSettings) -> None:
        self._settings = settings
        if self._pipeline:
            self._pipeline.set_rate(settings.rate)

    def _synthesize(self) -> None:
        self._compute.apply()
        warm_up(self._settings)
        self._warm.set()
        live = Live(round(self._live.max_keyframe_age * SECOND), self._inbox.is_behind)
        for size, items in self._inbox.sensors():
            warm_up(self._settings, size)
            pipeline = self._pipeline = Pipeline(size, self._settings, live)
            for shot in pipeline.run(items):
                self._publish(pipeline, shot)

    def _publish(self, pipeline: Pipeline, shot: Shot) -> None:
        self._outputs.send(picture_messages(shot.frame, "rgb"))
        self._outputs.meter.note_latency(self._inbox.lag)
        self._meter.count("rate")
        self._meter.count("inference ms per second", 1000 * shot.seconds)
        self._needs_keyframe.publish(Bool(data=shot.needs_keyframe))
        self._outputs.offer(
            "confidence", lambda: encode_image(replace(shot.frame, image=to_bytes(shot.estimate.confidence)))
        )
        self._outputs.offer("preview", lambda: encode_image(pipeline.side_by_side(shot)))
