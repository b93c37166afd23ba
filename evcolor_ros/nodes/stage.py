"""A simulated light, scene and camera. The controller's serial bytes light the scene, and its events go out."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.codecs.topic_names import OTHER_FRAMES
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart, to_bytes, to_linear, to_srgb
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Frame, Image, Item, Progress, Trigger, as_rgb
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.pattern import DARK, Colour
from evcolor_ros.nodes.common.latched import CAMERA_SETUP, LatchedPublisher
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.publisher import Outputs, camera_topics
from evcolor_ros.nodes.common.settings import EventOutputSettings
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.simulation import flicker_rig
from evcolor_ros.simulation.fake_firmware import FakeFirmware
from evcolor_ros.simulation.sensor_params import SensorParams

_SLICE = 50 * MILLISECOND


@dataclass(frozen=True)
class StageSettings:
    port: Path | None = None
    """The name under which the simulated light's serial port appears. It must not exist."""
    scene: Path | None = None
    """A picture to put before the camera. By default, a ColorChecker."""
    height: int = 260
    ambient: float = 0.03
    """The room's light, as a share of the RGB light's white."""

    def __post_init__(self) -> None:
        require(48 <= self.height <= 1080 and self.ambient >= 0, "The height runs from 48 to 1080, and ambient from 0.")


class Stage(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self._settings = self.declare(StageSettings)
        if settings.port is None:
            raise InputError("Set the parameter port to a new path, and give the controller the same.")
        size = round(settings.height * 346 / 260), settings.height
        picture = as_rgb(read_picture(settings.scene)) if settings.scene else _color_checker()
        self._picture = resized(picture, size)
        self._encoder = StreamEncoder(size, self.declare(EventOutputSettings).event_format)
        self._outputs = Outputs(self, {**camera_topics(self._encoder, None), OTHER_FRAMES: IMAGE})
        LatchedPublisher(self, CAMERA_SETUP).publish(camera="simulated", biases="")
        self._board = FakeFirmware()
        settings.port.symlink_to(self._board.port)
        self.resources.callback(settings.port.unlink)
        self.work(lambda: self._board.serve(stop))
        self.work(self._run)

    def status(self) -> Status:
        return Status(OK, "Simulating the light, the scene and the camera.")

    def _run(self) -> None:
        t, due = self.get_clock().now().nanoseconds // 1000 * 1000, time.monotonic()
        room = flicker_rig.AmbientLight(self._settings.ambient)
        simulated = flicker_rig.SimulatedRig(
            flicker_rig.scene_of(self._picture), SensorParams(), room, np.random.default_rng(0), t
        )
        while not self.stop.is_set():
            colour, length, sync = self._board.next_step() or (DARK, _SLICE, False)
            if sync:
                self._outputs.send(self._encoder.feed(Trigger(t, rising=True)))
            for end in (*range(t + _SLICE, t + length, _SLICE), t + length):
                items: list[Item] = [*simulated.shine(colour, end), Progress(end)]
                for item in items:
                    self._outputs.send(self._encoder.feed(item))
                self._outputs.offer(OTHER_FRAMES, lambda: encode_image(Frame(end, self._photo(colour))))  # noqa: B023
                # If simulating takes longer than the real thing, time runs slow.
                due, t = max(due + (end - t) / SECOND, time.monotonic() - 0.1), end
                self.stop.wait(due - time.monotonic())

    def _photo(self, colour: Colour) -> Image:
        tones = to_bytes(to_srgb(to_linear(np.arange(256) / 255)[:, None] * colour))
        return np.asarray(cv2.LUT(self._picture, tones[None]), np.uint8)


def _color_checker() -> Image:
    return np.pad(chart(COLOR_CHECKER, 25, side=80), ((32, 32), (16, 16), (0, 0)), constant_values=70)
