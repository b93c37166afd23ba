"""What the two cameras each saw change over the same short spans."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.accumulation import count_events
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Reset, as_rgb
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.registration.registration import Camera

MAX_DELAY = 150 * MILLISECOND

_PAIRS = 24
_MIN_SPAN = 18 * MILLISECOND
_MAX_SECONDS, _MAX_EVENTS, _MAX_FRAMES = 30, 40_000_000, 400

Planes = NDArray[np.float32]


class TemporalGradients:
    """Taken from the start of a stream, up to its first jump."""

    def __init__(self, items: Iterable[Item], events: Camera) -> None:
        self.events = events
        times: list[Nanoseconds] = []
        packets, greys, count = [], [], 0
        for item in items:
            if isinstance(item, Events):
                packets.append(item)
                count += len(item)
            elif isinstance(item, Frame) and (not times or item.t - times[-1] >= _MIN_SPAN):
                self.frames = Camera(item.size, item.intrinsics)
                self.shrink = min(1.0, 2 * events.size[0] / item.size[0])
                """The frames are kept at this share of their size."""
                grey = cv2.cvtColor(as_rgb(item.image), cv2.COLOR_RGB2GRAY)
                greys.append(cv2.resize(grey, None, fx=self.shrink, fy=self.shrink, interpolation=cv2.INTER_AREA))
                times.append(item.t)
            full = count > _MAX_EVENTS or len(times) >= _MAX_FRAMES
            if full or (times and (isinstance(item, Reset) or times[-1] - times[0] > _MAX_SECONDS * SECOND)):
                break
        require(len(times) >= 4, f"Registration needs at least 4 frames, and there are {len(times)}.")
        self._stream = Events.join(packets).in_order()

        # From each stretch of the recording, the pair of frames that differ most.
        differences = np.array([cv2.norm(a, b, cv2.NORM_L2) for a, b in zip(greys, greys[1:], strict=False)])
        stretches = np.array_split(np.arange(len(differences)), min(_PAIRS, len(differences)))
        firsts = [stretch[differences[stretch].argmax()] for stretch in stretches]
        self._spans = np.array([times[first : first + 2] for first in firsts])
        changes = [
            np.log(np.float32(13) + greys[first + 1]) - np.log(np.float32(13) + greys[first]) for first in firsts
        ]
        self.frame_changes: Planes = np.stack([change - np.median(change) for change in changes])
        """The change in log brightness over each span, less any change of exposure."""

        totals = self._count(self._stream).sum(axis=2)
        self._healthy = totals <= 20 + 5 * cv2.blur(totals.astype(np.float32), (5, 5))

    def event_changes(self, frame_delay: Nanoseconds) -> Planes:
        """The signed sum of the events in each span, if the frames are stamped that much late."""
        cuts = self._stream.t.searchsorted(self._spans - frame_delay, "right")
        counts = (self._count(self._stream[start:end]) for start, end in cuts)
        return np.stack([(count[..., 0] - count[..., 1]) * self._healthy for count in counts]).astype(np.float32)

    def _count(self, events: Events) -> NDArray[np.int32]:
        counts = np.zeros((*self.events.size[::-1], 2), np.int32)
        count_events(events, counts)
        return counts


def band_pass(planes: Planes, sigma: float) -> Planes:
    """Keep the structure of about `sigma` pixels, which both cameras resolve and flicker does not touch."""
    return np.stack([cv2.GaussianBlur(p, (0, 0), sigma) - cv2.blur(p, (2 * round(4 * sigma) + 1,) * 2) for p in planes])
