"""Lights by name."""

from evcolor_ros.devices.camera.settings import LightSettings
from evcolor_ros.devices.light.base import Light
from evcolor_ros.devices.light.serial_port import Adalight, Arduino


def open_light(settings: LightSettings) -> Light:
    if settings.light == "screen":
        from evcolor_ros.devices.light.screen import Screen  # It alone needs pygame.

        return Screen()
    return Arduino(settings) if settings.light == "arduino" else Adalight(settings)
