"""Lights on a serial port: our own firmware, and Adalight."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from termios import error as TerminalError

import serial

from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.base import HostTimedLight, Light, LightUnavailable, levels
from evcolor_ros.devices.light.pattern import DARK, Colour, Pattern
from evcolor_ros.devices.light.settings import LightSettings

_BOOT_S = 6.0
"""Opening the port resets most boards, which then ignore it for up to 3 s."""
_REPLY_S = 0.3
_PING_S = 0.1


class _Port:
    def __init__(self, settings: LightSettings) -> None:
        self._serial = serial.Serial(baudrate=settings.baud, timeout=_REPLY_S, write_timeout=1, exclusive=True)
        self.name = self._serial.port = settings.port

    def open(self, greeting: bytes, accept: Callable[[str], bool], patience: float, stop: threading.Event) -> bool:
        """Greet until the device answers, and return whether it did."""
        if self._serial.is_open:
            return True
        with self._guarded():
            self._serial.open()
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not stop.is_set():
            if accept(self.ask(greeting)):
                return True
        return False

    def send(self, data: bytes) -> None:
        with self._guarded():
            self._serial.write(data)

    def ask(self, data: bytes) -> str:
        with self._guarded():
            self._serial.reset_input_buffer()
            self._serial.write(data)
            return str(self._serial.readline(200).decode(errors="replace").strip())

    def close(self) -> None:
        self._serial.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, TerminalError) as error:
            self.close()
            remedy = " Join the group dialout, and log in again." if error.args[:1] == (13,) else ""
            raise LightUnavailable(f"The light on {self.name} cannot be reached: {error.args[-1]}.{remedy}") from error


class Arduino(Light):
    """The sketch in firmware/. It times the steps itself, and goes dark unless it is pinged."""

    name, shortest_step, dims_cleanly = "arduino", 2 * MILLISECOND, True

    def __init__(self, settings: LightSettings) -> None:
        self._port = _Port(settings)

    def connect(self, stop: threading.Event) -> None:
        if not self._port.open(b"hello\n", lambda reply: reply == "evcolor-light 1", _BOOT_S, stop):
            self.close()
            raise LightUnavailable(
                f"Our firmware does not answer on {self._port.name}. Upload it, or use light:=adalight."
            )

    def close(self) -> None:
        self._port.close()

    def _play(self, pattern: Pattern, seconds: float, stop: threading.Event, lit: Callable[[], None]) -> None:
        for index, (colour, duration) in enumerate(zip(pattern.colours, pattern.durations, strict=True)):
            self._command("step", index, *levels(colour), round(duration / 1000))
        self._command("start")
        end = time.monotonic() + seconds
        lit()
        while (left := end - time.monotonic()) > 0 and not stop.wait(min(left, _PING_S)):
            self._command("ping")

    def _darken(self) -> None:
        with suppress(LightUnavailable):  # Its watchdog then sees to it.
            self._port.ask(b"stop\n")

    def _command(self, *words: object) -> None:
        reply = self._port.ask(f"{' '.join(map(str, words))}\n".encode())
        if reply != "ok":
            self.close()
            raise LightUnavailable(f"The light on {self._port.name} answered {words[0]} with {reply or 'nothing'}.")


class Adalight(HostTimedLight):
    """Also WLED. Their LEDs dim at a few hundred hertz, and take up a new colour some 2 ms apart."""

    name, dims_cleanly = "adalight", False

    def __init__(self, settings: LightSettings) -> None:
        self._port, self._leds = _Port(settings), settings.leds
        on_the_wire = 10 * len(self._frame(DARK)) * SECOND // settings.baud
        self.shortest_step = max(40 * MILLISECOND, 2 * on_the_wire)

    def connect(self, stop: threading.Event) -> None:
        # The protocol has no reply. Most devices say "Ada" after a reset, and WLED answers "v".
        self._port.open(self._frame(DARK) + b"v", lambda reply: reply.startswith(("Ada", "WLED")), _BOOT_S / 2, stop)

    def close(self) -> None:
        self._port.close()

    def _show(self, colour: Colour) -> None:
        self._port.send(self._frame(colour))

    def _frame(self, colour: Colour) -> bytes:
        high, low = divmod(self._leds - 1, 256)
        return b"Ada" + bytes([high, low, high ^ low ^ 0x55, *levels(colour) * self._leds])
