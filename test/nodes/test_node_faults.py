"""Nodes started in any order, killed, overloaded and reconfigured."""

import os
import signal
import threading
import time
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
from support.streams import EPOCH, MS, SECOND, events_at, psnr

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Bool
from support.ros_bench import loops, picture, publish_as_driver, stamp

from evcolor_ros import Progress, Reset
from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.nodes.common.work_queue import ItemQueue


def next_frames(ros, frames, wanted=10):
    frames.clear()
    ros.until(lambda: len(frames) >= wanted)
    return list(frames)


def show_the_drive(frames, drive):
    truth = [drive.frames[(stamp(frame) - EPOCH) // (50 * MS)].image for frame in frames]
    return psnr([picture(frame) for frame in frames], truth) > 23


def test_any_start_order_a_restart_of_any_node_and_clean_exits(ros, drive, drive_bag):
    frames, counts = ros.listen(Image, "/evcolor/rgb"), ros.listen(Image, "/evcolor/event_frames/hz20/counts")
    parameters = {
        "synthesis": {"keyframe_every": 6},
        "accumulator": {},
        "player": {"source": drive_bag, "loop": "true"},
    }
    nodes = {"synthesis": ros.run("synthesis", events="camera/events", **parameters["synthesis"])}
    ros.until(lambda: "no topic /evcolor/camera/events among" in ros.says("synthesis"))
    assert "/diagnostics" in nodes["synthesis"].output
    nodes |= {name: ros.run(name, **parameters[name]) for name in ("accumulator", "player")}
    for name in nodes:
        assert show_the_drive(next_frames(ros, frames), drive)
        assert next_frames(ros, counts)
        nodes[name].child.kill()
        ros.pause(0.5)
        nodes[name] = ros.run(name, **parameters[name])
    assert show_the_drive(next_frames(ros, frames), drive)

    expected = {
        "synthesis": ("rate", "events dropped", "on threshold"),
        "accumulator": ("events in per second", "packets lost"),
    }
    for name, keys in {**expected, "player": ("camera/events Hz",)}.items():
        ros.until(lambda: {*keys, "worst latency ms"} <= ros.values(name).keys())  # noqa: B023
    for node, number in zip(nodes.values(), (signal.SIGTERM, signal.SIGINT, signal.SIGTERM), strict=True):
        node.child.send_signal(number)
        assert node.wait() == 0
        assert "Traceback" not in node.output


def test_two_graphs_in_their_own_namespaces_on_sim_time_with_and_without_a_clock(ros, drive, drive_bag, tmp_path):
    (tmp_path / "sim.yaml").write_text("/**: {ros__parameters: {use_sim_time: true}}")
    colour, grey = ros.listen(Image, "/front/rgb"), ros.listen(Image, "/rear/rgb")
    common = {"loop": "true", "keyframe_every": 6, "params_file": tmp_path / "sim.yaml"}
    ros.graph(source=drive_bag, namespace="front", **common)
    assert show_the_drive(next_frames(ros, colour), drive)
    ros.graph(source=drive.grey().save(tmp_path / "grey.bag"), namespace="rear", clock="true", **common)
    assert not any(np.ptp(picture(frame), axis=2).any() for frame in next_frames(ros, grey))
    assert show_the_drive(next_frames(ros, colour), drive)


def test_the_rate_and_keyframe_every_can_be_changed_and_a_bad_value_is_refused_with_its_reason(ros, drive_bag):
    frames, confidence = ros.listen(Image, "/evcolor/rgb"), ros.listen(Image, "/evcolor/confidence")
    needed = ros.listen(Bool, "/evcolor/keyframe_needed")
    ros.graph(source=drive_bag, loop="true", keyframe_every=12)
    ros.until(lambda: {message.data for message in needed} == {True, False} and confidence)
    assert (confidence[-1].encoding, confidence[-1].width) == ("mono8", 128)
    accepted, reason = ros.set_parameter("/evcolor/synthesis", "rate", -3.0)
    assert not accepted
    assert "out of range" in reason
    assert not ros.set_parameter("/evcolor/synthesis", "method", "hold")[0]
    assert ros.set_parameter("/evcolor/synthesis", "keyframe_every", 1) == (True, "")
    ros.until(lambda: len(needed) > 40 and not any(message.data for message in needed[-40:]))
    assert ros.set_parameter("/evcolor/synthesis", "rate", 8) == (True, "")
    ros.pause(0.5)
    assert {(stamp(frame) - EPOCH) % (125 * MS) for frame in next_frames(ros, frames)} == {0}


def test_stray_frames_are_dropped_and_counted_and_inverted_polarity_is_a_warning(ros, drive):
    published = list(drive.frames)
    published[7] = replace(published[7], image=published[7].image[:80])
    published[14] = replace(published[14], t=published[14].t + 700 * MS)
    inverted = replace(drive, events=replace(drive.events, polarity=~drive.events.polarity))
    frames = ros.listen(Image, "/evcolor/rgb")
    node = ros.run("synthesis", events="/dvs/camera/events", keyframes="/rgb/image_raw")

    def has_noticed_all():
        values = ros.values("synthesis")
        are_counted = "frames of another size" in values and values["stray stamps"] != "0"
        return are_counted and "polarity" in ros.says("synthesis") and loops(frames) >= 1

    publish_as_driver(ros, inverted, published, until=has_noticed_all)
    assert ros.status("synthesis").level == DiagnosticStatus.WARN
    steps = np.diff([stamp(frame) for frame in frames])
    assert all(step > 0 or step < -SECOND for step in steps)  # Only the loop goes back.
    assert node.interrupt() == 0


def test_a_crashed_live_node_is_respawned_up_to_the_limit(ros, tmp_path):
    graph = ros.graph("record", source="topics", record=tmp_path / "run.mcap", max_respawns=1)
    for start in (1, 2):
        ros.until(lambda start=start: graph.output.count("Waiting") >= start and graph.node_pid("recorder"))
        os.kill(graph.node_pid("recorder"), signal.SIGKILL)
        ros.until(lambda: "started again" in graph.output)
    assert graph.wait() == 1
    assert graph.output.count("started again") == 1


def test_a_node_under_a_robots_namespace_does_not_take_another_robots_events(ros, tmp_path):
    publishers = [ros.node.create_publisher(PointCloud2, f"/{robot}/dvs/events", 10) for robot in ("car1", "car10")]
    ros.run("recorder", out=tmp_path / "run.mcap", robot_namespace="/car1")

    def has_chosen():
        for publisher in publishers:
            publisher.publish(encode_cloud(events_at([EPOCH]), EPOCH, "camera"))
        return "no image topic beside /car1/dvs/events" in ros.says("recorder")

    ros.until(has_chosen)
    assert publishers[1].get_subscription_count() == 0


def test_a_change_of_resolution_is_followed(ros, drive, drive_bag, tmp_path):
    small = replace(
        drive, size=(64, 48), frames=[replace(frame, image=frame.image[:48, :64]) for frame in drive.frames]
    )
    frames = ros.listen(Image, "/evcolor/rgb")
    synthesis = ros.run("synthesis", keyframe_every=6)
    for bag, width in ((drive_bag, 128), (small.save(tmp_path / "small.bag"), 64)):
        player = ros.run("player", source=bag, loop="true")
        ros.until(lambda: [frame.width for frame in frames[-10:]] == [width] * 10)  # noqa: B023
        assert player.interrupt() == 0
    assert synthesis.interrupt() == 0


def test_vga_frames_reach_reliable_and_best_effort_subscribers(ros, drive, tmp_path):
    padded = [replace(frame, image=np.pad(frame.image, ((0, 384), (0, 512), (0, 0)))) for frame in drive.frames]
    bag = replace(drive, size=(640, 480), frames=padded).save(tmp_path / "vga.bag")
    reliable, lossy = (ros.listen(Image, "/evcolor/rgb", qos) for qos in (100, qos_profile_sensor_data))
    graph = ros.graph(source=bag, loop="true", speed=0.25, rate=10, keyframe_every=6)
    ros.until(lambda: min(len(reliable), len(lossy)) >= 10)
    for frames in (reliable[:10], lossy[:10]):
        truth = [drive.frames[(stamp(frame) - EPOCH) // (50 * MS)].image for frame in frames]
        assert psnr([picture(frame)[:96, :128] for frame in frames], truth) > 23
    assert graph.interrupt() == 0


def test_an_overloaded_node_sheds_the_oldest_frames_and_counts_them(ros, drive_bag):
    ros.graph(source=drive_bag, loop="true", rate=5000, keyframe_every=6)
    ros.until(lambda: int(ros.values("synthesis").get("frames skipped", 0)) > 10_000)
    assert int(ros.values("synthesis")["frames"]) > 10


@pytest.mark.skipif(os.environ.get("ROS_DISTRO") == "humble", reason="its rclpy does not number messages")
def test_clouds_that_the_transport_lost_are_counted(ros):
    node = ros.run("synthesis", events="/events")
    publisher = ros.node.create_publisher(PointCloud2, "/events", qos_profile_sensor_data)
    stamps = count(EPOCH, MS)

    def lost_after(clouds):
        for t in islice(stamps, clouds):
            publisher.publish(encode_cloud(events_at([t]), t, "camera"))
        return int(ros.values("synthesis").get("packets lost", 0))

    ros.until(publisher.get_subscription_count)
    for _ in range(10):
        lost_after(5)
        ros.pause(0.1)
    node.child.send_signal(signal.SIGSTOP)
    lost_after(3000)
    node.child.send_signal(signal.SIGCONT)
    ros.until(lambda: 1000 < lost_after(5) < 4000)


def test_input_that_has_waited_too_long_is_dropped_and_counted_even_while_the_worker_is_stuck(monkeypatch):
    queue = ItemQueue(threading.Event())
    queue.put((8, 8), events_at([1, 2, 3]))
    later = time.monotonic() + 3
    monkeypatch.setattr(time, "monotonic", lambda: later)
    queue.put((8, 8), Progress(3 * SECOND))
    assert queue.dropped_events == 3
    assert list(islice(queue.items((8, 8)), 2)) == [Reset(), Progress(3 * SECOND)]
