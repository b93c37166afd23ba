"""What the reader of a file format provides."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.image import decode_picture
from evcolor_ros.codecs.messages import Message
from evcolor_ros.codecs.topic_selection import Topics
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Image, Intrinsics, Item, Reset
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.recordings.readers.files import File

PACKET_EVENTS = 100_000
"""How many events to read at a time. Their arrays then stay in the processor's cache."""

# Open ends of a time range. An offset can still be added to them within 64 bits.
EARLIEST = -(2**62)
LATEST = 2**62


class Reader(ABC):
    """A format needs `format`, `size` and `__iter__`. It overrides the rest where its files hold more."""

    format: str
    size: tuple[int, int]
    """The event sensor's width and height."""
    simulated = False
    """Whether the events come from the simulator."""
    duration: Nanoseconds | None = None
    """If it is known without reading the file."""
    intrinsics = Intrinsics()
    """The event camera's."""
    why_no_frames: str | None = None
    """Set if the recording is known to give no frames. It serves as the error wherever frames are needed."""
    damage: str | None = None
    """The warning about a cut or damaged part, once reading has come upon one."""

    topics: Topics | None = None
    """Where in a bag the events and the frames are."""
    stream_topics: tuple[str, ...] = ()
    """Every topic that goes into the stream, camera_info included."""
    other_topics: Mapping[str, str] = MappingProxyType({})
    """The remaining topics that have a standard ROS 2 type, with that type."""
    unplayable_topics: tuple[str, ...] = ()
    """The remaining topics that have none."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item]:
        """The items in file order, from the beginning."""

    def read_from(self, t: Nanoseconds) -> Iterator[Item]:
        """The items from the stamp `t` on, and any number of earlier ones.

        A format with an index skips ahead, but only if its clock runs unbroken up to `t`.
        """
        return iter(self)

    def start_time(self) -> Nanoseconds:
        """The first stamp, which `start_offset` counts from."""
        first_frame = None
        for item in self:
            if isinstance(item, Frame) and first_frame is None:
                first_frame = item.t
            elif isinstance(item, Events) and len(item):
                return recording_start(int(item.t[0]), first_frame)
        raise InputError("there are no events in it")

    def frames_only(self) -> Iterator[Frame | Reset]:
        return (item for item in self if isinstance(item, Frame | Reset))

    @property
    def right_camera(self) -> "Reader | None":
        """The second camera of a stereo recording."""
        return None

    def other_messages(
        self, topics: Collection[str], start: Nanoseconds = EARLIEST, end: Nanoseconds = LATEST
    ) -> Iterator[Message]:
        """The messages of some of `other_topics` that are stamped from `start` to before `end`."""
        return iter(())

    def read_blocks(self, path: Path, position: int, record: np.dtype) -> Iterator[NDArray[Any]]:
        """The records of one size that fill a file from `position` on, a packet's worth at a time."""
        with path.open("rb") as file:
            file.seek(position)
            for data in iter(lambda: file.read(PACKET_EVENTS * record.itemsize), b""):
                count, spare_bytes = divmod(len(data), record.itemsize)
                if spare_bytes:
                    self.note_damage(path.name, "in its last record")
                if count:
                    yield np.frombuffer(data, record, count)

    def note_damage(self, name: str, where: str) -> None:
        if self.damage is None:
            self.damage = f"{name} is cut short or damaged {where}. What follows could not be read."
            logging.getLogger(__name__).warning(self.damage)


def recording_start(first_event: Nanoseconds, first_frame: Nanoseconds | None) -> Nanoseconds:
    """The earlier of the two stamps, unless the frame's is a stray."""
    if first_frame is not None and 0 < first_event - first_frame <= MAX_GAP:
        return first_frame
    return first_event


def read_picture(file: File, depth: BitDepth | None = None) -> Image:
    try:
        return decode_picture(np.frombuffer(file.read_bytes(), np.uint8), depth)
    except (FileNotFoundError, KeyError) as error:
        raise InputError(f"the picture {file} does not exist") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{file.name} is not a readable picture") from error
