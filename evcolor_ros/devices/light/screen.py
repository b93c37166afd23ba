"""A full-screen window as the light, as Cohen et al. used. Any key, click or loss of focus stops it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pygame

from evcolor_ros.core.image.colour import to_bytes, to_srgb
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.devices.light.base import HostTimedLight, LightUnavailable, StoppedAtLight
from evcolor_ros.devices.light.pattern import Colour, Pattern

_STOP_EVENTS = (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN, pygame.FINGERDOWN, pygame.WINDOWFOCUSLOST, pygame.QUIT)


class Screen(HostTimedLight):
    """The window is open only while the light plays."""

    name = "screen"
    shortest_step = 100 * MILLISECOND  # A 60 Hz screen may show a step up to 17 ms late.
    dims_without_flicker = True
    refresh_period_s = 0.02  # Also how often the keyboard is read.

    def __init__(self) -> None:
        super().__init__()
        self._shown: Colour | None = None

    def connect(self) -> bool:
        return True

    def play(self, pattern: Pattern) -> None:
        with _reporting_failure():
            if not pygame.display.get_init():
                pygame.display.init()
                self._window = pygame.display.set_mode(flags=pygame.FULLSCREEN)
                pygame.mouse.set_visible(False)
            super().play(pattern)

    def darken(self) -> None:
        self._pattern = None
        self._shown = None
        pygame.display.quit()

    def update(self) -> float:
        with _reporting_failure():
            if self._pattern and any(event.type in _STOP_EVENTS for event in pygame.event.get()):
                raise StoppedAtLight
            return super().update()

    def close(self) -> None:
        self.darken()

    def _show(self, colour: Colour) -> None:
        if colour == self._shown:
            return
        srgb = to_bytes(to_srgb(np.array(colour)))  # A pattern's levels are linear in light.
        self._window.fill(srgb.tolist())
        pygame.display.flip()
        self._shown = colour


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except pygame.error as error:
        raise LightUnavailable(f"The screen cannot be used as a light: {error}.") from error
