import struct

import numpy as np
import pytest
from support.streams import (
    EPOCH,
    EVENT_ARRAY,
    IMAGE,
    MS,
    SECOND,
    events_at,
    image_message,
    message,
    ros1_event_array,
    types,
)

from evcolor_ros import Frame, Trigger
from evcolor_ros.codecs.camera_info import encode_camera_info
from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.messages import CAMERA_INFO, CLOUD, EVENT_PACKET, serialize
from evcolor_ros.codecs.topic_names import EVENTS, OWN_FRAMES
from evcolor_ros.codecs.topic_selection import Topics

ONE_CAMERA = Topics("/davis/events", "/davis/image_raw")
TWO_CAMERAS = Topics("/davis/events", "/rgb/image_raw")
PICTURE = np.zeros((2, 2), np.uint8)


def camera_info(ros1, binning, roi):
    region = types(ros1).types["sensor_msgs/msg/RegionOfInterest"](*roi, do_rectify=False)
    matrices = {
        "d": np.array([0.1, 0, 0, 0, 0]),
        "k": np.array([1000.0, 0, 640, 0, 900, 480, 0, 0, 1]),
        "r": np.eye(3).ravel(),
        "p": np.array([1000.0, 0, 640, -120, 0, 900, 480, 0, 0, 0, 1, 0]),
    }
    fields = {name.upper() if ros1 else name: matrix for name, matrix in matrices.items()}
    fields |= {"binning_x": binning[0], "binning_y": binning[1], "roi": region}
    return message(CAMERA_INFO, 0, ros1, width=1280, height=960, distortion_model="plumb_bob", **fields)


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize(
    ("binning", "roi", "size", "fx_cx_fy_cy_tx"),
    [
        ((0, 0), (0, 0, 0, 0), (1280, 960), (1000, 640, 900, 480, -120)),
        ((2, 4), (0, 0, 0, 0), (640, 240), (500, 320, 225, 120, -60)),
        ((2, 2), (100, 40, 400, 600), (300, 200), (500, 270, 450, 220, -60)),
    ],
)
def test_binning_and_roi_are_published_as_part_of_the_intrinsics(ros1, binning, roi, size, fx_cx_fy_cy_tx):
    decoder = StreamDecoder(ONE_CAMERA, CLOUD, ros1)
    list(decoder.decode("/davis/camera_info", CAMERA_INFO, camera_info(ros1, binning, roi)))
    (frame,) = decoder.decode(ONE_CAMERA.keyframes, IMAGE, image_message(PICTURE, 0, ros1))
    sent = types(False).deserialize_cdr(encode_camera_info(decoder.size, 0, "", frame.intrinsics), CAMERA_INFO)
    fx, cx, fy, cy, tx = fx_cx_fy_cy_tx
    assert (sent.width, sent.height) == size
    assert sent.k.tolist() == [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    assert sent.p.tolist() == [fx, 0, cx, tx, 0, fy, cy, 0, 0, 0, 1, 0]
    assert (sent.binning_x, sent.roi.x_offset, sent.roi.width, sent.d[0]) == (0, 0, 0, 0.1)


@pytest.mark.parametrize(("package", "ros1"), [("dv_ros2_msgs", False), ("dv_ros_msgs", True)])
def test_frames_of_the_dv_drivers_move_from_the_start_of_the_exposure_to_its_middle(package, ros1):
    decoder = StreamDecoder(ONE_CAMERA, f"{package}/msg/EventArray", ros1)
    msgtype = f"{package}/msg/Trigger"

    def trigger(kind, t):
        start = bytes([kind]) if ros1 else bytes([0, 1, 0, 0, kind, 0, 0, 0])
        return list(decoder.decode("/davis/trigger", msgtype, start + struct.pack("<II", *divmod(t, SECOND))))

    assert decoder.wants("/davis/trigger", msgtype)
    assert trigger(8, EPOCH) + trigger(9, EPOCH + 20 * MS) == []
    assert trigger(2, EPOCH + 21 * MS) == [Trigger(EPOCH + 21 * MS, rising=False)]
    (frame,) = decoder.decode(ONE_CAMERA.keyframes, IMAGE, image_message(PICTURE, EPOCH, ros1))
    assert (frame.t, frame.exposure) == (EPOCH + 10 * MS, 20 * MS)


def libcaer_packet(sensor_t, arrival):
    fields = {"width": 346, "height": 260, "is_bigendian": False, "seq": 0, "events": np.zeros(8, np.uint8)}
    return serialize(EVENT_PACKET, arrival, "", encoding="libcaer", time_base=sensor_t, **fields)


def stamp_errors_ms(event_type, drift, seconds, topics=TWO_CAMERAS, wired=False, speed=1.0):
    """Each event's stamp minus that of a frame of the same instant. Ten packets a second arrive, with jitter."""
    ros1 = event_type == EVENT_ARRAY
    decoder = StreamDecoder(topics, event_type, ros1)
    random = np.random.default_rng(0)
    errors = []
    for elapsed in range(seconds.start * SECOND, seconds.stop * SECOND, 100 * MS):
        sensor_t = EPOCH + round(elapsed * (1 + drift))
        frame_t = sensor_t if wired else EPOCH + elapsed
        arrival = EPOCH + round(elapsed / speed + MS + random.exponential(3 * MS))
        raw = ros1_event_array(events_at([sensor_t]), (346, 260)) if ros1 else libcaer_packet(sensor_t, arrival)
        (events,) = decoder.decode(topics.events, event_type, raw, arrival)
        errors.append((events.t[0] - frame_t) / MS)
        if elapsed % SECOND == 0:
            list(decoder.decode(topics.keyframes, IMAGE, image_message(PICTURE, frame_t, ros1), EPOCH + elapsed))
    return np.abs(errors)


@pytest.mark.parametrize("event_type", [EVENT_ARRAY, EVENT_PACKET])
@pytest.mark.parametrize("drift", [-100e-6, 100e-6])
def test_events_stay_in_step_with_a_separate_camera(event_type, drift):
    assert stamp_errors_ms(event_type, drift, range(300)).max() < 1.5  # It would reach 30.


@pytest.mark.parametrize("drift", [-100e-6, 100e-6])
def test_libcaer_packets_show_the_drift_from_before_we_listened(drift):
    assert stamp_errors_ms(EVENT_PACKET, drift, range(3600, 3610)).max() < 11  # It would be 360.


def test_a_cameras_own_frames_drift_with_its_events():
    assert stamp_errors_ms(EVENT_ARRAY, 100e-6, range(30), ONE_CAMERA, wired=True).max() == 0


def test_a_separate_camera_on_the_sensors_clock_is_left_in_step():
    assert stamp_errors_ms(EVENT_ARRAY, 100e-6, range(100), wired=True).max() < 1


@pytest.mark.parametrize("speed", [0.5, 2])
def test_replay_at_another_speed_is_not_taken_for_drift(speed):
    assert stamp_errors_ms(EVENT_ARRAY, 0, range(30), speed=speed).max() == 0


def round_trip(frames):
    """The decoder, and the frames that come out of it when a 2x2 sensor's `frames` are encoded."""
    decoder = StreamDecoder(Topics(EVENTS, OWN_FRAMES), CLOUD)
    messages = list(StreamEncoder((2, 2)).encode(frames))
    assert all(decoder.wants(sent.topic, sent.msgtype) for sent in messages)
    return decoder, [item for sent in messages for item in decoder.decode(sent.topic, sent.msgtype, sent.raw)]


def test_each_frame_keeps_its_exposure_time():
    exposures = [20 * MS, None, 5 * MS]
    _, frames = round_trip([Frame(EPOCH + i * SECOND, PICTURE, exposure=e) for i, e in enumerate(exposures)])
    assert [frame.exposure for frame in frames] == exposures


def test_a_frame_of_another_size_stays_on_its_topic_and_leaves_the_sensors_size_alone():
    decoder, frames = round_trip([Frame(EPOCH, PICTURE), Frame(EPOCH + MS, np.zeros((3, 5), np.uint8))])
    assert [frame.size for frame in frames] == [(2, 2), (5, 3)]
    assert decoder.size == (2, 2)
