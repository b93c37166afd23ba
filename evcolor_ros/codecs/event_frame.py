"""The accumulator's frames: exact ON and OFF counts in a 16UC2 image, stamped with the end of their window."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.image import encode_pixels, pixels_of
from evcolor_ros.codecs.messages import IMAGE, Packet, deserialize, stamp_of
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import Nanoseconds

_ENCODING = "16UC2"
_MAX_COUNT = 2**16 - 1
_MAX_EVENTS = 100_000_000  # In one frame. As events they take 1.3 GB.


def encode_counts(counts: NDArray[np.int32], end: Nanoseconds, frame_id: str) -> bytes:
    """`counts` has shape (height, width, 2): ON, then OFF."""
    return encode_pixels(np.minimum(counts, _MAX_COUNT).astype("<u2"), _ENCODING, end, frame_id)


class EventFrameDecoder:
    """Puts every event in the middle of its window, which began at the stamp of the frame before."""

    def __init__(self) -> None:
        self._previous_end: Nanoseconds | None = None

    def __call__(self, raw: bytes, ros1: bool) -> Packet:
        image = deserialize(raw, IMAGE, ros1)
        require(image.encoding == _ENCODING, f"{image.encoding} images are pictures, not event counts")
        counts = pixels_of(image, channels=2, bits=16)
        end = stamp_of(image)
        start = end
        if self._previous_end is not None and 0 < end - self._previous_end <= MAX_GAP:
            start = self._previous_end
        self._previous_end = end
        events = _expand(counts, t=(start + end + 1) // 2)
        return Packet(events, (image.width, image.height), complete_until=end)


def _expand(counts: NDArray[np.uint16], t: Nanoseconds) -> Events:
    """One event at `t` for each count. `counts` has shape (height, width, 2)."""
    flat_counts = counts.ravel()
    indices = np.flatnonzero(flat_counts != 0).astype(np.uint32)
    repeats = flat_counts[indices]
    total = int(repeats.sum())
    require(total <= _MAX_EVENTS, f"an event frame holds over {_MAX_EVENTS:,} events")
    y, x = np.divmod(indices // 2, counts.shape[1])
    is_on = indices % 2 == 0
    return Events(
        np.full(total, t),
        np.repeat(x.astype(np.uint16), repeats),
        np.repeat(y.astype(np.uint16), repeats),
        np.repeat(is_on, repeats),
    )
