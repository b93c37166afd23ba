"""The graphs as real processes on real rclpy, watched from this one."""

import json
import re
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from support.stored import REGISTRATION_V1
from support.streams import EPOCH, MS, Drive, psnr

from evcolor_ros import Frame, open_recording

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from support.ros_bench import loops, picture, publish_as_driver, stamp

from evcolor_ros.nodes.common.latched import LATCHED


def test_fresh_frames_at_20_hz_across_loops_and_ctrl_c_exits_0(ros, drive, drive_bag):
    frames, infos = ros.listen(Image, "/evcolor/rgb"), ros.listen(CameraInfo, "/evcolor/camera_info")
    graph = ros.graph(source=drive_bag, rate=20, loop="true", keyframe_every=6)
    ros.until(lambda: loops(frames) == 3)
    assert graph.interrupt() == 0
    assert "Traceback" not in graph.output

    assert all(frame.encoding == "rgb8" and (stamp(frame) - EPOCH) % (50 * MS) == 0 for frame in frames)
    indices = [(stamp(frame) - EPOCH) // (50 * MS) for frame in frames]
    assert set(indices) >= set(range(30))
    assert psnr([picture(frame) for frame in frames], [drive.frames[index].image for index in indices]) > 24
    assert all(a.data != b.data for a, b in zip(frames, frames[1:], strict=False))
    assert [(info.header, info.width) for info in infos[:20]] == [(frame.header, 128) for frame in frames[:20]]


def test_arguments_win_over_the_parameter_file_which_wins_over_defaults(ros, drive_bag, tmp_path):
    (tmp_path / "a b.yaml").write_text(
        "/**: {ros__parameters: {clock: true}}\n/car/front/synthesis: {ros__parameters: {rate: 5}}\n"
    )
    (tmp_path / "it's: #1.bag").symlink_to(drive_bag)
    frames, clock = ros.listen(Image, "/car/front/rgb"), ros.listen(Clock, "/clock", qos_profile_sensor_data)
    graph = ros.graph(
        source=tmp_path / "it's: #1.bag",
        params_file=tmp_path / "a b.yaml",
        rate=8,
        namespace="car/front",
        restore="false",
    )
    ros.until(graph.has_ended)
    assert graph.wait() == 0
    assert min(np.diff([stamp(frame) for frame in frames])) == 125 * MS
    assert clock[-1].clock.sec == EPOCH // 10**9 + 1
    assert "outpace" in graph.output


def test_the_accumulator_gives_exact_counts_at_each_rate(ros, drive, drive_bag):
    counts = {period: ros.listen(Image, f"/evcolor/event_frames/hz{1000 // period}/counts") for period in (100, 20)}
    pictures = ros.listen(Image, "/evcolor/event_frames/hz10/picture")
    ros.graph(source=drive_bag, loop="true", event_rates="10,50")
    ros.until(lambda: pictures and all(loops(frames) == 2 for frames in counts.values()))
    for period, frames in counts.items():
        for frame in frames[-10:]:
            window = drive.between(stamp(frame) - EPOCH - period * MS, stamp(frame) - EPOCH)
            expected = np.zeros((96, 128, 2), np.uint16)
            np.add.at(expected, (window.y, window.x, (~window.polarity).astype(int)), 1)
            assert np.array_equal(picture(frame).view("<u2"), expected)


def test_synthesis_can_follow_the_accumulators_frames(ros, drive, drive_bag):
    frames = ros.listen(Image, "/far/rgb")
    ros.run("player", source=drive_bag, loop="true")
    ros.run("accumulator", rates="[100]")
    topics = {"events": "/evcolor/event_frames/hz100/counts", "keyframes": "/evcolor/camera/image_raw"}
    ros.graph(namespace="far", keyframe_every=6, **topics)
    ros.until(lambda: loops(frames) == 2)
    truth = [drive.frames[(stamp(frame) - EPOCH) // (50 * MS)].image for frame in frames[-25:]]
    assert psnr([picture(frame) for frame in frames[-25:]], truth) > 23


def rig_frames(drive):
    return [
        Frame(frame.t + 10 * MS, np.pad(cv2.resize(frame.image, None, fx=2, fy=2), ((10, 18), (20, 24), (0, 0))))
        for frame in drive.frames
    ]


def test_an_rgb_topic_from_another_process_gives_colour(ros, drive, tmp_path):
    (tmp_path / "rig.yaml").write_text(REGISTRATION_V1)
    frames, infos = ros.listen(Image, "/evcolor/rgb"), ros.listen(CameraInfo, "/evcolor/camera_info")
    ros.graph(source="topics", keyframes="/rgb/image_raw", registration=tmp_path / "rig.yaml", keyframe_every=6)
    truth = rig_frames(drive)
    publish_as_driver(ros, drive, truth, until=lambda: loops(frames) >= 1)
    shown = frames[-20:]
    assert psnr([picture(frame) for frame in shown], [truth[stamp(frame) // (50 * MS)].image for frame in shown]) > 26
    views = ros.listen(RegionOfInterest, "/evcolor/event_view", LATCHED)
    ros.until(lambda: views)
    assert views == [RegionOfInterest(x_offset=20, y_offset=10, width=256, height=192)]
    roi = infos[-1].roi
    assert (infos[-1].width, roi.x_offset, roi.y_offset, roi.width, roi.height) == (300, 0, 0, 0, 0)


def test_a_rig_can_be_recorded_for_registration(ros, drive, tmp_path, evcolor):
    graph = ros.graph("record", source="topics", keyframes="/rgb/image_raw", record=tmp_path / "rig.mcap")
    publish_as_driver(ros, drive, rig_frames(drive), until=lambda: "Recording" in ros.says("recorder"), more_passes=1)
    assert graph.interrupt() == 0
    recorded = Drive.of(open_recording(tmp_path / "rig.mcap", other_camera=True))
    assert np.array_equal(recorded.events.t[-len(drive.events) :], drive.events.t)
    assert np.array_equal(recorded.frames[-1].image, rig_frames(drive)[-1].image)
    assert json.loads(evcolor("info", tmp_path / "rig.mcap", "--json"))["frames"] == 0


def test_with_no_source_the_graph_waits_and_says_what_to_do(ros):
    graph = ros.graph()
    frames = ros.listen(Image, "/evcolor/rgb")
    ros.until(lambda: "source:=sim" in graph.output and re.search("No iniVation camera|Not looking", graph.output))
    assert (frames, graph.interrupt()) == ([], 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"rate": -1}, "out of range"), ({"events": "/nowhere"}, "no topic /nowhere"), ({}, "no registration")],
)
def test_a_failing_node_ends_the_graph_non_zero(ros, drive, tmp_path, arguments, cause):
    bag = (drive if arguments else replace(drive, size=(64, 48))).save(tmp_path / "a.bag")
    graph = ros.graph(source=bag, **arguments)
    assert graph.wait() == 1
    assert cause in graph.output
    assert "Traceback" not in graph.output


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("rate:=fast", "a number"),
        ("speed", "NAME:=VALUE"),
        ("colour:=true", "no setting"),
        ("source:=no.bag", "no such"),
    ],
)
def test_bad_arguments_start_nothing(refusal, argument, cause):
    assert cause in refusal("run", "car_synthesis", argument)


def test_the_demo_saves_a_video_and_beats_holding_the_keyframe(ros, drive_bag, tmp_path):
    demo = ros.evcolor("demo", "--source", drive_bag, "--out", tmp_path / "demo.mp4")
    assert demo.wait() == 0
    ours, held = map(float, re.findall(r"([\d.]+) dB", demo.output))
    assert ours > held + 5
    with av.open(tmp_path / "demo.mp4") as video:
        assert (video.streams.video[0].width, video.streams.video[0].frames > 10) == (3 * 128, True)
