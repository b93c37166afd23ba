"""sensor_msgs/Image and CompressedImage, to and from grey or RGB frames."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.codecs.messages import COMPRESSED_IMAGE, IMAGE, deserialize, serialize, stamp_of
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.stream import Frame, Image, Intrinsics, require_size
from evcolor_ros.core.units import Nanoseconds

JPEG_QUALITY = 95
"""The default of compressed_image_transport."""


class _Layout(NamedTuple):
    channels: int
    to_rgb: int | None
    """OpenCV's conversion code, applied once an alpha channel has been dropped. None if there is nothing to do."""


# OpenCV names a Bayer mosaic by its second row, and ROS by its first.
_LAYOUTS = {
    "mono": _Layout(1, None),
    "rgb": _Layout(3, None),
    "bgr": _Layout(3, cv2.COLOR_BGR2RGB),
    "rgba": _Layout(4, None),
    "bgra": _Layout(4, cv2.COLOR_BGR2RGB),
    "bayer_rggb": _Layout(1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": _Layout(1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": _Layout(1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": _Layout(1, cv2.COLOR_BayerGB2RGB),
}
# These name an OpenCV matrix type and no channel order, so they are taken in OpenCV's own.
_OPENCV_TYPES = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16"}
_YUV_422 = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
_YUV_420 = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}


def decode_image(
    raw: bytes, msgtype: str, ros1: bool, intrinsics: Intrinsics = Intrinsics(), depth: BitDepth | None = None
) -> Frame:
    """Pass the same `depth` for all the frames of a camera. Without one, each 16-bit frame is judged alone."""
    message = deserialize(raw, msgtype, ros1)
    depth = depth or BitDepth()
    image = _decode_raw(message, depth) if msgtype == IMAGE else _decode_compressed(message, depth)
    return Frame(stamp_of(message), image, message.header.frame_id, intrinsics)


def decode_picture(file: NDArray[np.uint8], depth: BitDepth | None = None) -> Image:
    """The bytes of a PNG, JPEG or similar file as grey or RGB."""
    pixels = cv2.imdecode(file, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if len(file) else None
    if pixels is None:
        raise InputError("a compressed image cannot be decoded")
    image = (depth or BitDepth()).to_uint8(pixels)
    return _convert(image, cv2.COLOR_BGR2RGB if image.ndim == 3 else None)


def pixels_of(message: Any, channels: int, bits: int) -> NDArray[Any]:
    """An image message's samples as (height, width, channels), without the padding of its rows."""
    require_size(message.width, message.height)
    rows = _rows_of(message, message.height, row_bytes=message.width * channels * bits // 8)
    byte_order = ">" if message.is_bigendian else "<"
    return rows.view(f"{byte_order}u{bits // 8}").reshape(message.height, message.width, channels)


def encode_image(frame: Frame) -> bytes:
    return encode_pixels(frame.image, "rgb8" if frame.image.ndim == 3 else "mono8", frame.t, frame.frame_id)


def encode_pixels(pixels: NDArray[Any], encoding: str, t: Nanoseconds, frame_id: str) -> bytes:
    height, width = pixels.shape[:2]
    data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
    step = len(data) // height
    return serialize(
        IMAGE, t, frame_id, height=height, width=width, encoding=encoding, is_bigendian=0, step=step, data=data
    )


def encode_compressed_image(frame: Frame, quality: int = JPEG_QUALITY) -> bytes:
    """A JPEG CompressedImage as image_transport publishes it, on the image's topic with /compressed added."""
    # A subscriber restores the encoding before the semicolon from the one after it.
    description = "rgb8; jpeg compressed bgr8" if frame.image.ndim == 3 else "mono8; jpeg compressed mono8"
    data = _encode_file(frame.image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])
    return serialize(COMPRESSED_IMAGE, frame.t, frame.frame_id, format=description, data=data)


def encode_png(image: Image) -> bytes:
    return _encode_file(image, ".png", []).tobytes()


def _encode_file(image: Image, suffix: str, options: list[int]) -> NDArray[np.uint8]:
    in_opencv_order = _convert(image, cv2.COLOR_RGB2BGR if image.ndim == 3 else None)
    _, data = cv2.imencode(suffix, in_opencv_order, options)
    return data.ravel()


def _decode_raw(message: Any, depth: BitDepth) -> Image:
    if message.encoding in _YUV_422:
        require(message.width % 2 == 0, "a YUV 4:2:2 image has an odd width")
        return _convert(pixels_of(message, channels=2, bits=8), _YUV_422[message.encoding])
    if message.encoding in _YUV_420:
        return _convert(_yuv_420_planes(message), _YUV_420[message.encoding])
    layout, bits = _parse_encoding(message.encoding)
    pixels = pixels_of(message, layout.channels, bits)
    without_alpha = pixels[..., 0] if layout.channels == 1 else pixels[..., :3]
    return _convert(depth.to_uint8(without_alpha), layout.to_rgb)


def _decode_compressed(message: Any, depth: BitDepth) -> Image:
    """image_transport stores colour as any image file does, but a Bayer mosaic as it came."""
    image = decode_picture(message.data, depth)
    original_encoding = message.format.split(";")[0]
    if original_encoding.startswith("bayer") and image.ndim == 2:
        layout, _ = _parse_encoding(original_encoding)
        return _convert(image, layout.to_rgb)
    return image


def _yuv_420_planes(message: Any) -> Image:
    """The rows of luma and, below them, half as many of chroma: shape (height * 3 / 2, width)."""
    require_size(message.width, message.height)
    require(message.width % 2 == 0 and message.height % 2 == 0, "a YUV 4:2:0 image has an odd width or height")
    row_count = message.height * 3 // 2
    if len(message.data) == row_count * message.width:
        # The rows have no padding. Some drivers give 1.5 times the width as the step, so it is not consulted.
        return np.asarray(message.data).reshape(row_count, message.width)
    return _rows_of(message, row_count, row_bytes=message.width)


def _rows_of(message: Any, row_count: int, row_bytes: int) -> NDArray[np.uint8]:
    step = message.step or row_bytes
    require(row_bytes <= step and len(message.data) >= step * row_count, "an image is shorter than its size says")
    padded_rows = message.data[: step * row_count].reshape(row_count, step)
    return np.ascontiguousarray(padded_rows[:, :row_bytes])


def _parse_encoding(encoding: str) -> tuple[_Layout, int]:
    """The layout and the bits of each sample, for a name such as bgr8."""
    match = re.fullmatch(r"(\D+)(8|16)", _OPENCV_TYPES.get(encoding, encoding))
    if not match or match[1] not in _LAYOUTS:
        raise InputError(f"the image encoding {encoding!r} is not mono, rgb, bgr, Bayer, YUV 4:2:2, nv12 or nv21")
    return _LAYOUTS[match[1]], int(match[2])


def _convert(image: Image, conversion: int | None) -> Image:
    if conversion is None:
        return np.ascontiguousarray(image)
    return np.asarray(cv2.cvtColor(image, conversion), np.uint8)
