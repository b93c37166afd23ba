"""iniVation's AEDAT4 files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aedat
import numpy as np

from evcolor_ros.codecs.imu import imu_message
from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Events, Frame, Item, Trigger
from evcolor_ros.recordings.readers.base import Reader, mid_exposure

_EXTERNAL_RISING, _EXTERNAL_FALLING, _EXTERNAL_PULSE = 1, 2, 3


class Aedat4Reader(Reader):
    """Of a stereo recording, this reads the first camera."""

    format = "AEDAT4"

    def __init__(self, path: Path) -> None:
        self._path = path
        streams = aedat.Decoder(path).id_to_stream()
        self._ids = {streams[number]["type"]: number for number in sorted(streams, reverse=True)}
        if "events" not in self._ids:
            raise InputError("there are no events in it")
        self.size = streams[self._ids["events"]]["width"], streams[self._ids["events"]]["height"]
        self.why_no_frames = None if "frame" in self._ids else "there are no frames in it"

    def __iter__(self) -> Iterator[Item]:
        for kind, data in self._packets():
            if kind == "events":
                yield Events(data["t"] * np.uint64(1000), data["x"], data["y"], data["on"])
            elif kind == "frame":
                yield _frame(data)
            elif kind == "triggers":
                for t, source in data.tolist():
                    if source in (_EXTERNAL_RISING, _EXTERNAL_FALLING, _EXTERNAL_PULSE):
                        yield Trigger(t * 1000, source != _EXTERNAL_FALLING)

    def other_messages(self) -> Iterator[Message]:
        for kind, data in self._packets():
            if kind == "imus":
                for t, _, *readings in data.tolist():
                    yield imu_message(t * 1000, acceleration_g=readings[:3], rotation_degrees=readings[3:6])

    def _packets(self) -> Iterator[tuple[str, Any]]:
        kinds = {number: kind for kind, number in self._ids.items()}
        whole = 0
        try:
            for packet in aedat.Decoder(self._path):
                whole += 1
                if kind := kinds.get(packet["stream_id"]):
                    yield kind, packet[kind]
        except RuntimeError:
            if not whole:
                raise
            self.note_damage(self._path.name, f"after {whole} packets")


def _frame(frame: dict[str, Any]) -> Frame:
    t, pixels = mid_exposure(frame["exposure_begin_t"], frame["exposure_end_t"], frame["t"]), frame["pixels"]
    return Frame(t, pixels if pixels.ndim == 2 else np.ascontiguousarray(pixels[..., :3]))
