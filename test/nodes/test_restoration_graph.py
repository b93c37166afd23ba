"""The graph with no frame camera, and with one that stops."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from support.ros_bench import picture


def test_a_source_with_no_frames_gives_a_grey_picture_with_no_option(ros, drive, tmp_path):
    frames, restored = ros.listen(Image, "/evcolor/rgb"), ros.listen(Header, "/evcolor/restored")
    ros.graph(source=replace(drive, frames=[]).save(tmp_path / "a.bag"), loop="true", accumulator="false")
    ros.until(lambda: len(frames) > 5 and restored and "events alone" in ros.says("synthesis"))
    assert ros.status("synthesis").level == DiagnosticStatus.OK
    assert np.ptp(picture(frames[-1]), axis=2).max() == 0
    assert picture(frames[-1]).std() > 5


def test_when_the_frames_stop_diagnostics_warn_and_the_monitor_scores_no_restored_frame(ros, drive, tmp_path):
    glaring = [replace(frame, image=np.full_like(frame.image, 255)) for frame in drive.frames[1:7]]
    ros.run("monitor")
    bag = replace(drive, frames=glaring).save(tmp_path / "a.bag")
    ros.graph(source=bag, loop="true", accumulator="false", speed=0.5)
    ros.until(lambda: "key-frames have stopped" in ros.says("synthesis"))
    assert ros.status("synthesis").level == DiagnosticStatus.WARN
    ros.until(lambda: "being restored" in ros.says("monitor"))
