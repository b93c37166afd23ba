"""The player as a real process: excerpts, other topics, stereo, and its services."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.streams import EPOCH, MS, SECOND, message, psnr, types, write_bag

pytest.importorskip("rclpy")

from sensor_msgs.msg import CompressedImage, Image, Imu, PointCloud2
from support.ros_bench import picture, stamp

IMU = "sensor_msgs/msg/Imu"


def imu_messages(topic):
    kinds = types(ros1=True).types
    still = kinds["geometry_msgs/msg/Vector3"](0.0, 0.0, 0.0)
    fields = {
        "orientation": kinds["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0),
        "angular_velocity": still,
        "linear_acceleration": still,
    }
    fields |= {f"{name}_covariance": np.zeros(9) for name in fields}
    for t in range(EPOCH + 5 * MS, EPOCH + 1500 * MS, 10 * MS):
        yield topic, IMU, t, message(IMU, t, ros1=True, **fields)


@pytest.fixture(scope="module")
def stereo_bag(drive, tmp_path_factory):
    """As MVSEC's are. The right camera's frames are grey, to tell them apart."""
    right = drive.grey().messages("/davis/right/events", "/davis/right/image_raw")
    custom = "/visensor/cust_imu", "visensor_node/msg/visensor_imu", EPOCH, bytes(8)
    messages = [*drive.messages(), *right, *imu_messages("/davis/left/imu"), custom]
    return write_bag(tmp_path_factory.mktemp("stereo") / "stereo.bag", messages)


def test_an_excerpt_plays_on_both_cameras_and_the_imu_with_no_warning(ros, drive, stereo_bag):
    left, right = (ros.listen(Image, f"/evcolor/{side}/rgb") for side in ("left", "right"))
    compressed = ros.listen(CompressedImage, "/evcolor/left/rgb/compressed")
    imu = ros.listen(Imu, "/davis/left/imu", 200)
    excerpt = {"start_offset": 0.475, "playback_duration": 0.5, "speed": 0.25}
    graph = ros.graph(
        source=stereo_bag, stereo="true", accumulator="false", keyframe_every=6, frame_id="eye", **excerpt
    )
    ros.until(graph.has_ended)
    assert graph.wait() == 0
    assert not re.search("WARN|ERROR", graph.output), graph.output
    assert "Not playing /visensor/cust_imu" in graph.output

    # A machine under load may skip a frame, but none may lie outside the excerpt.
    ticks = set(range(EPOCH + 500 * MS, EPOCH + SECOND, 50 * MS))
    for frames in (left, right, compressed):
        stamps = {stamp(frame) for frame in frames}
        assert stamps <= ticks
        assert len(stamps) >= 5
        assert {frame.header.frame_id for frame in frames} == {"eye"}
    assert np.ptp(picture(left[0]), axis=2).any()
    assert not np.ptp(picture(right[0]), axis=2).any()
    assert 48 <= len(imu) <= 52
    assert all(430 * MS < stamp(sample) - EPOCH < 1020 * MS for sample in imu)
    decoded = cv2.imdecode(np.frombuffer(compressed[0].data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert psnr(decoded, drive.frames[(stamp(compressed[0]) - EPOCH) // (50 * MS)].image) > 22


def test_playback_can_be_stepped_resumed_paused_and_sped_up(ros, stereo_bag):
    clouds, imu = ros.listen(PointCloud2, "/evcolor/camera/events"), ros.listen(Imu, "/car1/davis/left/imu")
    player = ros.run("player", source=stereo_bag, start_paused="true", robot_namespace="/car1")
    ros.until(lambda: "Paused" in ros.says("player"))
    assert (clouds, imu) == ([], [])

    for _ in range(2):
        assert ros.call("/evcolor/player/step")[0]
    ros.until(lambda: len(clouds) >= 9 and len(imu) >= 5)
    ros.pause(0.3)
    assert max(stamp(clouds[-1]), stamp(imu[-1])) <= EPOCH + 100 * MS

    assert ros.set_parameter("/evcolor/player", "speed", 0.001) == (True, "")
    assert ros.call("/evcolor/player/resume")[0]
    assert ros.call("/evcolor/player/step") == (False, "Playback is running. Pause it first.")
    assert ros.call("/evcolor/player/pause")[0]
    assert stamp(clouds[-1]) < EPOCH + 200 * MS

    speed = next(entry for entry in ros.describe_parameters("/evcolor/player") if entry.name == "speed")
    assert (speed.description, speed.floating_point_range[0].to_value) == ("Playback speed. 1 is real time.", 1000)
    assert ros.set_parameter("/evcolor/player", "speed", 10) == (True, "")
    assert ros.call("/evcolor/player/resume")[0]
    ros.until(player.has_ended)
    assert (player.wait(), len(imu)) == (0, 150)


def test_the_player_drops_and_counts_a_frame_of_another_size(ros, drive, tmp_path):
    frames = list(drive.frames)
    frames[10] = replace(frames[10], image=frames[10].image[:80])
    images, _ = ros.listen(Image, "/evcolor/camera/image_raw"), ros.listen(PointCloud2, "/evcolor/camera/events")
    player = ros.run("player", source=replace(drive, frames=frames).save(tmp_path / "odd.bag"), speed=5)
    ros.until(player.has_ended)
    assert player.wait() == 0
    assert [image.height for image in images] == [96] * (len(frames) - 1)
    assert ros.values("player")["frames dropped"] == "1"
