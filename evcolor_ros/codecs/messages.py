"""ROS messages as bytes, with or without ROS."""

import struct
from functools import cache
from typing import Any, NamedTuple

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Trigger
from evcolor_ros.core.units import SECOND, Nanoseconds

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
EVENT_PACKET = "event_camera_msgs/msg/EventPacket"
IMAGE = "sensor_msgs/msg/Image"
TIME_REFERENCE = "sensor_msgs/msg/TimeReference"

_EVENT_PACKET_FIELDS = """
std_msgs/Header header
uint32 height
uint32 width
uint64 seq
uint64 time_base
string encoding
bool is_bigendian
uint8[] events
"""


class Message(NamedTuple):
    """A serialized message on its way to or from a bag or a topic."""

    topic: str
    msgtype: str
    t: Nanoseconds
    """When it is recorded or played, which need not be its header's stamp."""
    raw: bytes


class Packet(NamedTuple):
    """What one event message holds."""

    events: Events
    size: tuple[int, int] = (0, 0)
    """Width and height, or zeros if the message does not say."""
    complete_until: Nanoseconds | None = None
    """The time up to which all events have now been sent, if the message says."""
    triggers: tuple[Trigger, ...] = ()
    host_stamp: Nanoseconds | None = None
    """When the first events reached the driver, if the message says and its events are on a clock that drifts."""


@cache
def typestore(ros1: bool = False) -> Typestore:
    """The standard message definitions, and those that we add to them."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(_EVENT_PACKET_FIELDS, EVENT_PACKET))
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


def deserialize(raw: bytes, msgtype: str, ros1: bool = False) -> Any:
    store = typestore(ros1)
    try:
        return store.deserialize_ros1(raw, msgtype) if ros1 else store.deserialize_cdr(raw, msgtype)
    except (SerdeError, struct.error, ValueError, AssertionError, IndexError) as error:
        raise InputError(f"a {msgtype} message is damaged") from error


def build(msgtype: str, *fields: Any, **named: Any) -> Any:
    """A ROS 2 message object, to use as a field of another."""
    return typestore().types[msgtype](*fields, **named)


def build_time(t: Nanoseconds) -> Any:
    require(0 <= t < 2**31 * SECOND, f"A ROS message cannot carry the time {t / SECOND:.3f} s.")
    return build("builtin_interfaces/msg/Time", *divmod(t, SECOND))


def serialize(msgtype: str, t: Nanoseconds, frame_id: str, **fields: object) -> bytes:
    """The CDR bytes of a message whose header has the stamp `t`."""
    header = build("std_msgs/msg/Header", build_time(t), frame_id)
    return bytes(typestore().serialize_cdr(build(msgtype, header=header, **fields), msgtype))


def to_nanoseconds(time: Any) -> Nanoseconds:
    return int(time.sec * SECOND + time.nanosec)


def stamp_of(message: Any) -> Nanoseconds:
    return to_nanoseconds(message.header.stamp)


def peek_stamp(raw: bytes) -> Nanoseconds:
    """The header stamp of a message from `serialize`."""
    seconds, nanoseconds = struct.unpack_from("<iI", raw, 4)
    return int(seconds * SECOND + nanoseconds)
