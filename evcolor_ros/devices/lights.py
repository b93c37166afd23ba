"""Lights by name."""

from evcolor_ros.devices.light import Light
from evcolor_ros.devices.serial_lights import Adalight, Arduino
from evcolor_ros.devices.settings import LightSettings


def open_light(settings: LightSettings) -> Light:
    if settings.light == "screen":
        from evcolor_ros.devices.screen_light import Screen  # It alone needs pygame.

        return Screen()
    return Arduino(settings) if settings.light == "arduino" else Adalight(settings)
