"""Prophesee RAW files: EVT 2.0, 2.1 and 3.0."""

from collections.abc import Iterator
from pathlib import Path

import faery
import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Item, Trigger
from evcolor_ros.recordings.readers.base import Reader, smallest_sensor

_ANY_SIZE = (2048, 2048)
_PLUGINS = {b"_gen3": (640, 480), b"_gen4": (1280, 720), b"_imx636": (1280, 720), b"_genx320": (320, 320)}


class RawReader(Reader):
    format = "Prophesee RAW"
    why_no_frames = "a RAW file holds no frames"

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header = file.read(2048)
        require(header.startswith(b"%"), "it does not begin with a Prophesee header")
        with faery.evt.Decoder(path, _ANY_SIZE, None) as decoder:
            self.size = decoder.dimensions
        if self.size == _ANY_SIZE:  # Older files name their camera, but not its size.
            known = next((size for plugin, size in _PLUGINS.items() if plugin in header), None)
            self.size = known or smallest_sensor(item for item in self if isinstance(item, Events))

    def __iter__(self) -> Iterator[Item]:
        with faery.evt.Decoder(self._path, _ANY_SIZE, None) as decoder:
            for packet in decoder:
                if (events := packet.get("events")) is not None:
                    yield Events(events["t"] * np.uint64(1000), events["x"], events["y"], events["on"])
                if (triggers := packet.get("triggers")) is not None:
                    yield from (Trigger(t * 1000, rising, channel) for t, channel, rising in triggers.tolist())
