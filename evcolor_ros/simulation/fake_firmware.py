"""A stand-in for the light's firmware, behind a real pseudo-terminal."""

import os
import select
import time
import tty
from collections.abc import Callable

from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.devices.light.pattern import DARK, Colour

_HOST_TIMEOUT_S = 0.6


class FakeFirmware:
    def __init__(self) -> None:
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port = os.ttyname(self._theirs)
        self._steps: list[tuple[Colour, Nanoseconds]] = []
        self._next: int | None = None
        self._heard = 0.0

    def serve(self, running: Callable[[], bool]) -> None:
        pending = b""
        while running():
            if select.select([self._ours], [], [], 0.1)[0]:
                *lines, pending = (pending + os.read(self._ours, 4096)).split(b"\n")
                for line in lines:
                    os.write(self._ours, f"{self._obey(line.decode(errors='replace').split())}\r\n".encode())

    def next_step(self, idle: Nanoseconds) -> tuple[Colour, Nanoseconds, bool]:
        """What the light shows next, for how long, and whether the sync pin is high. While dark, for `idle`."""
        if time.monotonic() - self._heard > _HOST_TIMEOUT_S:
            self._next = None
        index, steps = self._next, self._steps
        if index is None:
            return DARK, idle, False
        self._next = (index + 1) % len(steps)
        return *steps[index], index == 0

    def _obey(self, words: list[str]) -> str:
        self._heard = time.monotonic()
        if words == ["ping"]:
            return "dark" if self._next is None else "ok"
        self._next = None
        match words:
            case ["hello"]:
                return "evcolor-light 1"
            case ["step", index, red, green, blue, microseconds] if "".join(words[1:]).isdecimal():
                step = (int(red) / 255, int(green) / 255, int(blue) / 255), int(microseconds) * 1000
                self._steps = [*self._steps[: int(index)], step]
            case ["start"] if self._steps:
                self._next = 0
            case ["stop"]:
                pass
            case _:
                return "error"
        return "ok"
