"""The read loop over dv-processing inputs. Cameras, files and network streams all have the same methods."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import cv2
import dv_processing as dv
import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.image.lens import load_lens
from evcolor_ros.core.stream import Events, Frame, Intrinsics, Progress, Trigger
from evcolor_ros.core.time.clock_sync import ClockSync
from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.devices.camera.connection import CameraUnavailable, short_message
from evcolor_ros.devices.camera.settings import CameraSettings

_IDLE_S = 0.002  # dv-processing does not block when it has nothing.
_MAX_BACKLOG_POLLS = 2000  # Ten seconds of batches.
_IS_RISING = {
    dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE: True,
    dv.TriggerType.EXTERNAL_SIGNAL_PULSE: True,
    dv.TriggerType.EXTERNAL_SIGNAL_FALLING_EDGE: False,
}


@dataclass(frozen=True)
class ImuSample:
    t: Nanoseconds
    acceleration_g: tuple[float, float, float]
    degrees_per_second: tuple[float, float, float]


Captured = Events | Frame | Progress | Trigger | ImuSample


class Capture:
    def __init__(self, inputs: list[Any], settings: CameraSettings) -> None:
        """Each kind of data is read from the first of `inputs` that has it."""
        self._inputs = inputs
        self._settings = settings
        self._events: Any = next((source for source in inputs if source.isEventStreamAvailable()), None)
        self._frames = next((source for source in inputs if settings.frames and source.isFrameStreamAvailable()), None)
        self._triggers = next(
            (source for source in inputs if settings.triggers and source.isTriggerStreamAvailable()), None
        )
        self._imu = next((source for source in inputs if source.isImuStreamAvailable()), None)
        if self._events is None:
            raise InputError("None of the camera's streams holds events.")
        self.name: str = self._events.getCameraName()
        self.size: tuple[int, int] = tuple(self._events.getEventResolution())
        self.frame_size: tuple[int, int] | None = self._frames and tuple(self._frames.getFrameResolution())
        self.has_imu = self._imu is not None
        self.intrinsics = load_lens(settings.calibration, self.size) if settings.calibration else Intrinsics()
        self._bit_depth = BitDepth(settings.bit_depth)
        self._filters: list[Any] = []
        self._last_event_us: int | None = None

    def read(self, clock: ClockSync, now: Callable[[], Nanoseconds], running: Callable[[], bool]) -> Iterator[Captured]:
        """Yield items on the host's clock while `running`. Raises CameraUnavailable when the source ends."""
        clock.restart()
        knows_offset = False
        while running():
            items = self._poll() if knows_offset else self._poll_backlog()
            if not items:
                if not all(source.isRunning() for source in self._inputs):
                    raise CameraUnavailable(f"The connection to {self.name} was lost.")
                time.sleep(_IDLE_S)
            progress_times = [item.t for item in items if isinstance(item, Progress)]
            if progress_times:
                clock.observe(progress_times[-1], now())
                knows_offset = True
            # Only the events tell the offset well, so what comes before the first of them is dropped.
            if not knows_offset:
                continue
            for item in items:
                yield replace(item, t=item.t + clock.offset) if isinstance(item, ImuSample) else clock.map(item)

    def _poll_backlog(self) -> list[Captured]:
        """All that has piled up while connecting. Its oldest part would give an offset that is too large."""
        backlog: list[Captured] = []
        for _ in range(_MAX_BACKLOG_POLLS):
            items = self._poll()
            if not items:
                break
            backlog += items
        return backlog

    def _poll(self) -> list[Captured]:
        try:
            return [*self._next_events(), *self._next_frame(), *self._next_triggers(), *self._next_imu()]
        except (RuntimeError, IndexError) as error:
            raise CameraUnavailable(f"The connection to {self.name} failed: {short_message(error)}") from error

    def _next_events(self) -> Iterator[Events | Progress]:
        batch = self._events.getNextEventBatch()
        if batch is None or len(batch) == 0:
            return
        columns = self._filtered(batch).numpy()
        yield Events(columns["timestamp"] * MICROSECOND, columns["x"], columns["y"], columns["polarity"])
        yield Progress(batch.getHighestTime() * MICROSECOND - 1)  # The next batch may begin with the same stamp.

    def _next_frame(self) -> Iterator[Frame]:
        frame = None if self._frames is None else self._frames.getNextFrame()
        if frame is None:
            return
        exposure = frame.exposure // timedelta(microseconds=1) * MICROSECOND
        # dv-processing stamps the start of the exposure; events line up with its middle.
        t = frame.timestamp * MICROSECOND + exposure // 2
        # A copy, because dv-processing owns the pixels.
        pixels = np.array(frame.image) if frame.image.ndim == 2 else cv2.cvtColor(frame.image, cv2.COLOR_BGR2RGB)
        intrinsics = self.intrinsics if self.frame_size == self.size else Intrinsics()
        yield Frame(t, self._bit_depth.to_uint8(pixels), intrinsics=intrinsics, exposure=exposure or None)

    def _next_triggers(self) -> Iterator[Trigger]:
        batch = None if self._triggers is None else self._triggers.getNextTriggerBatch()
        for edge in batch or ():
            if edge.type in _IS_RISING:
                yield Trigger(edge.timestamp * MICROSECOND, _IS_RISING[edge.type])

    def _next_imu(self) -> Iterator[ImuSample]:
        batch = None if self._imu is None else self._imu.getNextImuBatch()
        for sample in batch or ():
            yield ImuSample(
                sample.timestamp * MICROSECOND,
                (sample.accelerometerX, sample.accelerometerY, sample.accelerometerZ),
                (sample.gyroscopeX, sample.gyroscopeY, sample.gyroscopeZ),
            )

    def _filtered(self, batch: Any) -> Any:
        # The filters fail if time steps back.
        if self._last_event_us is None or batch.getLowestTime() < self._last_event_us:
            self._filters = self._new_filters()
        self._last_event_us = batch.getHighestTime()
        for noise_filter in self._filters:
            noise_filter.accept(batch)
            batch = noise_filter.generateEvents()
        return batch

    def _new_filters(self) -> list[Any]:
        filters = []
        if self._settings.refractory_filter_ms:
            cutoff_hz = 1000 / self._settings.refractory_filter_ms
            filters.append(dv.noise.LowPassFilter(self.size, cutoff_hz))
        if self._settings.background_filter_ms:
            duration = timedelta(milliseconds=self._settings.background_filter_ms)
            filters.append(dv.noise.BackgroundActivityNoiseFilter(self.size, duration))
        return filters
