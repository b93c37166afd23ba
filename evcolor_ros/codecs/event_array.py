"""The EventArray of dvs_msgs and its namesakes, read through NumPy views.

The message is a header, the height, the width and a list of events: uint16 x, uint16 y, a time and a bool. ROS 1 packs
each event in 13 bytes. CDR aligns each field, not each event, so that they lie 16 bytes apart, and all but the first
have their x and y two bytes earlier.
"""

import numpy as np

from evcolor_ros.codecs.messages import Packet
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import SECOND

EVENT_ARRAYS = tuple(
    f"{package}/msg/EventArray" for package in ("dvs_msgs", "dv_ros_msgs", "dv_ros2_msgs", "prophesee_event_msgs")
)

_FRAME_ID_START = 16  # After ROS 1's sequence number or CDR's own header, the stamp, and the length of the text.
_SIZES_BYTES = 12  # The height, the width and the number of events.
_EVENT_BYTES = 13
_CDR_STRIDE = 16
_DAMAGED = "an EventArray message is damaged"


def decode_event_array(raw: bytes, ros1: bool) -> Packet:
    is_little_endian = ros1 or raw[1:2] == b"\x01"
    byte_order = "<" if is_little_endian else ">"
    frame_id_bytes = int.from_bytes(raw[_FRAME_ID_START - 4 : _FRAME_ID_START], "little" if is_little_endian else "big")
    sizes_start = _FRAME_ID_START + frame_id_bytes
    if not ros1:
        sizes_start += -sizes_start % 4  # CDR's alignment.
    events_start = sizes_start + _SIZES_BYTES
    require(len(raw) >= events_start, _DAMAGED)
    height, width, count = np.frombuffer(raw, f"{byte_order}u4", 3, sizes_start).tolist()
    if count == 0:
        return Packet(Events.empty(0), (width, height))
    stride = _EVENT_BYTES if ros1 else _CDR_STRIDE
    require(len(raw) >= events_start + stride * (count - 1) + _EVENT_BYTES, _DAMAGED)

    def column(dtype: str, offset: int) -> np.ndarray:
        return np.ndarray(count, byte_order + dtype, raw, events_start + offset, (stride,))

    if ros1:
        x = column("u2", 0)
        y = column("u2", 2)
    else:
        x = column("u2", -2).astype(np.uint16)
        y = column("u2", 0).astype(np.uint16)
        x[0] = column("u2", 0)[0]
        y[0] = column("u2", 2)[0]
    t = np.multiply(column("u4", 4), SECOND, dtype=np.int64)
    t += column("u4", 8)
    return Packet(Events(t, x, y, polarity=column("u1", 12) != 0), (width, height))
