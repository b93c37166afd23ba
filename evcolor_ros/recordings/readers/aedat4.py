"""iniVation's AEDAT4 files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import aedat
import numpy as np

from evcolor_ros.codecs.imu import IMU, IMU_TOPIC, imu_message
from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Item, Trigger
from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.recordings.readers.array_frames import to_image
from evcolor_ros.recordings.readers.base import EARLIEST, LATEST, Reader
from evcolor_ros.recordings.readers.timestamps import mid_exposure
from evcolor_ros.recordings.settings import ReaderOptions

_IS_RISING = {1: True, 2: False, 3: True}  # By type of trigger: an external rising edge, falling edge, pulse.


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    return Aedat4Reader(path, options, camera=0)


class Aedat4Reader(Reader):
    format = "AEDAT4"

    def __init__(self, path: Path, options: ReaderOptions, camera: int) -> None:
        """`camera` is 0, or 1 for the second of a stereo file."""
        self._path = path
        self._options = options
        with _panics_as_errors():
            streams = aedat.Decoder(path).id_to_stream()
        numbers_by_kind: dict[str, list[int]] = {}
        for number in sorted(streams):
            numbers_by_kind.setdefault(streams[number]["type"], []).append(number)
        require("events" in numbers_by_kind, "there are no events in it")

        self._has_right_camera = camera == 0 and len(numbers_by_kind["events"]) > 1
        self._kinds = {numbers[camera]: kind for kind, numbers in numbers_by_kind.items() if camera < len(numbers)}
        event_stream = streams[numbers_by_kind["events"][camera]]
        self.size = event_stream["width"], event_stream["height"]
        if "frame" not in self._kinds.values():
            self.why_no_frames = "there are no frames in it"
        if "imus" in self._kinds.values():
            self.other_topics = {IMU_TOPIC: IMU}

    def __iter__(self) -> Iterator[Item]:
        depth = BitDepth(self._options.bit_depth)
        for kind, data in self._packets():
            if kind == "events":
                yield Events(data["t"] * np.uint64(MICROSECOND), data["x"], data["y"], data["on"])
            elif kind == "frame":
                t, exposure = mid_exposure(data["exposure_begin_t"], data["exposure_end_t"], otherwise_us=data["t"])
                yield Frame(t, to_image(data["pixels"], depth), exposure=exposure)
            elif kind == "triggers":
                for microseconds, trigger_type in data.tolist():
                    if trigger_type in _IS_RISING:
                        yield Trigger(microseconds * MICROSECOND, _IS_RISING[trigger_type])

    @cached_property
    def right_camera(self) -> Reader | None:
        return Aedat4Reader(self._path, self._options, camera=1) if self._has_right_camera else None

    def other_messages(
        self, topics: Collection[str], start: Nanoseconds = EARLIEST, end: Nanoseconds = LATEST
    ) -> Iterator[Message]:
        for kind, data in self._packets():
            if kind != "imus":
                continue
            for microseconds, _temperature, *readings in data.tolist():
                t = microseconds * MICROSECOND
                if t >= end:
                    return
                if t >= start:
                    yield imu_message(t, acceleration_g=readings[:3], rotation_degrees=readings[3:6])

    def _packets(self) -> Iterator[tuple[str, Any]]:
        packets_read = 0
        try:
            with _panics_as_errors():
                for packet in aedat.Decoder(self._path):
                    packets_read += 1
                    kind = self._kinds.get(packet["stream_id"])
                    if kind is not None:
                        yield kind, packet[kind]
        except RuntimeError:
            if not packets_read:
                raise
            self.note_damage(self._path.name, f"after {packets_read} packets")


@contextmanager
def _panics_as_errors() -> Iterator[None]:
    """On some damage the Rust library panics. That arrives as no `Exception`, and its class cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ == "PanicException":
            raise RuntimeError("it is damaged") from error
        raise
