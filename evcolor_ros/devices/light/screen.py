"""A full-screen window as the light, as Cohen et al. used. Any key, click or loss of focus stops it."""

import threading
import time
from collections.abc import Callable

import numpy as np
import pygame

from evcolor_ros.core.image.colour import to_bytes, to_srgb
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.devices.light.base import HostTimedLight, LightUnavailable, StoppedByHand
from evcolor_ros.devices.light.pattern import Colour, Pattern

_STOPPERS = (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN, pygame.FINGERDOWN, pygame.WINDOWFOCUSLOST, pygame.QUIT)
_POLL_S = 0.02


class Screen(HostTimedLight):
    # A 60 Hz screen may show a step up to 17 ms late.
    name, shortest_step, dims_cleanly = "screen", 100 * MILLISECOND, True

    def connect(self, stop: threading.Event) -> None:
        """The window is there only while the light plays."""

    def close(self) -> None:
        pygame.display.quit()

    def _play(self, pattern: Pattern, seconds: float, stop: threading.Event, lit: Callable[[], None]) -> None:
        try:
            pygame.display.init()
            self._window = pygame.display.set_mode(flags=pygame.FULLSCREEN)
            pygame.mouse.set_visible(False)
            super()._play(pattern, seconds, stop, lit)
        except pygame.error as error:
            raise LightUnavailable(f"The screen cannot be used as a light: {error}.") from error

    def _show(self, colour: Colour) -> None:
        self._window.fill(to_bytes(to_srgb(np.array(colour))).tolist())  # A pattern's levels are linear in light.
        pygame.display.flip()

    def _wait(self, seconds: float, stop: threading.Event) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not stop.wait(min(left, _POLL_S)):
            if any(event.type in _STOPPERS for event in pygame.event.get()):
                raise StoppedByHand

    def _darken(self) -> None:
        self.close()
