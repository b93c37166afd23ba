"""Playing a part of a bag, its other topics, and both its cameras."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import formats
from support.formats import IMU, ros1_imu
from support.streams import EPOCH, MS, SECOND, Drive, message, random_events, rows, types, write_bag

from evcolor_ros import Frame, InputError, open_recording

INFO = "sensor_msgs/msg/CameraInfo"
SIZE = (64, 48)


def camera(seed, first_frame):
    frames = [Frame(index * 100 * MS, np.full(SIZE[::-1], seed, np.uint8)) for index in range(first_frame, 40)]
    return Drive(SIZE, random_events(4000, seed, SIZE, start=frames[0].t + MS, span_us=3_800_000), frames)


LEFT = camera(seed=1, first_frame=0)
RIGHT = camera(seed=2, first_frame=1)


def camera_info():
    region = types(ros1=True).types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    lens = {"D": np.zeros(5), "K": np.array([50.0, 0, 32, 0, 50, 24, 0, 0, 1]), "R": np.zeros(9), "P": np.zeros(12)}
    layout = {"width": 64, "height": 48, "binning_x": 0, "binning_y": 0, "roi": region}
    return message(INFO, EPOCH, True, distortion_model="plumb_bob", **lens, **layout)


@pytest.fixture(scope="module")
def stereo_bag(tmp_path_factory):
    messages = [*LEFT.messages(), *RIGHT.messages("/davis/right/events", "/davis/right/image_raw")]
    # The IMU's messages reach the recorder late.
    messages += [("/davis/left/imu", IMU, t + 70 * MS, ros1_imu(t)) for t in range(EPOCH, EPOCH + 4 * SECOND, 10 * MS)]
    messages += [
        ("/davis/left/exposure", "std_msgs/msg/Int32", EPOCH + frame.t + 16 * MS, np.int32(100 + index).tobytes())
        for index, frame in enumerate(LEFT.frames)
    ]
    messages += [
        ("/davis/left/camera_info", INFO, EPOCH, camera_info()),
        ("/tf_static", "tf2_msgs/msg/TFMessage", EPOCH, bytes(4)),
        ("/visensor/cust_imu", "visensor_node/msg/visensor_imu", EPOCH, bytes(8)),
    ]
    return write_bag(tmp_path_factory.mktemp("stereo") / "stereo.bag", messages)


def test_other_topics_give_the_same_second_as_the_stream(stereo_bag):
    messages = list(open_recording(stereo_bag, start_offset=2, playback_duration=1).other_messages())
    samples = [types(ros1=False).deserialize_cdr(m.raw, IMU) for m in messages if m.topic == "/davis/left/imu"]
    stamps = [sample.header.stamp.sec * SECOND + sample.header.stamp.nanosec for sample in samples]
    assert stamps == list(range(EPOCH + 2 * SECOND, EPOCH + 3 * SECOND, 10 * MS))
    times = [message.t for message in messages]
    assert times == sorted(times)
    assert EPOCH + 2 * SECOND <= times[0] <= times[-1] < EPOCH + 3 * SECOND


def test_what_was_published_once_before_the_offset_still_holds(stereo_bag):
    recording = open_recording(stereo_bag, start_offset=3)
    assert [message.topic for message in recording.other_messages()].count("/tf_static") == 1
    assert Drive.of(recording).frames[0].intrinsics.k[0] == 50


def test_frames_take_their_exposure_from_the_drivers_topic(stereo_bag):
    exposures = [frame.exposure for frame in Drive.of(open_recording(stereo_bag)).frames]
    assert exposures == [(100 + index) * 1000 for index in range(40)]


def test_both_cameras_cover_the_same_time_even_when_read_in_turns(stereo_bag):
    left = open_recording(stereo_bag, start_offset=1, playback_duration=1)
    right = left.right_camera()
    frames = ((item for item in side if isinstance(item, Frame)) for side in (left, right))
    pairs = [(a.t, b.t, a.image[0, 0], b.image[0, 0]) for a, b in zip(*frames, strict=True)]
    assert pairs == [(t, t, 1, 2) for t in range(EPOCH + SECOND, EPOCH + 2 * SECOND, 100 * MS)]
    assert np.array_equal(Drive.of(right).events.x, RIGHT.between(SECOND - 1, 2 * SECOND - 1).x)
    assert right.right_camera() is None


def test_the_right_cameras_topics_are_not_played_twice(stereo_bag):
    recording = open_recording(stereo_bag)
    assert set(recording.unplayable_topics()) == {"/davis/right/events", "/visensor/cust_imu"}
    assert recording.unplayable_topics(stereo=True) == ("/visensor/cust_imu",)
    assert set(recording.other_topics()) - set(recording.other_topics(stereo=True)) == {"/davis/right/image_raw"}


def test_the_right_camera_of_other_formats(tmp_path):
    assert rows(Drive.of(open_recording(formats.m3ed(tmp_path, LEFT)).right_camera()).events) == rows(LEFT.events[::2])
    for name in ("events/{}/events.h5", "loop-events_{}.h5"):
        left = formats.dsec_events(tmp_path / name.format("left"), LEFT.events)
        assert open_recording(left).right_camera() is None
        formats.dsec_events(tmp_path / name.format("right"), RIGHT.events)
        assert rows(Drive.of(open_recording(left).right_camera()).events) == rows(RIGHT.events)


def test_the_right_camera_of_an_aedat4_file(tmp_path):
    pytest.importorskip("dv_processing")
    pytest.importorskip("aedat")
    left = open_recording(formats.aedat4(tmp_path, LEFT, right=RIGHT))
    for recording, written in ((left, LEFT), (left.right_camera(), RIGHT)):
        read = Drive.of(recording)
        assert (rows(read.events), read.frames[0].image[0, 0]) == (rows(written.events), written.frames[0].image[0, 0])


def test_commands_take_the_offset_and_the_duration(stereo_bag, evcolor):
    summary = json.loads(evcolor("info", stereo_bag, "--start-offset", 1, "--playback-duration", 0.5, "--json"))
    assert (summary["frames"], summary["events"]) == (5, len(LEFT.between(SECOND - 1, 1500 * MS - 1)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start_offset": 5}, "ends before the start_offset of 5 s"),
        ({"start_offset": -1}, "start_offset"),
        ({"start_offset": float("nan")}, "start_offset"),
        ({"playback_duration": 0}, "playback_duration"),
    ],
)
def test_an_impossible_excerpt_is_refused(stereo_bag, options, cause):
    with pytest.raises(InputError, match=cause):
        list(open_recording(stereo_bag, **options))


def test_a_stray_first_frame_of_another_size_is_passed_over(tmp_path):
    frames = [Frame(0, np.zeros((40, 64), np.uint8)), *LEFT.frames[1:]]
    assert open_recording(replace(LEFT, frames=frames).save(tmp_path / "a.bag")).first_frame(False).size == SIZE
