"""The settings of a light."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges

LightName = Literal["arduino", "adalight", "screen"]


@dataclass(frozen=True)
class LightSettings:
    light: LightName = "arduino"
    """Our firmware, an Adalight or WLED device, or a full-screen window."""
    port: str | None = None
    """The light's serial port. No other is ever opened."""
    baud: int = ranged(115_200, 9600, 12_000_000)
    """The serial port's speed. Our firmware uses the default."""
    leds: int = ranged(1, 1, 4096)
    """How many LEDs an Adalight device has."""

    def __post_init__(self) -> None:
        require(self.port or self.light == "screen", "Name the light's serial port, such as port:=/dev/ttyACM0.")
        require_ranges(self)
