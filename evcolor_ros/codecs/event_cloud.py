"""Events as a PointCloud2, which needs no message package. Its stamp is the end of its window."""

from typing import Any

import numpy as np

from evcolor_ros.codecs.messages import CLOUD, Packet, build, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events
from evcolor_ros.core.units import Nanoseconds

_POINT = np.dtype([("x", "<u2"), ("y", "<u2"), ("age_ns", "<u4"), ("polarity", "u1")])
# PointField's numbers for the types.
_UINT8 = 2
_UINT16 = 4
_UINT32 = 6
_FIELDS = [("x", 0, _UINT16), ("y", 2, _UINT16), ("age_ns", 4, _UINT32), ("polarity", 8, _UINT8)]  # With their offsets.


def is_event_cloud(cloud: Any) -> bool:
    fields = [(field.name, field.offset, field.datatype) for field in cloud.fields]
    return fields == _FIELDS and cloud.point_step == _POINT.itemsize and not cloud.is_bigendian


def encode_cloud(events: Events, end: Nanoseconds, frame_id: str) -> bytes:
    points = np.empty(len(events), _POINT)
    # Numba would save under a nanosecond an event here, and take over half a second to load.
    points["x"] = events.x
    points["y"] = events.y
    points["age_ns"] = end - events.t
    points["polarity"] = events.polarity
    return serialize(
        CLOUD,
        end,
        frame_id,
        height=1,
        width=len(points),
        fields=[build("sensor_msgs/msg/PointField", *field, count=1) for field in _FIELDS],
        is_bigendian=False,
        point_step=_POINT.itemsize,
        row_step=points.nbytes,
        data=points.view(np.uint8),
        is_dense=True,
    )


def decode_cloud(raw: bytes, ros1: bool) -> Packet:
    cloud = deserialize(raw, CLOUD, ros1)
    require(is_event_cloud(cloud), "this point cloud does not hold events (x, y, age_ns, polarity)")
    require(len(cloud.data) % _POINT.itemsize == 0, "an event cloud is damaged")
    points = cloud.data.view(_POINT)
    end = stamp_of(cloud)
    t = np.subtract(end, points["age_ns"], dtype=np.int64)
    events = Events(t, points["x"], points["y"], points["polarity"].astype(bool))
    return Packet(events, complete_until=end)
