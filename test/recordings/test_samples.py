"""Public files from other software, against the counts and checksums that their makers publish."""

import json

import numpy as np
import pytest
from rosbags.rosbag2 import Reader
from support.streams import Drive, pngs, rows

from evcolor_ros import Events, open_recording
from evcolor_ros.codecs.event_packet import EventPacketDecoder
from evcolor_ros.codecs.messages import EVENT_PACKET, deserialize
from evcolor_ros.registration.registration import Registration


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ros/test_events_1.bag", {"events": 343_474, "width": 640, "height": 480}),
        ("ros/test_events_1", {"events": 343_474, "width": 640, "height": 480}),
        ("ros/test_events_2", {"events": 571_266, "on_events": 211_043, "width": 346}),
        ("ros/test_data_evt3_trigger", {"on_events": 41_439, "width": 1280, "height": 720}),
        ("ros/test_data_libcaer_rollover", {"events": 334_331, "on_events": 181_908}),
        ("ros/test_data_mono_cd", {"on_events": 50}),
        ("davis346.aedat4", {"events": 78_830, "frames": 59}),
        ("dvxplorer.aedat4", {"events": 111_954, "frames": 0}),
        ("evt2.raw", {"events": 521_252, "width": 640, "height": 480}),
        ("evt3_sample.raw", {"events": 219_596}),
        ("ecd_txt", {"events": 50_000, "frames": 5}),
    ],
)
def test_published_counts_hold_before_and_after_conversion(samples, evcolor, tmp_path, name, expected):
    original, converted = samples / "formats" / name, tmp_path / "converted.mcap"
    evcolor("convert", original, "--out", converted)
    before, after = (json.loads(evcolor("info", path, "--json")) for path in (original, converted))
    assert {key: before[key] for key in expected} == {key: after[key] for key in expected} == expected
    assert before["triggers"] == after["triggers"]
    assert sorted(rows(Drive.of(open_recording(original)).events)) == sorted(
        rows(Drive.of(open_recording(converted)).events)
    )


def in_sensor_time(folder):
    decoder = EventPacketDecoder()
    with Reader(next(file for file in folder.iterdir() if file.suffix != ".yaml")) as bag:
        messages = [deserialize(raw, EVENT_PACKET) for _, _, raw in bag.messages()]
    packets = [decoder.in_sensor_time(message) for message in messages]
    triggers = [trigger for packet in packets for trigger in packet.triggers]
    return Events.join([packet.events for packet in packets]), triggers, messages[0].time_base


@pytest.mark.parametrize(
    ("name", "sums", "trigger_sum"),
    [
        ("test_data_evt3_trigger", (1222326831810000, 42078718, 31656267, 41439), 29096982000),
        ("test_data_mono_cd", (4950000, 34450, 26450, 50), 0),
        ("test_data_libcaer_rollover", (111651612, 82801007, 181908), 0),
    ],
)
def test_event_camera_codecs_checksums(samples, name, sums, trigger_sum):
    events, triggers, _ = in_sensor_time(samples / "formats/ros" / name)
    assert tuple(sum(column.tolist()) for column in events.columns[-len(sums) :]) == sums
    assert sum(trigger.t for trigger in triggers) == trigger_sum
    assert np.diff(events.t).min() > -(10**6)


def test_event_camera_py_checksums(samples):
    events, _, time_base = in_sensor_time(samples / "formats/ros/test_events_2")
    assert np.bincount(events.polarity).tolist() == [360223, 211043]
    assert ((events.t - time_base) // 1000).sum() == 335555680277


@pytest.mark.parametrize("name", ["davis346.aedat4", "ecd_txt"])
def test_a_converted_recording_synthesizes_the_same_frames(samples, evcolor, tmp_path, name):
    evcolor("convert", samples / "formats" / name, "--out", tmp_path / "bag.mcap")
    for source, out in ((samples / "formats" / name, "before"), (tmp_path / "bag.mcap", "after")):
        evcolor("synthesize", source, "--keyframe-every", 4, "--out", tmp_path / out)
    assert len(pngs(tmp_path / "before")) >= 4
    assert np.array_equal(pngs(tmp_path / "before"), pngs(tmp_path / "after"))


def test_register_finds_the_known_offset_of_a_real_rig(samples, evcolor, tmp_path):
    evcolor("register", samples / "recordings/rig/spinning_plate_unaligned.bag", "--out", tmp_path / "rig.yaml")
    corners = np.array([[151.0, 13], [255, 13], [151, 112], [255, 112]])
    offsets = Registration.load(tmp_path / "rig.yaml").to_frames(corners) - corners
    assert np.linalg.norm(offsets - (-3, 8), axis=1).max() < 1
