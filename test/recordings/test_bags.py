import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from support.formats import IMU, ros1_imu
from support.streams import (
    EPOCH,
    EVENT_ARRAY,
    IMAGE,
    MS,
    Drive,
    image_message,
    message,
    pngs,
    ros1_event_array,
    rows,
    types,
    write_bag,
)

from evcolor_ros import Events, InputError, open_recording
from evcolor_ros.codecs.messages import CLOUD, COMPRESSED_IMAGE
from evcolor_ros.codecs.topic_selection import choose_keyframes


def lidar(t):
    fields = [types(ros1=True).types["sensor_msgs/msg/PointField"](name, 4 * i, 7, 1) for i, name in enumerate("xyz")]
    layout = {"height": 1, "width": 2, "point_step": 12, "row_step": 24, "is_bigendian": False, "is_dense": True}
    return message(CLOUD, t, True, fields=fields, data=np.arange(24, dtype=np.uint8), **layout)


@pytest.fixture(scope="module")
def mvsec(drive, tmp_path_factory):
    """Every kind of topic that an MVSEC driving bag has, and TF."""
    grey = drive.grey()
    right = replace(grey, events=grey.events[::2], frames=grey.frames[::2])
    messages = [*grey.messages(), *right.messages("/davis/right/events", "/davis/right/image_raw")]
    for t in range(EPOCH, EPOCH + 1500 * MS, 100 * MS):
        messages += [
            ("/davis/left/imu", IMU, t, ros1_imu(t)),
            ("/velodyne_point_cloud", CLOUD, t, lidar(t)),
            ("/visensor/left/image_raw", IMAGE, t, image_message(np.zeros((48, 75), np.uint8), t, ros1=True)),
            ("/visensor/cust_imu", "visensor_node/msg/visensor_imu", t, bytes(8)),
        ]
    messages.append(("/tf_static", "tf2_msgs/msg/TFMessage", EPOCH, bytes(4)))
    return write_bag(tmp_path_factory.mktemp("mvsec") / "outdoor.bag", messages)


def test_an_mvsec_bag_plays_from_the_left_davis_with_no_option(mvsec, drive):
    read = Drive.of(open_recording(mvsec))
    assert rows(read.events) == rows(replace(drive.events, t=drive.events.t + EPOCH))
    assert np.array_equal([frame.image for frame in read.frames], [frame.image for frame in drive.grey().frames])


def test_the_other_camera_can_be_named(mvsec, drive, evcolor):
    summary = json.loads(evcolor("info", mvsec, "--events-topic", "/davis/right/events", "--json"))
    assert (summary["events"], summary["keyframes_topic"]) == (len(drive.events[::2]), "/davis/right/image_raw")


def test_reading_takes_the_same_memory_however_long_the_bag(drive, tmp_path):
    def peak(repeats):
        messages = [m for i in range(repeats) for m in shifted(drive, i * 1550 * MS).messages()]
        messages += [("/imu", IMU, EPOCH + i * MS // 2, b"") for i in range(3000 * repeats)]
        path = write_bag(tmp_path / f"{repeats}.bag", messages)
        tracemalloc.start()
        assert sum(1 for _ in open_recording(path)) > 30 * repeats
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(24) < 1.2 * peak(8)


def shifted(drive, by):
    frames = [replace(frame, t=frame.t + by) for frame in drive.frames]
    return replace(drive, events=replace(drive.events, t=drive.events.t + by), frames=frames)


def test_frames_stored_far_behind_their_events_give_the_same_video(drive, drive_bag, evcolor, tmp_path):
    for name, bag in (("prompt", drive_bag), ("late", drive.save(tmp_path / "late.bag", frame_delay=1200 * MS))):
        evcolor("synthesize", bag, "--keyframe-every", 6, "--out", tmp_path / name)
    assert np.array_equal(pngs(tmp_path / "prompt"), pngs(tmp_path / "late"))


@pytest.mark.parametrize("name", ["converted.mcap", "converted"])
def test_a_converted_bag_synthesizes_the_same_frames(mvsec, evcolor, tmp_path, name):
    evcolor("convert", mvsec, "--out", tmp_path / name)
    for source, out in ((mvsec, "before"), (tmp_path / name, "after")):
        evcolor("synthesize", source, "--keyframe-every", 6, "--rate", 30, "--out", tmp_path / out)
    assert len(pngs(tmp_path / "before")) == 46
    assert np.array_equal(pngs(tmp_path / "before"), pngs(tmp_path / "after"))


def test_convert_copies_standard_topics_and_names_the_rest(mvsec, evcolor, tmp_path):
    printed = evcolor("convert", mvsec, "--out", tmp_path / "bag")
    with AnyReader([tmp_path / "bag"]) as bag:
        topics = {c.topic: c for c in bag.connections}
        connection, _, raw = next(bag.messages([topics["/davis/left/imu"]]))
        assert bag.deserialize(raw, connection.msgtype).linear_acceleration.z == 9.8
    assert {connection.msgtype.split("/")[0] for connection in topics.values()} == {"sensor_msgs", "tf2_msgs"}
    assert (topics["/velodyne_point_cloud"].msgcount, topics["/davis/left/imu"].msgcount) == (15, 15)
    assert topics["/tf_static"].ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    assert "/visensor/cust_imu" in printed
    assert "/davis/right" not in printed


@pytest.mark.parametrize("name", ["bag", "bag.mcap"])
def test_convert_keeps_both_cameras(mvsec, evcolor, tmp_path, name):
    evcolor("convert", mvsec, "--out", tmp_path / name)
    original, converted = open_recording(mvsec), open_recording(tmp_path / name)
    assert converted.reader.topics.events == "/evcolor/camera/events"
    for before, after in ((original, converted), (original.right_camera(), converted.right_camera())):
        before, after = Drive.of(before), Drive.of(after)
        assert rows(after.events) == rows(before.events)
        assert [frame.t for frame in after.frames] == [frame.t for frame in before.frames]


def test_a_bag_folder_that_lost_its_metadata_still_opens(drive, drive_bag, evcolor, tmp_path):
    evcolor("convert", drive_bag, "--out", tmp_path / "bag")
    (tmp_path / "bag" / "metadata.yaml").unlink()
    assert len(Drive.of(open_recording(tmp_path / "bag")).events) == len(drive.events)


@pytest.mark.parametrize(
    ("images", "other_camera", "chosen"),
    [
        (["/dvs/image_raw", "/dvs/image_color"], False, "/dvs/image_color"),
        (["/dvs/image_raw", "/dvs/rendering", "/rgb/image_color"], False, "/dvs/image_raw"),
        (["/dvs/image_raw", "/dvs/image_raw/compressed"], False, "/dvs/image_raw"),
        (["/dvs/image_raw/compressed"], False, "/dvs/image_raw/compressed"),
        (["/dvs/image_raw", "/rgb/right/image_raw", "/rgb/left/image_raw"], True, "/rgb/left/image_raw"),
    ],
)
def test_keyframe_topic_preferences(images, other_camera, chosen):
    kinds = {topic: COMPRESSED_IMAGE if topic.endswith("compressed") else IMAGE for topic in images}
    assert choose_keyframes(kinds, "/dvs/events", None, other_camera) == chosen


@pytest.mark.parametrize(("images", "cause"), [(["/dvs/a", "/dvs/b"], "/dvs/a, /dvs/b"), (["/rgb/a"], "registration")])
def test_keyframe_topics_are_not_guessed(images, cause):
    with pytest.raises(InputError, match=cause):
        choose_keyframes(dict.fromkeys(images, IMAGE), "/dvs/events", None, other_camera=False)


def test_empty_packets_with_no_size_change_nothing(drive, drive_bag, tmp_path):
    empty = ros1_event_array(Events.join([]), (0, 0))
    extra = [("/davis/left/events", EVENT_ARRAY, EPOCH + ms * MS, empty) for ms in (-50, 500)]
    padded, plain = (
        Drive.of(open_recording(bag)) for bag in (write_bag(tmp_path / "a.bag", [*extra, *drive.messages()]), drive_bag)
    )
    assert padded.size == plain.size
    assert np.array_equal(padded.events.t, plain.events.t)


def test_a_change_of_resolution_in_a_file_is_named(drive, evcolor, tmp_path, caplog):
    frames = [*drive.frames[:9], *(replace(frame, image=frame.image[:48, :64]) for frame in drive.frames[9:])]
    bag = replace(drive, frames=frames).save(tmp_path / "a.bag")
    evcolor("synthesize", bag, "--out", tmp_path / "out.mp4")
    assert "is 64x48. Frames of another size are dropped" in caplog.text
