"""The EventArray of dvs_msgs and its namesakes, read through NumPy views."""

import numpy as np

from evcolor_ros.codecs.messages import Packet
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import SECOND

EVENT_ARRAYS = tuple(
    f"{package}/msg/EventArray" for package in ("dvs_msgs", "dv_ros_msgs", "dv_ros2_msgs", "prophesee_event_msgs")
)
_DAMAGED = "an EventArray message is damaged"


def decode_event_array(raw: bytes, ros1: bool) -> Packet:
    order = "<" if ros1 or raw[1:2] == b"\x01" else ">"
    start = 16 + int.from_bytes(raw[12:16], "little" if order == "<" else "big")
    start += 0 if ros1 else -start % 4
    require(len(raw) >= start + 12, _DAMAGED)
    height, width, count = np.frombuffer(raw, f"{order}u4", 3, start).tolist()
    if count == 0:
        return Packet(Events.join([]), (width, height))
    start, stride = start + 12, 13 if ros1 else 16
    require(len(raw) >= start + stride * (count - 1) + 13, _DAMAGED)

    def field(kind: str, offset: int) -> np.ndarray:
        return np.ndarray(count, order + kind, raw, start + offset, (stride,))

    if ros1:
        x, y = field("u2", 0), field("u2", 2)
    else:
        # CDR aligns each field, not each event: all but the first have x and y two bytes earlier.
        x, y = field("u2", -2).astype(np.uint16), field("u2", 0).astype(np.uint16)
        x[0], y[0] = y[0], field("u2", 2)[0]
    t = np.multiply(field("u4", 4), SECOND, dtype=np.int64)
    t += field("u4", 8)
    return Packet(Events(t, x, y, field("u1", 12) != 0), (width, height))
