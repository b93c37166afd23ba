"""What a file format must provide, and the parts that several formats share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.image import decode_picture
from evcolor_ros.codecs.messages import Message
from evcolor_ros.codecs.topic_selection import Topics
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Frame, Image, Intrinsics, Item, Reset
from evcolor_ros.core.units import Nanoseconds

PACKET_EVENTS = 200_000
_SENSORS = ((128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (320, 320), (640, 480), (1280, 720))


class Reader(ABC):
    format: str
    size: tuple[int, int]
    """The event sensor's width and height."""
    simulated = False
    duration: Nanoseconds | None = None
    intrinsics = Intrinsics()
    """The event camera's."""
    topics: Topics | None = None
    why_no_frames: str | None = None
    damage: str | None = None
    """What could not be read, once that is known."""
    uncopied: tuple[str, ...] = ()
    """The topics that neither the stream nor `other_messages` carries."""

    @abstractmethod
    def __iter__(self) -> Iterator[Item]:
        """The items in file order, from the beginning."""

    def note_damage(self, name: str, where: str) -> None:
        if self.damage is None:
            self.damage = f"{name} is cut short or damaged {where}. What follows could not be read."
            logging.getLogger(__name__).warning(self.damage)

    def frames_only(self) -> Iterator[Frame | Reset]:
        return (item for item in self if isinstance(item, Frame | Reset))

    def other_messages(self) -> Iterator[Message]:
        """What else the file holds, as standard ROS 2 messages on the event clock."""
        return iter(())


def interleaved(packets: Iterable[Events], frames: Iterable[Frame]) -> Iterator[Events | Frame]:
    """Merge events and frames that a format stores apart."""
    waiting = iter(frames)
    frame = next(waiting, None)
    for packet in filter(len, packets):
        while frame is not None and len(packet) and frame.t < packet.t[-1]:
            before, packet = packet.split(frame.t)
            yield from (before, frame) if len(before) else (frame,)
            frame = next(waiting, None)
        yield packet
    if frame is not None:
        yield frame
        yield from waiting


def to_nanoseconds(times: NDArray[np.generic], unit: Nanoseconds) -> NDArray[np.int64]:
    """Rounded to the microsecond: sensors count no finer, and a float cannot at today's epoch."""
    microseconds = np.rint(np.multiply(times, unit / 1000, dtype=np.float64))
    require(np.all(np.abs(microseconds) < 2**52), "some of its times are out of range")
    return np.multiply(microseconds.astype(np.int64), 1000)


def mid_exposure(opened_us: int, closed_us: int, otherwise_us: int) -> Nanoseconds:
    """The middle of a frame's exposure, if the file recorded it."""
    return (opened_us + closed_us) * 500 if 0 < opened_us <= closed_us else otherwise_us * 1000


def smallest_sensor(packets: Iterable[Events]) -> tuple[int, int]:
    """For a file that gives no size: the smallest common sensor that all its events fit on."""
    width = height = 1
    for packet in filter(len, packets):
        width, height = max(width, int(packet.x.max()) + 1), max(height, int(packet.y.max()) + 1)
    return next(((w, h) for w, h in _SENSORS if width <= w and height <= h), (width, height))


def read_picture(path: Path) -> Image:
    try:
        return decode_picture(np.fromfile(path, np.uint8))
    except InputError as error:
        raise InputError(f"{path.name} is not a readable picture") from error
