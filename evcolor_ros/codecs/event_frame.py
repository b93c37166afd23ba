"""The accumulator's frames: exact ON and OFF counts in a 16UC2 image, stamped with the end of their window."""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.image import encode_pixels, pixels_of
from evcolor_ros.codecs.messages import IMAGE, Packet, deserialize, stamp_of
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import Nanoseconds

COUNTS_ENCODING = "16UC2"
_MAX_EVENTS = 100_000_000


def encode_counts(counts: NDArray[np.int32], end: Nanoseconds, frame_id: str) -> bytes:
    return encode_pixels(np.minimum(counts, 65535).astype("<u2"), COUNTS_ENCODING, end, frame_id)


class EventFrameDecoder:
    """Puts every event in the middle of its window, which began at the stamp of the frame before."""

    def __init__(self) -> None:
        self._previous: Nanoseconds | None = None

    def __call__(self, raw: bytes, ros1: bool) -> Packet:
        image = deserialize(raw, IMAGE, ros1)
        require(image.encoding == COUNTS_ENCODING, f"{image.encoding} images are pictures, not event counts")
        counts, end = pixels_of(image, channels=2, bits=16).ravel(), stamp_of(image)
        start = self._previous if self._previous is not None and 0 < end - self._previous <= MAX_GAP else end
        self._previous = end
        cells = np.flatnonzero(counts != 0).astype(np.uint32)
        repeats = counts[cells]
        require(repeats.sum() <= _MAX_EVENTS, f"an event frame holds over {_MAX_EVENTS:,} events")
        y, x = np.divmod(cells >> 1, image.width)
        columns = (np.repeat(column, repeats) for column in (x.astype(np.uint16), y.astype(np.uint16), cells & 1 == 0))
        t = np.full(repeats.sum(), (start + end + 1) // 2)
        return Packet(Events(t, *columns), (image.width, image.height), complete_until=end)
