"""The flicker graph as real processes. The controller's serial bytes light the simulated scene."""

import re
import threading

import cv2
import pytest
from support.flicker_bench import patches, rmse

from evcolor_ros import open_recording
from evcolor_ros.flicker.rig import SATURATED, Rig
from evcolor_ros.simulation.fake_firmware import FakeFirmware

pytest.importorskip("rclpy")

from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from support.ros_bench import picture


def test_start_snapshot_calibrate_check_and_record_without_leaving_ros(ros, tmp_path):
    scene = cv2.resize(patches(0), (128, 96), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(tmp_path / "scene.png"), scene[..., ::-1])
    (tmp_path / "small.yaml").write_text("/**: {ros__parameters: {height: 96, steps: 1000}}")
    frames, previews = ros.listen(Image, "/evcolor/rgb"), ros.listen(Image, "/evcolor/preview")
    files = {
        "calibration": "cal",
        "snapshots": "shots",
        "scene": "scene.png",
        "params_file": "small.yaml",
        "record": "all.mcap",
    }
    files = {name: tmp_path / file for name, file in files.items()}
    graph = ros.graph("flicker_capture", source="sim", reference="rgb_camera/image_raw", duration=0, **files)

    ros.until(lambda: "dark" in ros.says("reconstruction") and "dark" in ros.says("flicker_controller"))
    assert ros.call("/evcolor/snapshot") == (False, "The light is dark. Start it first.")
    assert ros.call("/evcolor/calibrate") == (False, "No calibration was started. The light is dark. Start it first.")
    assert ros.call("/evcolor/light/start") == (True, "Playing fast until stopped.")
    ros.until(lambda: len(previews) > 5 and "Uncalibrated" in ros.says("reconstruction"))
    assert not frames

    assert ros.call("/evcolor/check") == (False, "There is no calibration to check. Call the calibrate service.")
    assert ros.call("/evcolor/snapshot")[0]
    (folder,) = (tmp_path / "shots").iterdir()
    assert rmse(cv2.imread(str(folder / "reference.png"))[..., ::-1], scene) < 1
    assert open_recording(folder / "events.mcap").size == (128, 96)
    assert "RMSE" in ros.call("/evcolor/calibrate", patience=180)[1]
    ros.until(lambda: len(frames) > 5)
    assert rmse(picture(frames[-1]), scene) < 20
    holds, message = ros.call("/evcolor/check")
    assert holds, message
    rig = Rig.from_calibration(tmp_path / "cal")
    assert (rig.light, rig.camera, rig.pattern.name) == ("arduino", "simulated", "fast")

    assert ros.call("/evcolor/light/stop")[0]
    ros.pause(1)
    frames.clear()
    ros.pause(1)
    assert (frames, graph.interrupt()) == ([], 0)
    assert not re.search("ERROR|Traceback", graph.output), graph.output

    files = {"calibration": tmp_path / "cal", "params_file": tmp_path / "small.yaml"}
    ros.graph("flicker_capture", source="sim", pattern="medium", start="true", **files)
    ros.until(lambda: "pattern fast, not medium" in ros.says("reconstruction"))
    holds, message = ros.call("/evcolor/check")
    assert not holds
    assert "pattern fast, not medium" in message
    assert not frames


def test_an_early_calibration_waits_for_the_measured_pattern_and_ctrl_c_abandons_it_cleanly(ros, tmp_path):
    # A small sensor whose readout is as slow for its pixels as a DAVIS346's. The fit would take minutes.
    parameters = "{height: 96, readout_rate: 1.64e+6, contrast_threshold: 0.14, steps: 100000}"
    (tmp_path / "small.yaml").write_text(f"/**: {{ros__parameters: {parameters}}}")
    calibration = tmp_path / "cal"
    graph = ros.graph(
        "flicker_capture",
        source="sim",
        start="true",
        duration=0,
        threshold=1.0,  # Far off: it suggests `fast`, which saturates this sensor.
        calibration=calibration,
        params_file=tmp_path / "small.yaml",
    )
    client = ros.node.create_client(Trigger, "/evcolor/calibrate")
    ros.until(client.service_is_ready)
    reply = client.call_async(Trigger.Request())

    ros.until(lambda: reply.done() or ros.values("reconstruction").get("calibration progress", "0%") != "0%")
    assert not reply.done(), reply.result().message
    assert ros.says("reconstruction").startswith("Calibrating")
    assert ros.says("flicker_controller") == "Playing medium."
    assert 0.2 < float(ros.values("flicker_controller")["load"]) < SATURATED

    assert graph.interrupt() == 0
    assert not calibration.exists()
    assert not re.search("ERROR|Traceback|terminate called", graph.output), graph.output


def test_a_stop_cancels_every_start_that_waits_for_the_light(ros, tmp_path):
    port = tmp_path / "light"
    ros.run("flicker_controller", port=port)
    client = ros.node.create_client(Trigger, "/evcolor/light/start")
    ros.until(lambda: client.service_is_ready() and ros.says("flicker_controller"))
    starts = [client.call_async(Trigger.Request()) for _ in range(2)]  # As from an impatient user.
    ros.pause(1)
    assert ros.call("/evcolor/light/stop")[0]

    firmware = FakeFirmware()
    unplugged = threading.Event()
    ros.callback(unplugged.set)
    threading.Thread(target=firmware.serve, args=(unplugged,), daemon=True).start()
    port.symlink_to(firmware.port)
    ros.until(lambda: all(start.done() for start in starts))
    assert [start.result().success for start in starts] == [False, False]
    ros.until(lambda: "The light is dark" in ros.says("flicker_controller"))
    assert firmware.next_step() is None


def test_a_real_light_needs_its_port_named(refusal):
    assert "port:=" in refusal("run", "flicker_capture")
