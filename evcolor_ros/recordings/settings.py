"""The choices that reading a recording may need. Most recordings need none."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require

TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class ReaderConfig:
    events_topic: str | None = None
    """The bag's event topic, if it has several."""
    keyframes_topic: str | None = None
    """The bag's image topic, if it has several."""
    time_unit: TimeUnit | None = None
    """The unit of the event times in a text file, if they do not tell it."""


def require_span(span: tuple[float, float]) -> None:
    require(0 <= span[0] < span[1] <= 1, "A span is two rising shares of the length, such as 0 0.5.")
