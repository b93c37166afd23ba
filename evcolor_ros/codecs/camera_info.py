"""sensor_msgs/CameraInfo, to and from the size and intrinsics of the image beside it.

The message describes the full sensor, and says by `roi` and `binning` how the image was cut from it. As in
image_geometry, a pixel u of the sensor is the pixel (u - roi offset) / binning of the image. We apply that on reading,
so our intrinsics always describe the image itself, and we publish no roi and no binning.
"""

import numpy as np

from evcolor_ros.codecs.messages import CAMERA_INFO, build, deserialize, serialize
from evcolor_ros.core.stream import Intrinsics
from evcolor_ros.core.units import Nanoseconds


def decode_camera_info(raw: bytes, ros1: bool) -> tuple[tuple[int, int], Intrinsics]:
    """The image's width and height, and its intrinsics."""
    info = deserialize(raw, CAMERA_INFO, ros1)
    d, k, r, p = (info.D, info.K, info.R, info.P) if ros1 else (info.d, info.k, info.r, info.p)
    # Zeros mean no binning, and the whole sensor.
    binning_x = info.binning_x or 1
    binning_y = info.binning_y or 1
    size = (info.roi.width or info.width) // binning_x, (info.roi.height or info.height) // binning_y
    sensor_to_image = np.array(
        [
            [1 / binning_x, 0, -info.roi.x_offset / binning_x],
            [0, 1 / binning_y, -info.roi.y_offset / binning_y],
            [0, 0, 1],
        ]
    )
    k = sensor_to_image @ k.reshape(3, 3)
    p = sensor_to_image @ p.reshape(3, 4)
    return size, Intrinsics.from_matrices(info.distortion_model, d, k, r, p)


def encode_camera_info(size: tuple[int, int], t: Nanoseconds, frame_id: str, intrinsics: Intrinsics) -> bytes:
    whole_image = build("sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    return serialize(
        CAMERA_INFO,
        t,
        frame_id,
        width=size[0],
        height=size[1],
        distortion_model=intrinsics.distortion_model,
        d=np.array(intrinsics.d, np.float64),
        k=np.array(intrinsics.k, np.float64),
        r=np.array(intrinsics.r, np.float64),
        p=np.array(intrinsics.p, np.float64),
        binning_x=0,
        binning_y=0,
        roi=whole_image,
    )
