"""The serial port of a light, with every failure reported as LightUnavailable."""

import errno
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from evcolor_ros.devices.light.base import LightUnavailable
from evcolor_ros.devices.light.settings import LightSettings

_READ_TIMEOUT_S = 0.5
_WRITE_TIMEOUT_S = 1.0
_MAX_REPLY_BYTES = 200
_REASONS = {
    errno.ENOENT: "there is no such port. Plug it in, or name another port.",
    errno.EACCES: "permission is denied. Join the group dialout, and log in again.",
    errno.EAGAIN: "another program has locked the port. End that program.",
}


class SerialPort:
    def __init__(self, settings: LightSettings) -> None:
        self.name = settings.port
        self._serial = serial.Serial(
            baudrate=settings.baud, timeout=_READ_TIMEOUT_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
        self._serial.port = settings.port  # Given to the constructor, it would be opened at once.
        self._opened_at = 0.0

    @property
    def seconds_open(self) -> float:
        """Opening the port resets most boards, so this is also how long the board has had to boot."""
        return time.monotonic() - self._opened_at

    def open(self) -> None:
        """Open the port, unless it is open already."""
        if not self._serial.is_open:
            with self._reporting_failure():
                self._serial.open()
            self._opened_at = time.monotonic()

    def send(self, data: bytes) -> None:
        with self._reporting_failure():
            self._serial.write(data)

    def ask(self, data: bytes) -> str:
        """Send, and return the line that comes back. It is empty if none comes in time."""
        with self._reporting_failure():
            self._serial.reset_input_buffer()
            self._serial.write(data)
            line: bytes = self._serial.readline(_MAX_REPLY_BYTES)
        return line.decode(errors="replace").strip()

    def close(self) -> None:
        self._serial.close()

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, termios.error) as error:
            reason = _REASONS.get(error.args[0], f"{error.args[-1]}.")
            raise LightUnavailable(f"The light on {self.name} cannot be reached: {reason}") from error
