"""What a recording holds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Item, Trigger
from evcolor_ros.core.units import SECOND
from evcolor_ros.recordings.recording import Recording


@dataclass
class Summary:
    format: str
    width: int
    height: int
    events: int = 0
    on_events: int = 0
    frames: int = 0
    triggers: int = 0
    start_ns: int = 2**63 - 1
    end_ns: int = -(2**63)
    duration_s: float = 0.0
    frame_width: int | None = None
    frame_height: int | None = None
    colour: bool | None = None
    events_topic: str | None = None
    keyframes_topic: str | None = None


def summarise(recording: Recording, items: Iterable[Item]) -> Summary:
    summary = Summary(recording.reader.format, *recording.size)
    if topics := recording.reader.topics:
        summary.events_topic, summary.keyframes_topic = topics.events, topics.keyframes
    for item in items:
        if isinstance(item, Events):
            summary.events += len(item)
            summary.on_events += int(np.count_nonzero(item.polarity))
        elif isinstance(item, Frame):
            summary.frames += 1
            (summary.frame_width, summary.frame_height), summary.colour = item.size, item.image.ndim == 3
        else:
            summary.triggers += isinstance(item, Trigger)
            continue
        summary.start_ns = int(np.min(item.t, initial=summary.start_ns))
        summary.end_ns = int(np.max(item.t, initial=summary.end_ns))
    summary.duration_s = (summary.end_ns - summary.start_ns) / SECOND
    return summary
