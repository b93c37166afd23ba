"""The driver for the sketch in firmware/, which times the steps itself and goes dark unless it is pinged."""

from evcolor_ros.core.units import MICROSECOND, MILLISECOND
from evcolor_ros.devices.light.base import Light, LightUnavailable, byte_levels
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.devices.light.serial_port import SerialPort
from evcolor_ros.devices.light.settings import LightSettings

GREETING = "evcolor-light 1"
"""The firmware's answer to `hello`: its name and the protocol's version."""

_BOOT_TIMEOUT_S = 6.0  # Twice the time for which a bootloader ignores the port.
_PING_PERIOD_S = 0.1  # The firmware goes dark after 0.6 s without a ping.
_DARK_PING_PERIOD_S = 1.0  # While dark, a ping only shows that the board is still plugged in.


class Arduino(Light):
    name = "arduino"
    shortest_step = 2 * MILLISECOND
    dims_without_flicker = True

    def __init__(self, settings: LightSettings) -> None:
        self._port = SerialPort(settings)
        self._playing = False

    def connect(self) -> bool:
        self._port.open()
        if self._port.ask(b"hello\n") == GREETING:  # This also darkens the board.
            return True
        if self._port.seconds_open > _BOOT_TIMEOUT_S:
            raise LightUnavailable(
                f"Our firmware does not answer on {self._port.name}. Upload it, or use light:=adalight."
            )
        return False

    def play(self, pattern: Pattern) -> None:
        for index, (colour, duration) in enumerate(zip(pattern.colours, pattern.durations, strict=True)):
            red, green, blue = byte_levels(colour)
            self._command(f"step {index} {red} {green} {blue} {round(duration / MICROSECOND)}")
        self._command("start")
        self._playing = True

    def darken(self) -> None:
        self._playing = False
        self._command("stop")

    def update(self) -> float:
        if self._playing:
            self._command("ping")
            return _PING_PERIOD_S
        self._command("ping", expected="dark")
        return _DARK_PING_PERIOD_S

    def close(self) -> None:
        self._playing = False
        self._port.close()

    def _command(self, line: str, expected: str = "ok") -> None:
        reply = self._port.ask(f"{line}\n".encode())
        if reply != expected:
            raise LightUnavailable(
                f"The light on {self._port.name} answered `{line}` with {reply or 'nothing'}. Check its cable."
            )
