import cv2
import numpy as np
import pytest
from support.streams import EPOCH, IMAGE, image_message, message

from evcolor_ros import InputError
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import COMPRESSED_IMAGE

MOSAICS = {"rggb": (0, 0), "grbg": (0, 1), "gbrg": (1, 0), "bggr": (1, 1)}


def red(layout):
    if layout.startswith("bayer"):
        pixels, (row, column) = np.zeros((8, 12), np.uint8), MOSAICS[layout[-4:]]
        pixels[row::2, column::2] = 255
        return pixels
    return np.tile(np.uint8([255 * (letter in "ra") for letter in layout]), (8, 12, 1))


def compressed(pixels, suffix, description):
    data = cv2.imencode(suffix, pixels)[1].ravel()
    return decode_image(message(COMPRESSED_IMAGE, 0, False, format=description, data=data), COMPRESSED_IMAGE, False)


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("layout", ["rgb", "bgr", "rgba", "bgra", *(f"bayer_{name}" for name in MOSAICS)])
def test_pure_red_stays_red(layout, bits, ros1):
    pixels = red(layout) if bits == 8 else red(layout).astype("<u2") * 257
    frame = decode_image(image_message(pixels, EPOCH, ros1, f"{layout}{bits}"), IMAGE, ros1)
    assert (frame.t, frame.frame_id, frame.size) == (EPOCH, "davis", (12, 8))
    assert np.all(frame.image == (255, 0, 0))


@pytest.mark.parametrize(
    ("layout", "suffix", "description"),
    [
        ("bgr", ".png", "rgb8; png compressed bgr8"),
        ("bgr", ".jpg", "bgr8; jpeg compressed bgr8"),
        ("bgr", ".jpg", "jpeg"),
        ("bayer_grbg", ".png", "bayer_grbg8; png compressed "),
    ],
)
def test_pure_red_stays_red_when_compressed(layout, suffix, description):
    assert np.abs(compressed(red(layout), suffix, description).image - np.array([255, 0, 0])).max() <= 2


@pytest.mark.parametrize(("encoding", "pair"), [("yuv422", (90, 81, 240, 81)), ("yuv422_yuy2", (81, 90, 81, 240))])
def test_pure_red_stays_red_in_yuv(encoding, pair):
    pixels = np.tile(np.uint8(pair), (8, 6)).reshape(8, 12, 2)
    assert np.abs(decode_image(image_message(pixels, 0, False, encoding), IMAGE, False).image - [255, 0, 0]).max() <= 2


@pytest.mark.parametrize("order", ["<", ">"])
def test_row_padding_and_byte_order_are_honoured(order):
    rows = np.array([[0x1200, 0x34FF, 0xDEAD], [0x5601, 0x7802, 0xBEEF]], f"{order}u2")
    layout = {"height": 2, "width": 2, "step": 6, "is_bigendian": order == ">"}
    raw = message(IMAGE, 0, False, encoding="mono16", data=rows.view(np.uint8).ravel(), **layout)
    assert decode_image(raw, IMAGE, False).image.tolist() == [[0x12, 0x34], [0x56, 0x78]]


@pytest.mark.parametrize(("encoding", "cause"), [("32FC1", "32FC1"), ("rgb8", "shorter")])
def test_unusable_images_are_named(encoding, cause):
    with pytest.raises(InputError, match=cause):
        decode_image(image_message(np.zeros((4, 4), np.uint8), 0, False, encoding), IMAGE, False)
