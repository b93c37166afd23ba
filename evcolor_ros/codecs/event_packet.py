"""event_camera_msgs/EventPacket in its five encodings: mono, trigger, libcaer, libcaer_cmp and evt3."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.messages import EVENT_PACKET, Packet, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Trigger
from evcolor_ros.core.time.clock_sync import ClockSync
from evcolor_ros.core.units import SECOND, Nanoseconds

EVENT_PACKETS = (EVENT_PACKET, "event_array_msgs/msg/EventArray")

# The top bit of y is the polarity. In a trigger packet it is the edge, and the low byte of y is the channel.
_MONO_WORD = np.dtype([("dt", "<u4"), ("x", "<u2"), ("y", "<u2")])
_MONO_Y_MASK = 0x7FFF
_MONO_POLARITY_BIT = 15
# In data, bit 1 is the polarity, bits 2 to 16 are y, and bits 17 to 31 are x.
_LIBCAER_WORD = np.dtype([("data", "<u4"), ("us", "<i4")])
_LIBCAER_ROLLOVER_US = 2**31
_RUN_LENGTH_WORD = np.dtype("<u2")

_YEAR_2001 = 10**9 * SECOND  # An earlier time counts from a sensor's start, not from the epoch.
_MAX_TIME_BASE = 2**62  # Beyond this, event times could overflow.


def encode_packet(events: Events, end: Nanoseconds, frame_id: str, size: tuple[int, int], seq: int) -> bytes:
    """A `mono` packet. An empty one has the end of its window as its time base."""
    time_base = int(events.t[0]) if len(events) else end
    words = np.empty(len(events), _MONO_WORD)
    words["dt"] = events.t - time_base
    words["x"] = events.x
    words["y"] = (events.y & _MONO_Y_MASK) | (events.polarity.astype(np.uint16) << _MONO_POLARITY_BIT)
    return serialize(
        EVENT_PACKET,
        time_base,
        frame_id,
        width=size[0],
        height=size[1],
        seq=seq,
        time_base=time_base,
        encoding="mono",
        is_bigendian=False,
        events=words.view(np.uint8),
    )


def decode_libcaer(payload: NDArray[np.uint8], time_base: Nanoseconds) -> Events:
    words = _as_words(payload, _LIBCAER_WORD)
    data = words["data"].copy()  # Contiguous, which makes the three passes below faster.
    t = words["us"].astype(np.int64)
    if len(t):
        # Only a fall of half the range is a rollover: a packet may be slightly out of order.
        rolled_over_below = t[0] - _LIBCAER_ROLLOVER_US // 2
        if t[-1] < rolled_over_below:
            t[t < rolled_over_below] += _LIBCAER_ROLLOVER_US
    t *= 1000
    t += time_base
    return Events(t, x=data >> 17, y=(data >> 2) & 0x7FFF, polarity=(data & 2) != 0)


class EventPacketDecoder:
    """Decodes one topic."""

    def __init__(self) -> None:
        # Imported here because it loads Numba, which reading and writing the other messages need not wait for.
        from evcolor_ros.codecs.evt3 import Evt3, decode_libcaer_cmp

        self.lost = 0
        """Packets, by the gaps in their numbers."""
        self._evt3 = Evt3()
        self._decode_libcaer_cmp = decode_libcaer_cmp
        self._last_seq: int | None = None
        self._clock = ClockSync(monotonic=False)

    def __call__(self, raw: bytes, ros1: bool) -> Packet:
        """Decode, and move times that count from the sensor's start to the clock of the header stamps."""
        message = deserialize(raw, EVENT_PACKET, ros1)
        packet = self.in_sensor_time(message)
        stamp = stamp_of(message)
        counts_from_sensor_start = message.encoding == "evt3" or message.time_base < _YEAR_2001 <= stamp
        if not counts_from_sensor_start:
            return packet._replace(host_stamp=stamp) if message.encoding.startswith("libcaer") else packet

        if message.encoding in ("mono", "trigger"):
            # Here the stamp is the host's time at the time base, whereas elsewhere it is when the packet arrived.
            if message.time_base == 0:  # The writer keeps no sensor time, so each packet stands alone.
                self._clock.restart()
            self._clock.observe(message.time_base, stamp)
        elif len(packet.events):
            self._clock.observe(int(packet.events.t[-1]), stamp)
        triggers = tuple(self._clock.map(trigger) for trigger in packet.triggers)
        return Packet(self._clock.map(packet.events), packet.size, triggers=triggers)

    def in_sensor_time(self, message: Any) -> Packet:
        size = message.width, message.height
        payload = message.events
        time_base = message.time_base
        require(time_base < _MAX_TIME_BASE, "an EventPacket's time base is damaged")
        self._check_sequence(message.seq)
        match message.encoding:
            case "mono":
                marks_progress = time_base != 0 and len(payload) == 0
                return Packet(_decode_mono(payload, time_base), size, time_base if marks_progress else None)
            case "trigger":
                return Packet(Events.empty(0), size, triggers=_decode_triggers(payload, time_base))
            case "libcaer":
                return Packet(decode_libcaer(payload, time_base), size)
            case "libcaer_cmp":
                return Packet(self._decode_libcaer_cmp(_as_words(payload, _RUN_LENGTH_WORD), time_base), size)
            case "evt3":
                events, triggers = self._evt3.decode(_as_words(payload, _RUN_LENGTH_WORD))
                return Packet(events, size, triggers=triggers)
        raise InputError(f"the event encoding {message.encoding!r} is not mono, trigger, evt3, libcaer or libcaer_cmp")

    def _check_sequence(self, seq: int) -> None:
        """A writer that does not number its packets repeats one number."""
        if self._last_seq is not None and seq not in (self._last_seq, self._last_seq + 1):
            self.lost += max(seq - self._last_seq - 1, 0)
            self._evt3.resynchronise()
        self._last_seq = seq


def _decode_mono(payload: NDArray[np.uint8], time_base: Nanoseconds) -> Events:
    words = _as_words(payload, _MONO_WORD)
    y_and_polarity = words["y"].copy()
    t = np.add(words["dt"], time_base, dtype=np.int64)
    return Events(t, words["x"], y_and_polarity & _MONO_Y_MASK, y_and_polarity > _MONO_Y_MASK)


def _decode_triggers(payload: NDArray[np.uint8], time_base: Nanoseconds) -> tuple[Trigger, ...]:
    edges = _decode_mono(payload, time_base)
    channels = edges.y & 0xFF
    return tuple(map(Trigger, edges.t.tolist(), edges.polarity.tolist(), channels.tolist()))


def _as_words(payload: NDArray[np.uint8], word: np.dtype) -> NDArray[Any]:
    require(len(payload) % word.itemsize == 0, "a packet of events ends in the middle of one")
    return np.require(payload.view(word), requirements=["ALIGNED"])
