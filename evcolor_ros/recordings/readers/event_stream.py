"""The Event Stream format: https://github.com/neuromorphic-paris/event_stream"""

from collections.abc import Iterator
from pathlib import Path

import faery
import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Trigger
from evcolor_ros.core.units import MICROSECOND
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.event_file import EventFileReader, frames_for
from evcolor_ros.recordings.settings import ReaderOptions


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    return EventStreamReader(path, options)


class EventStreamReader(EventFileReader):
    format = "Event Stream"

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._path = path
        with faery.es.Decoder(path, 0) as decoder:
            kind = decoder.event_type
            require(kind in ("dvs", "atis"), f"it holds {kind} events, not those of a DVS or an ATIS")
            width, self._height = decoder.dimensions
        super().__init__(options, frames_for(path, options), (width, self._height))

    def events(self) -> Iterator[Events | Trigger]:
        with faery.es.Decoder(self._path, 0) as decoder:
            for packet in decoder:
                if decoder.event_type == "atis":
                    packet = packet[~packet["exposure"]]  # Those measure brightness, and are no changes.
                    is_on = packet["polarity"]
                else:
                    is_on = packet["on"]
                # Its rows count from the bottom.
                yield Events(packet["t"] * np.uint64(MICROSECOND), packet["x"], self._height - 1 - packet["y"], is_on)
