"""What every light's driver provides. `LightController` alone makes a driver play."""

import time
from abc import ABC, abstractmethod

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import DARK, Colour, Pattern
from evcolor_ros.devices.light.settings import LightSettings


class LightUnavailable(InputError):
    """The light cannot be reached, or does not answer as it should. Connecting again later may work."""


class StoppedAtLight(Exception):
    """Someone stopped the light at the device itself, such as with a key."""


class Light(ABC):
    """A driver. Each method returns within a second or two, and all but `close` may raise LightUnavailable."""

    name: str
    shortest_step: Nanoseconds
    dims_without_flicker: bool
    """Whether a level between off and on looks steady to an event camera."""

    def why_unplayable(self, pattern: Pattern) -> str | None:
        """The reason that this light cannot play the pattern, or None if it can."""
        if min(pattern.durations) < self.shortest_step:
            shortest = self.shortest_step / MILLISECOND
            return f"The {self.name} light needs steps of at least {shortest:.0f} ms, so it cannot play {pattern.name}."
        if pattern.needs_dimming and not self.dims_without_flicker:
            return f"The {self.name} light cannot play {pattern.name}: it dims by slow PWM, which floods the camera."
        return None

    @abstractmethod
    def connect(self) -> bool:
        """Return True once the light is ready and dark. While the device boots, return False: call again."""

    @abstractmethod
    def play(self, pattern: Pattern) -> None:
        """Begin to repeat the pattern, from its first step."""

    @abstractmethod
    def darken(self) -> None:
        """Turn the light off, and stay connected."""

    @abstractmethod
    def update(self) -> float:
        """Keep the light playing, or dark. Return the seconds until the next call is due. May raise StoppedAtLight."""

    @abstractmethod
    def close(self) -> None:
        """Release the device. `connect` may be called again afterwards."""


class HostTimedLight(Light):
    """A light that only shows the colour it is sent. The host's scheduler shifts each step by a millisecond or so."""

    refresh_period_s: float
    """The colour is sent again after this long, even if it has not changed."""

    def __init__(self) -> None:
        self._pattern: Pattern | None = None
        self._started_at = 0.0

    @abstractmethod
    def _show(self, colour: Colour) -> None: ...

    def play(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._started_at = time.monotonic()
        self._show(pattern.colours[0])

    def darken(self) -> None:
        self._pattern = None
        self._show(DARK)

    def update(self) -> float:
        if self._pattern is None:
            self.darken()
            return self.refresh_period_s
        # The step follows from the time, so a late call skips a step and the pattern keeps its phase.
        step = self._pattern.step_at(self._elapsed())
        self._show(self._pattern.colours[step % len(self._pattern)])
        until_next_step = (self._pattern.start_of(step + 1) - self._elapsed()) / SECOND
        return min(float(until_next_step), self.refresh_period_s)

    def _elapsed(self) -> Nanoseconds:
        return int((time.monotonic() - self._started_at) * SECOND)


def open_light(settings: LightSettings) -> Light:
    """The driver that the settings name. Only that one is imported, as the screen's needs an optional library."""
    if settings.light == "screen":
        from evcolor_ros.devices.light.screen import Screen

        return Screen()
    if settings.light == "adalight":
        from evcolor_ros.devices.light.adalight import Adalight

        return Adalight(settings)
    from evcolor_ros.devices.light.arduino import Arduino

    return Arduino(settings)


def byte_levels(colour: Colour) -> list[int]:
    """Red, green and blue from 0 to 255, linear in light."""
    return [round(255 * level) for level in colour]
