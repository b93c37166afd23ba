"""The streaming synthesizer: key-frames and events in, the scene at any time out."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Image, require_one_camera, require_size
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.registration.registration import Camera, Registration
from evcolor_ros.registration.reprojection import Reprojector
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel, SensorReport
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.estimate import Estimate
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import LOOK_BACK
from evcolor_ros.synthesis.faults import FaultMonitor
from evcolor_ros.synthesis.methods import load_method
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.registered_keyframe import RegisteredKeyframe
from evcolor_ros.synthesis.restoration.restorer import Restorer
from evcolor_ros.synthesis.settings import MAX_PIXELS, MIN_PIXELS, Backend, MethodName
from evcolor_ros.synthesis.state import Keyframe
from evcolor_ros.synthesis.state_cache import StateCache
from evcolor_ros.synthesis.stepper import Stepper, StreamStep
from evcolor_ros.torch_utils import choose_device


class Synthesizer:
    """Renders the scene at any time from the latest key-frame and the events since.

    A frame depends on its time and on the data stamped up to that time, and on nothing else: not on earlier calls, nor
    on how the stream was cut or in which order its pieces came. Calls from several threads take turns.
    """

    def __init__(
        self,
        width: int,
        height: int,
        *,
        restore: bool = True,
        registration: Registration | Path | str | None = None,
        weights: Path | str | None = None,
        device: str = "auto",
        backend: Backend = "auto",
        method: MethodName = "network",
        contrast: float = 0.0,
        step_ms: float = 0.0,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        """The size is the event sensor's. With a `registration`, key-frames and output are the other camera's.

        With `restore`, the network shows the scene even where the key-frames are blurred, clipped, dark or absent.
        Without, and with any other `method`, the output imitates the frame camera.
        """
        require_size(width, height)
        self.width = width
        self.height = height
        self._has_two_cameras = registration is not None
        self._binning = _binning(width, height, max_pixels)
        self._reprojector = _reprojector(registration, (width, height), self._binning)
        self.frame_delay = self._reprojector.registration.frame_delay if self._reprojector else 0
        """What is taken off each key-frame's stamp to put it on the event clock."""
        self.roi = self._reprojector.roi if self._reprojector and self._has_two_cameras else (0, 0, 0, 0)
        """The part of the output that the event camera sees: left, top, width, height. Zeros mean all of it."""

        torch_device = choose_device(device)
        loaded = load_method(method, weights, torch_device, backend, round(step_ms * MILLISECOND))
        usable = self._reprojector.overlap if self._reprojector else np.ones((height, width), bool)
        self._events = EventBuffer(usable, padded_shape(*usable.shape))
        blank = torch.zeros(1, 1, *self._events.padded_shape, device=torch_device)
        sensor = SensorModel.uncalibrated(blank, contrast or TYPICAL_THRESHOLD, self._binning**2)
        self.restores = restore and method == "network"
        """Whether restoration is on."""
        restorer = None
        if self.restores:
            restorer = Restorer(self._events, usable.shape, self._reprojector, loaded.ops, torch_device)
        self._stepper = Stepper(loaded, self._events, restorer)
        self._states = StateCache(self._stepper, self._events, sensor)
        self._faults = FaultMonitor(self._events, *usable.shape[::-1])
        self._lock = threading.Lock()

    def render(self, t: Nanoseconds) -> Image:
        """Return the scene at `t` as uint8 HxWx3, using nothing that happened later."""
        return self.estimate(t).image

    def estimate(self, t: Nanoseconds) -> Estimate:
        """Like `render`, with the confidence in each pixel and the time of the key-frame that was used."""
        step = self._advance_to(_nanoseconds(t))
        return self._stepper.decode(step)

    def _advance_to(self, t: Nanoseconds) -> StreamStep:
        with self._lock, torch.inference_mode():
            # The latest key-frame, restored as far as it needs, with the calibration and the last commit since.
            state = self._states.state_before(t)
            # Bin the events since, and run G and R on them or, with no usable key-frame, the reconstruction.
            step = self._stepper.advance(state, t)
            if step.committed:
                self._states.remember(step.committed, t)
            self._faults.check(step, t)
            self._states.note_rendered(t)
            return step

    def prepare(self, t: Nanoseconds) -> Callable[[], Estimate]:
        """The first part of `estimate`. What it returns does the rest, in any thread, while this one goes on."""
        return partial(self._stepper.decode, self._advance_to(_nanoseconds(t)))

    def add_keyframe(self, image: Image, t: Nanoseconds, exposure: Nanoseconds | None = None) -> None:
        """Add a uint8 image, HxW or HxWx3 RGB. It may arrive up to half a second after the events that follow it.

        `t` is the middle of its exposure. If the length of the `exposure` is not given, it is estimated.
        """
        if exposure is not None:
            exposure = _nanoseconds(exposure)
            require(exposure >= 0, f"An exposure cannot be negative, as {exposure} ns is.")
        image = np.array(image, order="C")
        t = _nanoseconds(t) - self.frame_delay
        require(
            image.dtype == np.uint8 and image.ndim >= 2 and image.shape[2:] in ((), (3,)),
            f"A key-frame must be uint8, HxW or HxWx3 RGB, not {image.dtype} of shape {image.shape}.",
        )
        self.require_keyframe_size((image.shape[1], image.shape[0]))
        registered = RegisteredKeyframe(self._reprojector, image) if self._reprojector else None
        keyframe = Keyframe(t, registered.view if registered else image, registered, exposure)
        with self._lock, torch.inference_mode():
            self._states.add_keyframe(keyframe)
            self._faults.add_keyframe(t, keyframe.image)

    def require_keyframe_size(self, size: tuple[int, int]) -> None:
        if self._reprojector is None or not self._has_two_cameras:
            require_one_camera(size, (self.width, self.height))
            return
        width, height = self._reprojector.registration.frames.size
        require(
            size == (width, height),
            f"The frames are {size[0]}x{size[1]}, but the registration is for {width}x{height}.",
        )

    def add_events(self, events: Events) -> None:
        """Add events in any order. Those off the sensor or over half a second late are ignored."""
        if self._binning > 1:
            events = replace(events, x=events.x // self._binning, y=events.y // self._binning)
        with self._lock, torch.inference_mode():
            self._states.add_events(events)
            self._faults.add_events(events)

    @torch.inference_mode()
    def sensor(self) -> SensorReport | None:
        """What the key-frames up to the last frame have shown of the sensor, once there were two."""
        sensor = self._states.sensor
        return sensor.report() if sensor.keyframe_pairs or sensor.agreement.verdict else None

    def warnings(self) -> tuple[str, ...]:
        """What seemed wrong with the streams at the last frame, each with its remedy. Each is also logged once."""
        return self._faults.warnings

    def recent_events(self, t: Nanoseconds) -> NDArray[np.int32]:
        """The ON and OFF counts, HxWx2, of the 40 ms up to `t`. A sensor above `max_pixels` is binned."""
        with self._lock:
            return self._events.on_off_counts(t - LOOK_BACK, t)

    def reset(self) -> None:
        """Forget all images and events, as after a jump of the clock. What was learned of the sensor stays."""
        with self._lock, torch.inference_mode():
            self._states.reset()
            self._faults.reset()


def _binning(width: int, height: int, max_pixels: int) -> int:
    """How many of the sensor's pixels a side are counted as one."""
    require(max_pixels >= MIN_PIXELS, f"max_pixels must be at least {MIN_PIXELS}.")
    if width * height <= max_pixels:
        return 1
    # Rendering at full size takes its share of the time, so a binned sensor gets half of the pixels.
    binning = math.ceil(math.sqrt(2 * width * height / max_pixels))
    return max(min(binning, width // 2, height // 2), 1)  # Interpolation needs two rows and two columns.


def _reprojector(
    registration: Registration | Path | str | None, size: tuple[int, int], binning: int
) -> Reprojector | None:
    """None if the network works on the key-frames as they are."""
    if registration is None and binning == 1:
        return None
    if registration is None:
        registration = Registration(Camera(size), Camera(size), np.eye(3), frame_delay=0)
    elif not isinstance(registration, Registration):
        registration = Registration.load(Path(registration))
    width, height = registration.events.size
    require(
        (width, height) == size, f"The events are {size[0]}x{size[1]}, but the registration is for {width}x{height}."
    )
    return Reprojector(registration, binning)


def _nanoseconds(t: Nanoseconds) -> Nanoseconds:
    require(isinstance(t, int | np.integer), f"Times must be integer nanoseconds, not {t!r}.")
    return int(t)
