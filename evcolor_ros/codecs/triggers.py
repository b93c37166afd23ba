"""Trigger messages: our own, as sensor_msgs/TimeReference, and those of iniVation's dv drivers."""

import struct
from dataclasses import replace

from evcolor_ros.codecs.messages import TIME_REFERENCE, build_time, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Frame, Trigger
from evcolor_ros.core.units import SECOND, Nanoseconds

DV_TRIGGERS = ("dv_ros_msgs/msg/Trigger", "dv_ros2_msgs/msg/Trigger")

# dv.TriggerType. A DAVIS reports its own exposures on the same topic as the edges at its trigger input.
_EXTERNAL_RISING = 1
_EXTERNAL_FALLING = 2
_EXTERNAL_PULSE = 3
_EXPOSURE_START = 8
_EXPOSURE_END = 9

_MAX_EXPOSURE = SECOND  # A longer one is a start and an end from different frames.


def encode_trigger(trigger: Trigger, frame_id: str) -> bytes:
    source = f"{'rising' if trigger.rising else 'falling'} {trigger.channel}"
    return serialize(TIME_REFERENCE, trigger.t, frame_id, time_ref=build_time(trigger.t), source=source)


def decode_trigger(raw: bytes, ros1: bool) -> Trigger:
    message = deserialize(raw, TIME_REFERENCE, ros1)
    edge, _, channel = message.source.partition(" ")
    return Trigger(stamp_of(message), rising=edge != "falling", channel=int(channel) if channel.isdecimal() else 0)


class DvTriggerDecoder:
    """The dv drivers stamp a frame with the start of its exposure, and only their triggers tell its length."""

    def __init__(self) -> None:
        self._exposure_start: Nanoseconds | None = None
        self._exposure: Nanoseconds | None = None

    def decode(self, raw: bytes, ros1: bool) -> Trigger | None:
        """An edge at the trigger input, or None for any other kind of message."""
        kind, t = _unpack_dv_trigger(raw, ros1)
        if kind == _EXPOSURE_START:
            self._exposure_start = t
        elif kind == _EXPOSURE_END and self._exposure_start is not None:
            if 0 < t - self._exposure_start <= _MAX_EXPOSURE:
                self._exposure = t - self._exposure_start
            self._exposure_start = None
        elif kind in (_EXTERNAL_RISING, _EXTERNAL_FALLING, _EXTERNAL_PULSE):
            return Trigger(t, rising=kind != _EXTERNAL_FALLING)
        return None

    def at_mid_exposure(self, frame: Frame) -> Frame:
        """`frame` moved by half of the latest exposure. It stays as it is until one has been reported."""
        if self._exposure is None:
            return frame
        return replace(frame, t=frame.t + self._exposure // 2, exposure=self._exposure)


def _unpack_dv_trigger(raw: bytes, ros1: bool) -> tuple[int, Nanoseconds]:
    """The fields are an int8 and a time. CDR puts a header of four bytes first, and aligns the time."""
    layout = "<bII" if ros1 else "<4xb3xiI"
    require(len(raw) >= struct.calcsize(layout), "a Trigger message is damaged")
    kind, seconds, nanoseconds = struct.unpack_from(layout, raw)
    return kind, seconds * SECOND + nanoseconds
