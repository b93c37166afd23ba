"""libcaer's packets, of which AEDAT 3.1 files and the DDD datasets are made."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.event_packet import decode_libcaer
from evcolor_ros.core.errors import require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Events, Frame, Trigger, require_size
from evcolor_ros.core.units import MICROSECOND, Nanoseconds
from evcolor_ros.recordings.readers.array_frames import to_image
from evcolor_ros.recordings.readers.timestamps import mid_exposure

HEADER = struct.Struct("<hhiiiiii")
DAVIS346 = (346, 260)

_SPECIAL = 0
_POLARITY = 1
_FRAME = 2
_EVENT_BYTES = 8
_MAX_OVERFLOWS = 2**20  # 71 years. Times stay within 64 bits below this.
_FRAME_HEADER = struct.Struct("<9i")
_IS_RISING = {2: True, 3: False, 4: True}  # By type of special event: a rising edge, a falling edge, a pulse.


class PacketHeader(NamedTuple):
    kind: int
    source: int
    item_bytes: int
    timestamp_offset: int
    overflows: int
    """How often the 31-bit microsecond counter has wrapped around."""
    capacity: int
    item_count: int
    valid_count: int


def frame_depth(bits: int | None) -> BitDepth:
    """libcaer scales every sensor's values to 16 bits."""
    return BitDepth(bits or 16)


def decode_packet(header: PacketHeader, data: NDArray[np.uint8], depth: BitDepth) -> Iterator[Events | Frame | Trigger]:
    if header.kind not in (_SPECIAL, _POLARITY, _FRAME) or header.item_count == 0:
        return
    is_right_size = (
        header.item_bytes > _FRAME_HEADER.size if header.kind == _FRAME else header.item_bytes == _EVENT_BYTES
    )
    is_whole = 0 < header.item_count * header.item_bytes <= len(data)
    require(is_right_size and is_whole and 0 <= header.overflows < _MAX_OVERFLOWS, "a packet is damaged")

    items = data[: header.item_count * header.item_bytes].reshape(header.item_count, header.item_bytes)
    if header.valid_count < header.item_count:
        items = items[items[:, 0] & 1 == 1]  # Filters clear an item's first bit instead of removing it.
    time_base = (header.overflows << 31) * MICROSECOND
    if header.kind == _POLARITY:
        yield decode_libcaer(items.reshape(-1), time_base)
    elif header.kind == _FRAME:
        yield from (_decode_frame(item, time_base, depth) for item in items)
    else:
        for word, microseconds in struct.iter_unpack("<Ii", items.tobytes()):
            special_type = (word >> 1) & 0x7F
            if special_type in _IS_RISING:
                yield Trigger(time_base + microseconds * MICROSECOND, _IS_RISING[special_type])


def _decode_frame(item: NDArray[np.uint8], time_base: Nanoseconds, depth: BitDepth) -> Frame:
    info, _, read_out, opened, closed, width, height, _, _ = _FRAME_HEADER.unpack(item[: _FRAME_HEADER.size].tobytes())
    channels = max((info >> 1) & 0b111, 1)
    if width == height == 0:
        width, height = DAVIS346
    require_size(width, height)
    pixel_bytes = item[_FRAME_HEADER.size :][: 2 * width * height * channels]
    require(len(pixel_bytes) == 2 * width * height * channels, "a frame is shorter than its size says")
    image = to_image(pixel_bytes.view("<u2").reshape(height, width, channels), depth)
    t, exposure = mid_exposure(opened, closed, otherwise_us=read_out)
    return Frame(time_base + t, image, exposure=exposure)
