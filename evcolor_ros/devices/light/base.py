"""What every light provides. A light is dark except during `play`."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import DARK, Colour, Pattern
from evcolor_ros.devices.light.settings import LightSettings


class LightUnavailable(Exception):
    """Says why. Trying again later may work."""


class StoppedByHand(Exception):
    pass


class Light(ABC):
    name: str
    shortest_step: Nanoseconds
    dims_cleanly: bool
    """Whether a level between off and on is steady to an event camera."""

    def why_not(self, pattern: Pattern) -> str | None:
        if min(pattern.durations) < self.shortest_step:
            shortest = self.shortest_step / MILLISECOND
            return f"The {self.name} light needs steps of at least {shortest:.0f} ms, so it cannot play {pattern.name}."
        if pattern.dims and not self.dims_cleanly:
            return f"The {self.name} light cannot play {pattern.name}: it dims by slow PWM, which floods the camera."
        return None

    def play(self, pattern: Pattern, seconds: float, stop: threading.Event, lit: Callable[[], None]) -> bool:
        """Call `lit` once the light is on. Go dark when the time is up or `stop` is set.

        Return whether someone stopped it at the light itself.
        """
        if why := self.why_not(pattern):
            raise InputError(why)
        try:
            self._play(pattern, seconds, stop, lit)
        except StoppedByHand:
            return True
        finally:
            self._darken()
        return False

    @abstractmethod
    def connect(self, stop: threading.Event) -> None:
        """Get ready to play, unless that is so already. Raises LightUnavailable."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _play(self, pattern: Pattern, seconds: float, stop: threading.Event, lit: Callable[[], None]) -> None: ...

    @abstractmethod
    def _darken(self) -> None: ...


class HostTimedLight(Light):
    """A light that only shows what it is sent. The host's scheduler then shifts each step by a millisecond or so."""

    @abstractmethod
    def _show(self, colour: Colour) -> None: ...

    def _wait(self, seconds: float, stop: threading.Event) -> None:
        stop.wait(seconds)

    def _play(self, pattern: Pattern, seconds: float, stop: threading.Event, lit: Callable[[], None]) -> None:
        start = time.monotonic()
        lit()
        while not stop.is_set() and (now := time.monotonic() - start) < seconds:
            number = pattern.step_at(int(now * SECOND))
            self._show(pattern.colours[number % len(pattern)])
            self._wait(start + min(pattern.start_of(number + 1) / SECOND, seconds) - time.monotonic(), stop)

    def _darken(self) -> None:
        self._show(DARK)


def open_light(settings: LightSettings) -> Light:
    """The driver that the settings name. Only that one is imported, as each needs a library of its own."""
    if settings.light == "screen":
        from evcolor_ros.devices.light.screen import Screen

        return Screen()
    from evcolor_ros.devices.light.serial_port import Adalight, Arduino

    return Arduino(settings) if settings.light == "arduino" else Adalight(settings)


def levels(colour: Colour) -> list[int]:
    return [round(255 * level) for level in colour]
