"""event_camera_msgs/EventPacket in its five encodings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.evt3 import Evt3, decode_libcaer_cmp
from evcolor_ros.codecs.messages import EVENT_PACKET, Packet, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Trigger
from evcolor_ros.core.time.clock_sync import ClockMap
from evcolor_ros.core.units import SECOND, Nanoseconds

EVENT_PACKETS = (EVENT_PACKET, "event_array_msgs/msg/EventArray")

_MONO = np.dtype([("dt", "<u4"), ("x", "<u2"), ("y", "<u2")])  # The top bit of y is the polarity, or the edge.
_LIBCAER = np.dtype([("data", "<u4"), ("us", "<i4")])
_YEAR_2001 = 10**9 * SECOND


def encode_packet(events: Events, end: Nanoseconds, frame_id: str, size: tuple[int, int], seq: int) -> bytes:
    """A `mono` packet. An empty one has the end of its window as its time base."""
    time_base = int(events.t[0]) if len(events) else end
    words = np.empty(len(events), _MONO)
    words["dt"], words["x"] = events.t - time_base, events.x
    words["y"] = events.y & 0x7FFF | events.polarity.astype(np.uint16) << 15
    layout = {"width": size[0], "height": size[1], "encoding": "mono", "is_bigendian": False}
    return serialize(
        EVENT_PACKET, time_base, frame_id, seq=seq, time_base=time_base, events=words.view(np.uint8), **layout
    )


def decode_libcaer(payload: NDArray[np.uint8], time_base: Nanoseconds) -> Events:
    words = _view(payload, _LIBCAER)
    data, t = words["data"].copy(), words["us"].astype(np.int64)
    # Only a fall of half the range is a rollover: a packet may be slightly out of order.
    if len(t) and t[-1] < t[0] - 2**30:
        t[t < t[0] - 2**30] += 2**31
    t *= 1000
    t += time_base
    return Events(t, data >> 17, data >> 2 & 0x7FFF, data & 2 != 0)


class EventPacketDecoder:
    """Decodes one topic."""

    def __init__(self) -> None:
        self.lost = 0
        """Packets, by the gaps in their numbers."""
        self._evt3 = Evt3()
        self._seq: int | None = None
        self._clock = ClockMap(monotonic=False)

    def __call__(self, raw: bytes, ros1: bool) -> Packet:
        """Decode, and move times that count from the sensor's start to the clock of the header stamps."""
        message = deserialize(raw, EVENT_PACKET, ros1)
        packet, stamp = self.in_sensor_time(message), stamp_of(message)
        if message.encoding != "evt3" and not message.time_base < _YEAR_2001 <= stamp:
            return packet
        if len(packet.events):
            self._clock.observe(int(packet.events.t[-1]), stamp)
        return Packet(self._clock.map(packet.events), packet.size, None, tuple(map(self._clock.map, packet.triggers)))

    def in_sensor_time(self, message: Any) -> Packet:
        size, payload, time_base = (message.width, message.height), message.events, message.time_base
        require(time_base < 2**62, "an EventPacket's time base is damaged")
        if self._seq is not None and message.seq not in (self._seq, self._seq + 1):
            self.lost += max(message.seq - self._seq - 1, 0)
            self._evt3.resynchronise()
        self._seq = message.seq
        match message.encoding:
            case "mono":
                until = time_base if time_base and not len(payload) else None
                return Packet(_decode_mono(payload, time_base), size, until)
            case "trigger":
                edges = _decode_mono(payload, time_base)
                fields = zip(edges.t.tolist(), edges.polarity.tolist(), (edges.y & 0xFF).tolist(), strict=True)
                return Packet(Events.join([]), size, None, tuple(Trigger(*edge) for edge in fields))
            case "libcaer":
                return Packet(decode_libcaer(payload, time_base), size)
            case "libcaer_cmp":
                return Packet(decode_libcaer_cmp(_view(payload, np.dtype("<u2")), time_base), size)
            case "evt3":
                events, triggers = self._evt3.decode(_view(payload, np.dtype("<u2")))
                return Packet(events, size, None, triggers)
        raise InputError(f"the event encoding {message.encoding!r} is not mono, trigger, evt3, libcaer or libcaer_cmp")


def _decode_mono(payload: NDArray[np.uint8], time_base: Nanoseconds) -> Events:
    words = _view(payload, _MONO)
    y = words["y"].copy()
    return Events(np.add(words["dt"], time_base, dtype=np.int64), words["x"], y & 0x7FFF, y >= 0x8000)


def _view(payload: NDArray[np.uint8], word: np.dtype) -> NDArray[Any]:
    require(len(payload) % word.itemsize == 0, "a packet of events ends in the middle of one")
    return np.require(payload.view(word), requirements="A")
