"""A frame's exposure time, for which sensor_msgs/Image has no field.

It goes just before the frame, as a sensor_msgs/TimeReference with the frame's stamp, which is the middle of the
exposure. `time_ref` is when the shutter closed.
"""

from collections import deque

from evcolor_ros.codecs.messages import TIME_REFERENCE, build_time, deserialize, serialize, stamp_of, to_nanoseconds
from evcolor_ros.core.units import Nanoseconds

_KEPT = 64  # More than a subscriber queues frames, as it may read all their exposures first.


def encode_exposure(t: Nanoseconds, exposure: Nanoseconds, frame_id: str) -> bytes:
    return serialize(TIME_REFERENCE, t, frame_id, time_ref=build_time(t + exposure // 2), source="exposure end")


class ExposureDecoder:
    def __init__(self) -> None:
        self._recent: deque[tuple[Nanoseconds, Nanoseconds]] = deque(maxlen=_KEPT)

    def decode(self, raw: bytes, ros1: bool) -> None:
        message = deserialize(raw, TIME_REFERENCE, ros1)
        t = stamp_of(message)
        self._recent.append((t, 2 * (to_nanoseconds(message.time_ref) - t)))

    def exposure_at(self, t: Nanoseconds) -> Nanoseconds | None:
        """That of the frame stamped `t`, if it has arrived."""
        return next((exposure for stamp, exposure in reversed(self._recent) if stamp == t and exposure >= 0), None)
