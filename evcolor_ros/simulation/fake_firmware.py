"""A stand-in for the sketch in firmware/, behind a real pseudo-terminal. docs/flicker.md has the protocol."""

import os
import select
import threading
import time
import tty
from typing import NamedTuple

from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.devices.light.arduino import GREETING
from evcolor_ros.devices.light.pattern import Colour

_HOST_TIMEOUT_S = 0.6  # As in the sketch.
_EXIT_POLL_S = 0.1


class LightStep(NamedTuple):
    colour: Colour
    duration: Nanoseconds
    sync: bool
    """Whether the sync pin is high, as it is during the pattern's first step."""


class FakeFirmware:
    """One thread runs `serve`. Another calls `next_step` at the pace of its simulated clock."""

    def __init__(self) -> None:
        self._board_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        self.port = os.ttyname(self._host_end)
        self._lock = threading.Lock()
        self._steps: list[LightStep] = []
        self._next_index: int | None = None
        """None while the light is dark."""
        self._last_heard_at = 0.0

    def serve(self, exiting: threading.Event) -> None:
        """Answer the host until `exiting` is set."""
        unfinished_line = b""
        while not exiting.is_set():
            readable, _, _ = select.select([self._board_end], [], [], _EXIT_POLL_S)
            if not readable:
                continue
            received = unfinished_line + os.read(self._board_end, 4096)
            *lines, unfinished_line = received.split(b"\n")
            for line in lines:
                with self._lock:
                    reply = self._obey(line.decode(errors="replace").split())
                os.write(self._board_end, f"{reply}\r\n".encode())

    def next_step(self) -> LightStep | None:
        """What the light shows next, or None while it is dark."""
        with self._lock:
            if time.monotonic() - self._last_heard_at > _HOST_TIMEOUT_S:
                self._next_index = None
            if self._next_index is None:
                return None
            step = self._steps[self._next_index]
            self._next_index = (self._next_index + 1) % len(self._steps)
            return step

    def _obey(self, words: list[str]) -> str:
        self._last_heard_at = time.monotonic()
        if words == ["ping"]:
            return "dark" if self._next_index is None else "ok"
        self._next_index = None  # Any other line, garbled or not, darkens the light.
        match words:
            case ["hello"]:
                return GREETING
            case ["step", *numbers] if len(numbers) == 5 and all(number.isdecimal() for number in numbers):
                index, red, green, blue, microseconds = map(int, numbers)
                step = LightStep((red / 255, green / 255, blue / 255), microseconds * MICROSECOND, sync=index == 0)
                self._steps = [*self._steps[:index], step]
            case ["start"] if self._steps:
                self._next_index = 0
            case ["stop"]:
                pass
            case _:
                return "error"
        return "ok"
