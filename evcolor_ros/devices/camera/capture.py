"""The read loop over dv-processing inputs. Cameras, files and network streams all have the same methods."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import cv2
import dv_processing as dv
import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.lens import load_lens
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Item, Progress, Trigger
from evcolor_ros.core.time.clock_sync import ClockMap
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.devices.camera.connection import CameraUnavailable, reason
from evcolor_ros.devices.camera.settings import CameraSettings

_IDLE_S = 0.002
_RISING = {
    dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE: True,
    dv.TriggerType.EXTERNAL_SIGNAL_PULSE: True,
    dv.TriggerType.EXTERNAL_SIGNAL_FALLING_EDGE: False,
}


class Capture:
    def __init__(self, inputs: list[Any], settings: CameraSettings) -> None:
        self._inputs, self._settings = inputs, settings
        self._events: Any = next((source for source in inputs if source.isEventStreamAvailable()), None)
        self._frames = next((s for s in inputs if settings.frames and s.isFrameStreamAvailable()), None)
        self._triggers = next((s for s in inputs if settings.triggers and s.isTriggerStreamAvailable()), None)
        if self._events is None:
            raise InputError("None of the camera's streams holds events.")
        self.name: str = self._events.getCameraName()
        self.size: tuple[int, int] = tuple(self._events.getEventResolution())
        self.frame_size: tuple[int, int] | None = self._frames and tuple(self._frames.getFrameResolution())
        self.intrinsics = load_lens(settings.calibration, self.size) if settings.calibration else Intrinsics()
        self._filters: list[Any] = []
        self._last_us: int | None = None

    def read(self, clock: ClockMap, now: Callable[[], Nanoseconds], running: Callable[[], bool]) -> Iterator[Item]:
        """Yield items on the host's clock while `running`. Raises CameraUnavailable when the source ends."""
        clock.restart()
        timed = False
        while running():
            try:
                items = list(self._poll())
                if not items and not all(source.isRunning() for source in self._inputs):
                    raise CameraUnavailable(f"The connection to {self.name} was lost.")
            except (RuntimeError, IndexError) as error:
                raise CameraUnavailable(f"The connection to {self.name} failed: {reason(error)}") from error
            if not items:
                time.sleep(_IDLE_S)
            for item in items:
                if isinstance(item, Progress):
                    clock.observe(item.t, now())
                    timed = True
            # Only the events tell the offset well, so what comes before the first of them is dropped.
            yield from map(clock.map, items if timed else ())

    def _poll(self) -> Iterator[Events | Frame | Progress | Trigger]:
        if (batch := self._events.getNextEventBatch()) is not None and len(batch):
            columns = self._filtered(batch).numpy()
            yield Events(columns["timestamp"] * 1000, columns["x"], columns["y"], columns["polarity"])
            yield Progress(batch.getHighestTime() * 1000 - 1)
        if self._frames is not None and (frame := self._frames.getNextFrame()) is not None:
            # dv-processing stamps the start of the exposure; events line up with its middle.
            t = frame.timestamp * 1000 + frame.exposure // timedelta(microseconds=1) * 500
            image = frame.image if frame.image.ndim == 2 else cv2.cvtColor(frame.image, cv2.COLOR_BGR2RGB)
            own = self.frame_size == self.size
            yield Frame(t, np.array(image, np.uint8), intrinsics=self.intrinsics if own else Intrinsics())
        if self._triggers is not None:
            edges = (edge for edge in self._triggers.getNextTriggerBatch() or () if edge.type in _RISING)
            yield from (Trigger(edge.timestamp * 1000, _RISING[edge.type]) for edge in edges)

    def _filtered(self, batch: Any) -> Any:
        if self._last_us is None or batch.getLowestTime() < self._last_us:  # The filters fail if time steps back.
            self._filters = []
            if ms := self._settings.refractory_filter_ms:
                self._filters.append(dv.noise.LowPassFilter(self.size, 1000 / ms))
            if ms := self._settings.background_filter_ms:
                self._filters.append(dv.noise.BackgroundActivityNoiseFilter(self.size, timedelta(milliseconds=ms)))
        self._last_us = batch.getHighestTime()
        for noise_filter in self._filters:
            noise_filter.accept(batch)
            batch = noise_filter.generateEvents()
        return batch
