"""A camera's inertial samples as sensor_msgs/Imu."""

from collections.abc import Sequence

import numpy as np

from evcolor_ros.codecs.messages import Message, build, serialize
from evcolor_ros.core.units import Nanoseconds

IMU = "sensor_msgs/msg/Imu"
IMU_TOPIC = "camera/imu"

_VECTOR = "geometry_msgs/msg/Vector3"
_GRAVITY = 9.80665  # m/s² in one g.


def imu_message(
    t: Nanoseconds, acceleration_g: Sequence[float], rotation_degrees: Sequence[float], frame_id: str = "camera"
) -> Message:
    """`acceleration_g` is in g and `rotation_degrees` in degrees a second, as iniVation's cameras give them."""
    no_orientation = np.array([-1.0, 0, 0, 0, 0, 0, 0, 0, 0])  # By the message's convention.
    raw = serialize(
        IMU,
        t,
        frame_id,
        orientation=build("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0),
        orientation_covariance=no_orientation,
        angular_velocity=build(_VECTOR, *np.radians(rotation_degrees)),
        angular_velocity_covariance=np.zeros(9),
        linear_acceleration=build(_VECTOR, *np.multiply(acceleration_g, _GRAVITY)),
        linear_acceleration_covariance=np.zeros(9),
    )
    return Message(IMU_TOPIC, IMU, t, raw)
