"""The size of the event sensor, for files that do not state it."""

import re
from collections.abc import Iterable

from evcolor_ros.core.stream import Events, Item

Size = tuple[int, int]

_COMMON_SENSORS = ((128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (320, 320), (640, 480), (1280, 720))
_INIVATION_CHIPS = {"128": (128, 128), "208": (208, 192), "240": (240, 180), "346": (346, 260), "640": (640, 480)}

_FILLED_SHARE = 0.98  # Events that reach this far along both sides of a sensor are that sensor's.
_EVENTS_TO_FILL = 50_000  # Fewer may end at the edges of a smaller sensor by chance.
_EVENTS_TO_FIT = 1_000_000  # So many events, all inside the frames, show that the frames are the same sensor's.


def infer_size(items: Iterable[Item], frame_size: Size | None = None) -> Size:
    """The frames' size if the events fit it, and otherwise the smallest common sensor that they fit.

    A real sensor's noise reaches its edges within the first packet or two, and reading stops there.
    """
    extent = (1, 1)
    count = 0
    for item in items:
        if not isinstance(item, Events) or not len(item):
            continue
        count += len(item)
        extent = max(extent[0], int(item.x.max()) + 1), max(extent[1], int(item.y.max()) + 1)
        if frame_size and _fills(extent, frame_size):
            return frame_size
        for sensor in _COMMON_SENSORS:
            if _fills(extent, sensor) and count >= _EVENTS_TO_FILL:
                return sensor
        if frame_size and _fits(extent, frame_size) and count >= _EVENTS_TO_FIT:
            return frame_size

    sensor = next((sensor for sensor in _COMMON_SENSORS if _fits(extent, sensor)), extent)
    is_filled_common_sensor = sensor in _COMMON_SENSORS and _fills(extent, sensor)
    if frame_size and _fits(extent, frame_size) and not is_filled_common_sensor:
        return frame_size
    return sensor


def inivation_size(chip_name: str) -> Size | None:
    """From a name such as eu.seebetter.ini.chips.davis.Davis346B."""
    number = re.search(r"(?:davis?|dvs|tmpdiff)(\d{3})", chip_name.lower().rpartition(".")[2])
    return _INIVATION_CHIPS.get(number[1]) if number else None


def _fits(extent: Size, size: Size) -> bool:
    return extent[0] <= size[0] and extent[1] <= size[1]


def _fills(extent: Size, size: Size) -> bool:
    return _fits(extent, size) and extent[0] >= _FILLED_SHARE * size[0] and extent[1] >= _FILLED_SHARE * size[1]
