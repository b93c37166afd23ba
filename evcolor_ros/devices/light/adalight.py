"""The driver for Adalight and WLED devices, which show each frame of colours as it arrives on the serial port."""

from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.devices.light.base import HostTimedLight, byte_levels
from evcolor_ros.devices.light.pattern import DARK, Colour
from evcolor_ros.devices.light.serial_port import SerialPort
from evcolor_ros.devices.light.settings import LightSettings

_BOOT_S = 3.0  # The longest that a bootloader ignores the port.
_BITS_PER_BYTE = 10  # With the start and stop bits.
_SHORTEST_STEP = 40 * MILLISECOND  # A strip's LEDs take up a new colour some 2 ms apart.
_CHECKSUM_KEY = 0x55

_WLED_VERSION_QUERY = b"v"
_WLED_OFF = b'{"on":false,"tt":0,"live":false,"udpn":{"nn":true}}'
"""Switches WLED's own effect off, so that it stays dark when our frames end, even if this process is killed.

`tt` skips the fade and `live` leaves realtime mode: only a frame that enters that mode afresh restores the brightness.
`nn` keeps the change from being sent on to other WLED devices.
"""


class Adalight(HostTimedLight):
    name = "adalight"
    dims_without_flicker = False  # Addressable LEDs dim by PWM at 0.4 to 2 kHz.
    refresh_period_s = 1.0  # WLED returns to its own effect 2.5 s after the last frame.

    def __init__(self, settings: LightSettings) -> None:
        super().__init__()
        self._port = SerialPort(settings)
        self._leds = settings.leds
        frame_time = _BITS_PER_BYTE * len(self._frame(DARK)) * SECOND // settings.baud
        self.shortest_step = max(_SHORTEST_STEP, 2 * frame_time)

    def connect(self) -> bool:
        self._port.open()
        self.darken()
        reply = self._port.ask(_WLED_VERSION_QUERY)
        # Most devices, WLED too, say "Ada" once they have booted. The protocol demands no answer at all.
        has_booted = reply.startswith("Ada")
        if has_booted:
            reply = self._port.ask(_WLED_VERSION_QUERY)
        if reply.startswith("WLED"):
            self._port.send(_WLED_OFF)
            return True
        return has_booted or self._port.seconds_open > _BOOT_S

    def close(self) -> None:
        self._port.close()

    def _show(self, colour: Colour) -> None:
        self._port.send(self._frame(colour))

    def _frame(self, colour: Colour) -> bytes:
        """The header, which counts the LEDs, and then the same colour for each."""
        high, low = divmod(self._leds - 1, 256)
        header = b"Ada" + bytes([high, low, high ^ low ^ _CHECKSUM_KEY])
        return header + bytes(byte_levels(colour)) * self._leds
