"""What needs ROS packages that PyPI lacks. Each test runs wherever its package can be imported."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import PROJECT
from support.streams import EPOCH, MS, image_message, psnr, rows

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import Image
from support.ros_bench import picture, stamp


def event_array(events, size):
    kinds = pytest.importorskip("dvs_msgs.msg")
    listed = [kinds.Event(x=x, y=y, ts=Time(nanoseconds=t).to_msg(), polarity=on) for t, x, y, on in rows(events)]
    return kinds.EventArray(width=size[0], height=size[1], events=listed)


def libcaer_packet(events, size):
    data = events.x.astype("u4") << 17 | events.y.astype("u4") << 2 | events.polarity.astype("u4") << 1
    payload = np.c_[data, (events.t - EPOCH) // 1000].astype("<u4").tobytes()
    kind = pytest.importorskip("event_camera_msgs.msg").EventPacket
    return kind(width=size[0], height=size[1], encoding="libcaer", time_base=EPOCH, events=payload)


@pytest.mark.parametrize("encode", [event_array, libcaer_packet])
def test_a_best_effort_driver_is_found_and_followed_with_no_argument(ros, drive, encode):
    from rclpy.serialization import serialize_message

    windows = [drive.between(frame.t - 50 * MS, frame.t) for frame in drive.frames]
    packets = [encode(replace(events, t=events.t + EPOCH), drive.size) for events in windows]
    events = ros.node.create_publisher(type(packets[0]), "/dvs/events", qos_profile_sensor_data)
    images, frames = ros.node.create_publisher(Image, "/dvs/image_raw", 10), ros.listen(Image, "/evcolor/rgb")
    ros.graph(keyframe_every=6)
    for frame, packet in list(zip(drive.frames, map(serialize_message, packets), strict=True)) * 30:
        images.publish(image_message(frame.image, EPOCH + frame.t, ros1=False))
        events.publish(packet)
        ros.pause(0.05)
        if len(frames) > 60:
            break
    truth = [drive.frames[(stamp(frame) - EPOCH) // (50 * MS)].image for frame in frames[30:]]
    assert psnr([picture(frame) for frame in frames[30:]], truth) > 24
    assert not ros.node.count_publishers("/evcolor/camera/events")


def test_events_can_be_published_as_event_packets(ros, drive, drive_bag):
    packets = ros.listen(pytest.importorskip("event_camera_msgs.msg").EventPacket, "/evcolor/camera/events")
    frames = ros.listen(Image, "/evcolor/rgb")
    ros.graph(source=drive_bag, loop="true", event_format="event_packet")
    ros.until(lambda: len(frames) > 10)
    packet = next(packet for packet in packets if packet.events)
    word = int.from_bytes(packet.events[:8], "little")
    assert (packet.encoding, packet.width, stamp(packet)) == ("mono", 128, packet.time_base)
    first = packet.time_base + (word & 0xFFFFFFFF) - EPOCH, word >> 32 & 0xFFFF, word >> 48 & 0x7FFF, bool(word >> 63)
    assert first in rows(drive.events)


def test_the_monitor_and_the_perception_example_work_on_our_output(ros, drive_bag):
    for package in ("cv_bridge", "message_filters"):
        pytest.importorskip(package)
    ros.graph(source=drive_bag, loop="true", keyframe_every=6)
    monitor = ros.start(sys.executable, "-m", "evcolor_ros.nodes.common.entry", "monitor")
    example = ros.start(sys.executable, PROJECT / "examples/perception_node.py")
    ros.until(lambda: "last 50 frames" in ros.says("monitor") and example.output.count("red at") > 10)
    score, similarity = map(float, re.match(r"PSNR (\S+) dB, SSIM (\S+)", ros.says("monitor")).groups())
    assert 24 < score < 35
    assert 0.8 < similarity < 1
    assert (monitor.interrupt(), example.interrupt()) == (0, 0)
