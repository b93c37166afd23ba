"""A bag's topics beside the camera's, such as IMU, lidar, TF and poses, as standard ROS 2 messages."""

import struct
from collections.abc import Collection, Iterator
from functools import cache

from evcolor_ros.codecs.messages import Message, typestore
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.bag_files.bag import Bag

_RENAMED_IN_ROS2 = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}
_MAX_LATENCY = SECOND // 2  # A header stamp further than this from its log time is on another clock.


@cache
def standard_type(msgtype: str, ros1: bool) -> str | None:
    """The type that ROS 2 ships for a bag's type, if it has one with the same fields."""
    msgtype = _RENAMED_IN_ROS2.get(msgtype, msgtype)
    if msgtype not in typestore().fielddefs or msgtype.startswith("event_"):
        return None
    if ros1 and _field_names(msgtype, ros1=True) != _field_names(msgtype, ros1=False):
        return None
    return msgtype


def messages_between(
    bag: Bag, topics: Collection[str], start: Nanoseconds, end: Nanoseconds, stamp_offset: Nanoseconds
) -> Iterator[Message]:
    """The messages stamped from `start` to before `end`, in the order and at the pace in which they were recorded.

    `stamp_offset` is the events' clock minus the bag's log time.
    """
    log_start = start - stamp_offset - _MAX_LATENCY
    log_end = end - stamp_offset + _MAX_LATENCY

    # Static transforms are published once, and hold from then on.
    static_topics = [topic for topic in topics if topic.endswith("tf_static")]
    for message in bag.messages(static_topics, end=start - stamp_offset):
        yield _as_ros2(message, bag.is_ros1, start)

    for message in bag.messages(topics, log_start, log_end):
        t = message.t + stamp_offset
        stamp = _header_stamp(message, near=t)
        if start <= stamp < end:
            yield _as_ros2(message, bag.is_ros1, min(max(t, start), end - 1))


def _header_stamp(message: Message, near: Nanoseconds) -> Nanoseconds:
    """The message's stamp if it has one that is `near` the given time, and otherwise that time."""
    if _field_names(message.msgtype, ros1=False)[:1] != ("header",) or len(message.raw) < 12:
        return near
    # The stamp follows ROS 1's sequence number, or the four bytes that open a CDR message.
    seconds, nanoseconds = struct.unpack_from("<II", message.raw, 4)
    stamp = seconds * SECOND + nanoseconds
    return stamp if abs(stamp - near) <= _MAX_LATENCY else near


def _as_ros2(message: Message, ros1: bool, t: Nanoseconds) -> Message:
    msgtype = _RENAMED_IN_ROS2.get(message.msgtype, message.msgtype)
    raw = bytes(typestore().ros1_to_cdr(message.raw, msgtype)) if ros1 else message.raw
    return Message(message.topic, msgtype, t, raw)


@cache
def _field_names(msgtype: str, ros1: bool) -> tuple[str, ...]:
    _, fields = typestore(ros1).fielddefs.get(msgtype, ((), ()))
    return tuple(name.lower() for name, _ in fields)
