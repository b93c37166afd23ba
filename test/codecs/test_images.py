import cv2
import numpy as np
import pytest
from support.streams import (
    EPOCH,
    EVENT_ARRAY,
    IMAGE,
    MS,
    Drive,
    events_at,
    image_message,
    message,
    ros1_event_array,
    types,
    write_bag,
)

from evcolor_ros import Frame, InputError, open_recording
from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.image import decode_image, encode_compressed_image
from evcolor_ros.codecs.messages import COMPRESSED_IMAGE
from evcolor_ros.codecs.topic_selection import Topics

GREYS = np.arange(256, dtype=np.uint8).reshape(16, 16)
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


@pytest.mark.parametrize(("encoding", "layout"), [("8UC3", "bgr"), ("8UC4", "bgra")])
def test_opencv_matrix_types_are_in_opencv_order(encoding, layout):
    assert np.all(decode_image(image_message(red(layout), 0, False, encoding), IMAGE, False).image == (255, 0, 0))


@pytest.mark.parametrize(("encoding", "pixels"), [("8UC1", GREYS), ("16UC1", GREYS.astype("<u2") * 257)])
def test_one_channel_matrix_types_are_grey(encoding, pixels):
    assert np.array_equal(decode_image(image_message(pixels, 0, False, encoding), IMAGE, False).image, GREYS)


@pytest.mark.parametrize(("padding", "step"), [(0, 12), (0, 18), (4, 16)])
@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", (90, 240)), ("nv21", (240, 90))])
def test_pure_red_stays_red_in_yuv_420(encoding, chroma, padding, step):
    planes = np.vstack([np.full((8, 12), 81, np.uint8), np.tile(np.uint8(chroma), (4, 6))])
    data = np.pad(planes, ((0, 0), (0, padding))).ravel()
    raw = message(IMAGE, 0, False, encoding=encoding, height=8, width=12, step=step, is_bigendian=0, data=data)
    image = decode_image(raw, IMAGE, False).image
    assert image.shape == (8, 12, 3)
    assert np.abs(image - [255, 0, 0]).max() <= 2


def decode_16_bit(images, bit_depth=None):
    decoder = StreamDecoder(Topics("events", "image"), EVENT_ARRAY, bit_depth=bit_depth)
    messages = [image_message(image.astype("<u2"), 0, False, "mono16") for image in images]
    return [frame.image for raw in messages for frame in decoder.decode("image", IMAGE, raw)]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_16_bit_frames_keep_their_brightness_through_dark_and_black_ones(bits):
    scenes = [0 * GREYS, GREYS, GREYS // 20, 0 * GREYS, GREYS]
    decoded = decode_16_bit([scene.astype(int) << (bits - 8) for scene in scenes])
    assert np.array_equal(decoded, scenes)


def test_a_dark_davis_frame_is_not_taken_for_12_bits():
    ten_bits = GREYS.astype(int) // 5
    assert np.array_equal(decode_16_bit([ten_bits << 6])[0], ten_bits >> 2)


def test_the_bit_depth_can_be_set_and_brighter_values_clip():
    assert decode_16_bit([np.array([[17, 800, 5000]])], bit_depth=12)[0].tolist() == [[1, 50, 255]]


def test_a_depth_that_was_guessed_too_low_rises_once_and_says_so(caplog):
    dark, bright = np.array([[1, 801]]), np.array([[1, 4001]])
    assert [image[0, 1] for image in decode_16_bit([dark, bright, dark])] == [200, 250, 50]
    assert "bit_depth to 12" in caplog.text


def test_a_12_bit_png_keeps_its_brightness():
    assert np.array_equal(compressed(GREYS.astype("u2") << 4, ".png", "mono16; png compressed").image, GREYS)


def test_compressed_images_are_as_image_transport_expects():
    raw = encode_compressed_image(Frame(EPOCH, red("rgb"), "optical"))
    sent = types(False).deserialize_cdr(raw, COMPRESSED_IMAGE)
    assert (sent.format, sent.header.frame_id) == ("rgb8; jpeg compressed bgr8", "optical")
    assert bytes(sent.data[:2]) == b"\xff\xd8"
    assert np.abs(cv2.imdecode(sent.data, cv2.IMREAD_COLOR) - np.array([0, 0, 255])).max() <= 2


@pytest.mark.parametrize("stored_as", ["bag", "pictures"])
def test_a_12_bit_recording_that_begins_in_the_dark_has_one_depth_throughout(tmp_path, caplog, stored_as):
    scenes = [0 * GREYS] + [GREYS // 20] * 4 + [GREYS] * 5
    images = [scene.astype("<u2") << 4 for scene in scenes]
    times = EPOCH + 50 * MS * np.arange(len(scenes))
    messages = [("/events", EVENT_ARRAY, t, ros1_event_array(events_at([t, t + 1000]), (16, 16))) for t in times]
    if stored_as == "bag":
        for t, image in zip(times, images, strict=True):
            messages.append(("/image_raw", IMAGE, t, image_message(image, t, True, "mono16")))
        path = write_bag(tmp_path / "a.bag", messages)
    else:
        for index, image in enumerate(images):
            cv2.imwrite(str(tmp_path / f"{index}.png"), image)
        (tmp_path / "images.txt").write_text("".join(f"{index / 20} {index}.png\n" for index in range(10)))
        (tmp_path / "events.txt").write_text("16 16\n" + "".join(f"{ms / 1000} 1 1 1\n" for ms in range(500)))
        path = tmp_path
    assert np.array_equal([frame.image for frame in Drive.of(open_recording(path)).frames], scenes)
    assert not caplog.text
