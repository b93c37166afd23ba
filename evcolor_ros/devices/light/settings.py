"""The settings of a light."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require

LightName = Literal["arduino", "adalight", "screen"]


@dataclass(frozen=True)
class LightSettings:
    light: LightName = "arduino"
    """Our firmware, an Adalight or WLED device, or a full-screen window."""
    port: str | None = None
    """The light's serial port. No other is ever opened."""
    baud: int = 115200
    leds: int = 1
    """How many LEDs an Adalight device has."""

    def __post_init__(self) -> None:
        require(self.port or self.light == "screen", "Name the light's serial port, such as port:=/dev/ttyACM0.")
        require(self.baud >= 9600 and 1 <= self.leds <= 4096, "baud must be at least 9600, and leds from 1 to 4096.")
