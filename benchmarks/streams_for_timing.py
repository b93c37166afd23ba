"""Bags of a panning texture with a chosen size, length and event rate. The events are simulated."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.core.stream import Events, Frame, Item
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.recordings.writers.rosbag import open_bag
from evcolor_ros.simulation.footage import Subframe
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.video_to_events import simulate_events

_GLIMPSE, _GLIMPSES, _PER_FRAME = 10 * MILLISECOND, 100, 5


def panning(size: tuple[int, int], rate: float) -> list[Item]:
    """One second, which ends as it began. Frames come at 20 Hz."""
    random = np.random.default_rng(0)
    thrice = np.tile(random.normal(size=(size[1], _GLIMPSES, 3)), (1, 3, 1))
    noise = cv2.GaussianBlur(thrice, (0, 0), 3)[:, _GLIMPSES:-_GLIMPSES]
    tile = np.uint8(np.clip(128 + 68 * noise / noise.std(), 10, 255))
    texture = np.tile(tile, (1, size[0] // _GLIMPSES + 2, 1))
    views = [
        (Subframe if i % _PER_FRAME else Frame)(i * _GLIMPSE, np.ascontiguousarray(texture[:, i : i + size[0]]))
        for i in range(_GLIMPSES + 1)
    ]
    threshold = 0.2
    for _ in range(3):
        tried = event_count(simulate_events(views[:21], SimConfig(threshold=threshold)))
        threshold = float(np.clip(threshold * (5 * tried / rate) ** 0.6, 0.04, 1))
    items = list(simulate_events(views, SimConfig(threshold=threshold)))[2:]
    share = rate / event_count(items)
    # The sensor cannot give every rate, so events are doubled or dropped to make up for it.
    return [
        item[np.arange(0, len(item), 1 / share).astype(int)] if isinstance(item, Events) else item for item in items
    ]


def event_count(items: Iterable[Item]) -> int:
    return sum(len(item) for item in items if isinstance(item, Events))


def repeated(second: list[Item], seconds: int, on_ticks: bool = False) -> Iterator[Item]:
    """A real camera's key-frames fall between the output's ticks, which costs the network 20 more steps a second."""
    offset = 0 if on_ticks else 20 * MILLISECOND
    return (replace(item, t=item.t + (n + 1) * SECOND + offset) for n in range(seconds) for item in second)


def save(items: Iterable[Item], size: tuple[int, int], path: Path) -> Path:
    with open_bag(path, overwrite=True) as write:
        for message in StreamEncoder(size).encode(items):
            write(message)
    return path
