"""The demo's audience: saves the side-by-side video, and scores `rgb` on the withheld frames."""

import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image

from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.codecs.topic_names import OWN_FRAMES
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.stream import Frame
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.recordings.writers.frames import Write, open_frames

_TOPICS = ("rgb", "preview", OWN_FRAMES)


@dataclass(frozen=True)
class DemoSettings:
    out: Path | None = None


class Demo(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._out = self.declare(DemoSettings).out or Path("demo.mp4")
        self._write: Write | None = None
        self._waiting: dict[int, dict[str, Frame]] = {}
        self._arrivals: list[float] = []
        self._errors: list[tuple[float, float]] = []
        self.resources.callback(self._summarise)
        for topic in _TOPICS:
            self.create_subscription(Image, topic, partial(self._receive, topic), 30, raw=True)

    def status(self) -> Status:
        return Status(OK, f"Watching {self.resolve_topic_name('rgb')}.")

    def _receive(self, topic: str, raw: bytes) -> None:
        frame = decode_image(raw, IMAGE, ros1=False)
        if topic == "rgb":
            self._arrivals.append(time.monotonic())
        elif topic == "preview":
            self._write = self._write or self.resources.enter_context(open_frames(self._out, overwrite=False))
            self._write(frame)
        self._waiting = {t: frames for t, frames in self._waiting.items() if abs(t - frame.t) < SECOND}
        frames = self._waiting.setdefault(frame.t, {})
        frames[topic] = frame
        if len(frames) == len(_TOPICS):
            shown, preview, true = (frames[topic].image for topic in _TOPICS)
            if held_error := squared_error(np.hsplit(preview, 3)[0], true):  # Zero for a key-frame.
                self._errors.append((squared_error(shown, true), held_error))

    def _summarise(self) -> None:
        if len(self._arrivals) > 1:
            rate = (len(self._arrivals) - 1) / (self._arrivals[-1] - self._arrivals[0])
            print(f"\n{self.resolve_topic_name('rgb')}: {len(self._arrivals)} frames at {rate:.1f} Hz")
        if self._errors:
            ours, held = map(psnr, zip(*self._errors, strict=True))
            print(f"PSNR on {len(self._errors)} withheld frames: {ours:.1f} dB (holding the key-frame: {held:.1f} dB)")
        if self._write:
            print(f"Key-frame, events and result, side by side: {self._out}")
