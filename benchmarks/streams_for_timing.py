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

# The texture moves one pixel in each step, and repeats after one second's steps.
_STEP = 10 * MILLISECOND
_STEPS = 100
_STEPS_PER_FRAME = 5
_FRAME_OFFSET = 20 * MILLISECOND  # As a real camera's do, the frames fall between the output's ticks.


def panning(size: tuple[int, int], events_per_second: float) -> list[Item]:
    """One second, which ends as it began. Frames come at 20 Hz."""
    views = _panning_views(size)
    threshold = _threshold_for(views, events_per_second)
    items = list(simulate_events(views, SimConfig(threshold=threshold)))
    # The first frame is the same as the last, and would come twice when the second is repeated.
    items = [item for item in items if isinstance(item, Events) or item.t > 0]
    # No threshold gives every rate, so events are doubled or dropped to make up for it.
    stride = event_count(items) / events_per_second
    return [item[np.arange(0, len(item), stride).astype(int)] if isinstance(item, Events) else item for item in items]


def event_count(items: Iterable[Item]) -> int:
    return sum(len(item) for item in items if isinstance(item, Events))


def repeated(second: list[Item], seconds: int) -> Iterator[Item]:
    for start in range(SECOND, (seconds + 1) * SECOND, SECOND):
        for item in second:
            yield replace(item, t=item.t + start + _FRAME_OFFSET)


def save(items: Iterable[Item], size: tuple[int, int], path: Path) -> Path:
    with open_bag(path, overwrite=True) as write:
        for message in StreamEncoder(size).encode(items):
            write(message)
    return path


def _panning_views(size: tuple[int, int]) -> list[Frame | Subframe]:
    width, height = size
    noise = np.random.default_rng(0).normal(size=(height, _STEPS, 3))
    # Blurred as the middle one of three copies, so that its left and right edges match.
    smooth = cv2.GaussianBlur(np.tile(noise, (1, 3, 1)), (0, 0), 3)[:, _STEPS:-_STEPS]
    tile = np.clip(128 + 68 * smooth / smooth.std(), 10, 255).astype(np.uint8)
    texture = np.tile(tile, (1, width // _STEPS + 2, 1))
    views = []
    for step in range(_STEPS + 1):
        kind = Subframe if step % _STEPS_PER_FRAME else Frame
        views.append(kind(step * _STEP, np.ascontiguousarray(texture[:, step : step + width])))
    return views


def _threshold_for(views: list[Frame | Subframe], events_per_second: float) -> float:
    """The contrast threshold that gives about this rate, by three trials on the first fifth of the second."""
    threshold = 0.2
    for _ in range(3):
        rate = 5 * event_count(simulate_events(views[: _STEPS // 5 + 1], SimConfig(threshold=threshold)))
        threshold = float(np.clip(threshold * (rate / events_per_second) ** 0.6, 0.04, 1))
    return threshold
