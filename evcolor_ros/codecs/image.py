"""Images and their camera_info."""

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE, build, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Frame, Image, Intrinsics, require_size
from evcolor_ros.core.units import Nanoseconds

# For each layout, its channels and OpenCV's conversion. OpenCV names a mosaic by its second row.
_LAYOUTS = {
    "mono": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_ALIASES = {"8UC1": "mono8", "8UC3": "bgr8"}
_YUV = {"yuv422": cv2.COLOR_YUV2RGB_UYVY, "uyvy": cv2.COLOR_YUV2RGB_UYVY}
_YUV |= {"yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2, "yuyv": cv2.COLOR_YUV2RGB_YUY2}


def decode_image(raw: bytes, msgtype: str, ros1: bool, intrinsics: Intrinsics = Intrinsics()) -> Frame:
    message = deserialize(raw, msgtype, ros1)
    if msgtype != IMAGE:
        # image_transport stores colour as any image file does, but a mosaic as it came.
        image, original = decode_picture(message.data), message.format.split(";")[0]
        image = _convert(image, _parse(original)[2]) if original.startswith("bayer") and image.ndim == 2 else image
    elif message.encoding in _YUV:
        require(message.width % 2 == 0, "a YUV 4:2:2 image has an odd width")
        image = _convert(pixels_of(message, channels=2, bits=8), _YUV[message.encoding])
    else:
        channels, bits, conversion = _parse(message.encoding)
        pixels = pixels_of(message, channels, bits)
        image = _convert((pixels >> 8).astype(np.uint8) if bits == 16 else pixels, conversion)
    return Frame(stamp_of(message), image, message.header.frame_id, intrinsics)


def decode_picture(file: NDArray[np.uint8]) -> Image:
    """The bytes of a PNG, JPEG or similar file as grey or RGB."""
    image = cv2.imdecode(file, cv2.IMREAD_ANYCOLOR) if len(file) else None
    if image is None:
        raise InputError("a compressed image cannot be decoded")
    return _convert(image, cv2.COLOR_BGR2RGB if image.ndim == 3 else None)


def encode_png(image: Image) -> bytes:
    return cv2.imencode(".png", _convert(image, cv2.COLOR_RGB2BGR if image.ndim == 3 else None))[1].tobytes()


def pixels_of(message: Any, channels: int, bits: int) -> NDArray[Any]:
    """An image message's samples as (height, width, channels), without the padding of its rows."""
    require_size(message.width, message.height)
    row_bytes = message.width * channels * bits // 8
    step = message.step or row_bytes
    require(row_bytes <= step and len(message.data) >= step * message.height, "an image is shorter than its size says")
    rows = np.ascontiguousarray(message.data[: step * message.height].reshape(-1, step)[:, :row_bytes])
    return rows.view(f"{'>' if message.is_bigendian else '<'}u{bits // 8}").reshape(message.height, -1, channels)


def encode_image(frame: Frame) -> bytes:
    return encode_pixels(frame.image, "rgb8" if frame.image.ndim == 3 else "mono8", frame.t, frame.frame_id)


def encode_pixels(pixels: NDArray[Any], encoding: str, t: Nanoseconds, frame_id: str) -> bytes:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    layout = {"height": height, "width": width, "step": len(data) // height, "is_bigendian": 0}
    return serialize(IMAGE, t, frame_id, encoding=encoding, data=data, **layout)


def decode_camera_info(raw: bytes, ros1: bool) -> tuple[tuple[int, int], Intrinsics]:
    info = deserialize(raw, CAMERA_INFO, ros1)
    d, k, r, p = (tuple(getattr(info, name).tolist()) for name in ("DKRP" if ros1 else "dkrp"))
    return (info.width, info.height), Intrinsics(info.distortion_model, d, k, r, p)


def encode_camera_info(size: tuple[int, int], t: Nanoseconds, frame_id: str, intrinsics: Intrinsics) -> bytes:
    left, top, width, height = intrinsics.roi
    return serialize(
        CAMERA_INFO,
        t,
        frame_id,
        width=size[0],
        height=size[1],
        distortion_model=intrinsics.distortion_model,
        binning_x=0,
        binning_y=0,
        roi=build("sensor_msgs/msg/RegionOfInterest", left, top, height, width, False),
        **{name: np.array(getattr(intrinsics, name), np.float64) for name in "dkrp"},
    )


def _parse(encoding: str) -> tuple[int, int, int | None]:
    match = re.fullmatch(r"(\D+)(8|16)", _ALIASES.get(encoding, encoding))
    if not match or match[1] not in _LAYOUTS:
        raise InputError(f"the image encoding {encoding!r} is not mono, rgb, bgr, Bayer or YUV 4:2:2")
    channels, conversion = _LAYOUTS[match[1]]
    return channels, int(match[2]), conversion


def _convert(pixels: NDArray[Any], conversion: int | None) -> Image:
    if conversion is not None:
        return np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
