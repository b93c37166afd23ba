"""The node that simulates a flicker rig. The controller's serial bytes light a scene, and a sensor's events go out."""

import threading
import time
from functools import partial

import cv2
import numpy as np

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.codecs.topic_names import OTHER_FRAMES
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart, to_bytes, to_linear, to_srgb
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Image, Item, Progress, Trigger, as_rgb
from evcolor_ros.core.units import MICROSECOND, MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import DARK, Colour
from evcolor_ros.flicker.settings import Readout
from evcolor_ros.nodes.common.flicker_settings import StageSettings
from evcolor_ros.nodes.common.latched import CAMERA_SETUP, LatchedPublisher
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import EventOutputSettings
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.simulation.fake_firmware import FakeFirmware, LightStep
from evcolor_ros.simulation.flicker_rig import AmbientLight, SimulatedRig, scene_of
from evcolor_ros.simulation.sensor_params import SensorParams

_ASPECT_RATIO = 346 / 260
_SLICE = 50 * MILLISECOND  # The most that is simulated and published at a time.
_DARKNESS = LightStep(DARK, _SLICE, sync=False)
_MAX_CATCH_UP_S = 0.1  # If the simulation falls further behind the wall clock, its time runs slow instead.


class StageNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(StageSettings)
        self._ambient = AmbientLight(settings.ambient)
        self._sensor = SensorParams(
            on_threshold=settings.contrast_threshold,
            off_threshold=settings.contrast_threshold,
            readout_rate=self.declare(Readout).readout_rate or SensorParams().readout_rate,
        )
        size = round(settings.height * _ASPECT_RATIO), settings.height
        picture = as_rgb(read_picture(settings.scene)) if settings.scene else _color_checker()
        self._picture = resized(picture, size)

        self._encoder = StreamEncoder(size, self.declare(EventOutputSettings).event_format)
        self._outputs = Outputs(self, {OTHER_FRAMES: IMAGE, **camera_topics(self._encoder, None)})
        LatchedPublisher(self, CAMERA_SETUP).publish(camera="simulated", biases="")

        self._firmware = FakeFirmware()
        assert settings.port
        settings.port.symlink_to(self._firmware.port)
        self.resources.callback(settings.port.unlink)
        self.work(lambda: self._firmware.serve(stop))
        self.work(self._simulate)

    def status(self) -> Status:
        return Status(OK, "Simulating the light, the scene and the camera.")

    def _simulate(self) -> None:
        t = self.get_clock().now().nanoseconds // MICROSECOND * MICROSECOND
        rig = SimulatedRig(scene_of(self._picture), self._sensor, self._ambient, np.random.default_rng(0), t)
        due_at = time.monotonic()
        while not self.stop.is_set():
            step = self._firmware.next_step() or _DARKNESS
            if step.sync:
                self._publish(Trigger(t, rising=True))
            step_end = t + step.duration
            while t < step_end and not self.stop.is_set():
                length = min(_SLICE, step_end - t)
                t += length
                for events in rig.shine(step.colour, until=t):
                    self._publish(events)
                self._publish(Progress(t))
                self._outputs.offer(OTHER_FRAMES, partial(self._photo, step.colour, t))
                due_at = max(due_at + length / SECOND, time.monotonic() - _MAX_CATCH_UP_S)
                self.stop.wait(due_at - time.monotonic())

    def _publish(self, item: Item) -> None:
        self._outputs.send(self._encoder.feed(item))

    def _photo(self, light: Colour, t: Nanoseconds) -> bytes:
        """The message of an ideal colour camera that sees the scene under this light."""
        reflectances = to_linear(np.arange(256) / 255)
        lookup_table = to_bytes(to_srgb(np.outer(reflectances, light)))  # (256, 3)
        photo = np.asarray(cv2.LUT(self._picture, lookup_table[None]), np.uint8)
        return encode_image(Frame(t, photo))


def _color_checker() -> Image:
    """The chart, with a dark frame, on a grey wall."""
    margins = (32, 32), (16, 16), (0, 0)
    return np.pad(chart(COLOR_CHECKER, 25, side=80), margins, constant_values=70)
