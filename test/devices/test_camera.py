"""No camera is attached: the read loop runs on dv-processing's file and network readers."""

import re
import socket
import sys
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import SUPPORT
from support.streams import EPOCH, MS, Drive, rows

from evcolor_ros import Events, Frame, InputError, Trigger, open_recording
from evcolor_ros.core.time.clock_sync import ClockSync
from evcolor_ros.devices.camera.settings import CameraSettings

dv = pytest.importorskip("dv_processing")

from evcolor_ros.devices.camera import connection  # noqa: E402
from evcolor_ros.devices.camera.capture import Capture, ImuSample  # noqa: E402

START_US = 5_000_000


@pytest.fixture
def aedat4(tmp_path):
    """Two neighbouring events, a lone one, a red frame exposed for 4 ms, two triggers, and an IMU sample."""
    path = tmp_path / "camera.aedat4"
    writer = dv.io.MonoCameraWriter(str(path), dv.io.MonoCameraWriter.DAVISConfig("bench", (64, 48)))
    batch = dv.EventStore()
    for us, x, on in ((0, 10, True), (100, 11, False), (9000, 40, True)):
        batch.push_back(START_US + us, x, 20, on)
    writer.writeEvents(batch)
    writer.writeFrame(
        dv.Frame(START_US + 1000, 4000, 0, 0, np.full((48, 64, 3), (0, 0, 255), np.uint8), dv.FrameSource.SENSOR)
    )
    for kind in (dv.TriggerType.APS_FRAME_START, dv.TriggerType.EXTERNAL_SIGNAL_FALLING_EDGE):
        writer.writeTrigger(dv.Trigger(START_US + 7000, kind))
    writer.writeImu(dv.IMU(START_US + 5000, 30.0, 0.0, -1.0, 0.0, 90.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    del writer
    return path


def captured(path, **settings):
    capture = Capture([dv.io.MonoCameraRecording(str(path))], CameraSettings(**settings))
    items = []
    with pytest.raises(connection.CameraUnavailable, match="lost"):
        items.extend(capture.read(ClockSync(monotonic=True), lambda: EPOCH + 9 * MS - 1, lambda: True))
    return items


def assert_is_the_bench_recording(items, start):
    events = Events.join([item for item in items if isinstance(item, Events)])
    (frame,) = (item for item in items if isinstance(item, Frame))
    assert rows(events) == [(start, 10, 20, True), (start + 100_000, 11, 20, False), (start + 9 * MS, 40, 20, True)]
    assert (frame.t, frame.image[0, 0].tolist()) == (start + 3 * MS, [255, 0, 0])
    assert [item for item in items if isinstance(item, Trigger)] == [Trigger(start + 7 * MS, rising=False)]


def test_the_read_loop_gives_host_time_mid_exposure_rgb_and_external_triggers(aedat4):
    assert_is_the_bench_recording(captured(aedat4, triggers=True), EPOCH)


def test_the_read_loop_gives_the_exposure_time_and_the_imu_on_the_host_clock(aedat4):
    items = captured(aedat4)
    assert [item.exposure for item in items if isinstance(item, Frame)] == [4 * MS]
    assert [item for item in items if isinstance(item, ImuSample)] == [
        ImuSample(EPOCH + 5 * MS, (0, -1, 0), (90, 0, 0))
    ]


def test_an_aedat4_file_reads_the_same_on_its_own_clock(aedat4):
    assert_is_the_bench_recording(list(open_recording(aedat4)), START_US * 1000)


def test_data_that_piled_up_while_connecting_is_not_stamped_in_the_future(tmp_path):
    path = tmp_path / "backlog.aedat4"
    writer = dv.io.MonoCameraWriter(str(path), dv.io.MonoCameraWriter.EventOnlyConfig("bench", (64, 48)))
    batch = dv.EventStore()
    for us in range(0, 3_000_000, 100):  # Three of the writer's packets.
        batch.push_back(START_US + us, 1, 1, True)
    writer.writeEvents(batch)
    del writer
    assert max(item.t[-1] for item in captured(path) if isinstance(item, Events)) == EPOCH + 9 * MS


def test_the_background_filter_drops_lone_events(aedat4):
    items = captured(aedat4, background_filter_ms=2, refractory_filter_ms=1)
    assert [x for item in items if isinstance(item, Events) for x in item.x] == [11]


class CheckedCamera:
    """Stands in for a camera: has the installed class's methods, and checks calls against their signatures."""

    def __init__(self, model, resolution=(346, 260)):
        self.calls = {}
        self._class = getattr(dv.io.camera, model)
        self._answers = {
            "getCameraName": model,
            "getEventResolution": resolution,
            "isFrameStreamAvailable": model == "DAVIS",
        }

    def __getattr__(self, name):
        parameters = re.findall(r", \w+: ([\w.]+)", getattr(self._class, name).__doc__.partition(") ->")[0])

        def call(*values):
            given = [{"int": "SupportsInt"}.get(type(value).__name__, type(value).__name__) for value in values]
            assert given == [parameter.rpartition(".")[2] for parameter in parameters]
            self.calls[name] = values
            return self._answers.get(name)

        return call


@pytest.mark.parametrize(("chip", "resolution"), [("Davis346", (346, 260)), ("Davis240", (240, 180))])
def test_davis_settings_fit_the_installed_signatures(chip, resolution):
    camera = CheckedCamera("DAVIS", resolution)
    connection.configure(camera, CameraSettings(exposure_ms=2.5, frame_rate=10, triggers=True, biases=("On=5:255",)))
    assert camera.calls["setAutoExposure"] == (False,)
    assert camera.calls["setExposureDuration"] == (timedelta(microseconds=2500),)
    assert camera.calls["setFrameInterval"] == (timedelta(milliseconds=100),)
    assert camera.calls["setDetectorRunning"] == (True,)
    assert camera.calls[f"set{chip}BiasCoarseFine"] == (getattr(dv.io.camera.DAVIS, f"{chip}BiasCF").On, 5, 255)


def test_dvxplorer_settings_fit_the_installed_signatures():
    camera = CheckedCamera("DVXplorer")
    connection.configure(camera, CameraSettings(triggers=True, biases=("On=9", "Off=7")))
    assert (camera.calls["setContrastThresholdOn"], camera.calls["setContrastThresholdOff"]) == ((9,), (7,))


@pytest.mark.parametrize("model", ["DAVIS", "DVXplorer", "DVXplorerM"])
def test_cameras_have_the_methods_that_the_read_loop_uses_on_files(model):
    used = re.findall(
        r"\b((?:getNext|is)\w+|get\w+Resolution)\(\)", Path(sys.modules[Capture.__module__].__file__).read_text()
    )
    assert len(used) >= 8
    assert all(hasattr(getattr(dv.io.camera, model), method) for method in used)


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("DVXplorer", {"exposure_ms": 1}, "no setting for exposure"),
        ("DAVIS", {"biases": ("On=9",)}, "no setting for the bias On=9"),
        ("DAVIS", {"biases": ("Loud=1:1",)}, "Choose from"),
        ("DAVIS", {"biases": ("On=9:1",)}, "0 to 7"),
    ],
)
def test_a_setting_the_camera_lacks_is_refused(model, settings, cause):
    with pytest.raises(InputError, match=cause):
        connection.configure(CheckedCamera(model), CameraSettings(**settings))


def test_cameras_are_chosen_by_serial_and_never_guessed(monkeypatch):
    opened = []
    monkeypatch.setattr(dv.io.camera, "discover", lambda: [SimpleNamespace(serialNumber=s) for s in ("A1", "B2")])
    monkeypatch.setattr(dv.io.camera, "open", lambda serial: opened.append(serial) or CheckedCamera("DAVIS"))
    connection.connect(CameraSettings(serial="B2"))
    assert opened == ["B2"]
    with pytest.raises(InputError, match="A1, B2"):
        connection.connect(CameraSettings())
    with pytest.raises(connection.CameraUnavailable, match="serial C3"):
        connection.connect(CameraSettings(serial="C3"))


def test_a_camera_closed_to_this_user_gets_the_udev_rule(tmp_path):
    device, node = tmp_path / "sys/bus/usb/devices/2-1", tmp_path / "dev/bus/usb/002/007"
    device.mkdir(parents=True)
    for name, value in (("idVendor", "152a"), ("idProduct", "8750"), ("busnum", 2), ("devnum", 7)):
        (device / name).write_text(f"{value}\n")
    assert connection.lacking_permission(tmp_path) is None  # An audio converter.
    (device / "idProduct").write_text("841a\n")
    assert re.search("permission.*002/007.*udev", connection.lacking_permission(tmp_path))
    node.parent.mkdir(parents=True)
    node.touch()
    assert connection.lacking_permission(tmp_path) is None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_frames_stop_and_resume_when_the_source_is_killed_and_restarted(ros, tmp_path):
    from sensor_msgs.msg import Image, Imu
    from support.ros_bench import stamp

    ports = free_port(), free_port(), free_port()
    began = time.time_ns()
    serve = sys.executable, SUPPORT / "dv_server.py", *ports
    server = ros.start(*serve)
    frames = ros.listen(Image, "/evcolor/rgb")
    address = ",".join(f"127.0.0.1:{port}" for port in ports)
    graph = ros.graph(address=address, frame_id="front", record=tmp_path / "live.mcap")
    imu = ros.listen(Imu, "/evcolor/camera/imu")
    ros.until(lambda: len(frames) >= 10 and imu)
    assert {frames[-1].header.frame_id, imu[-1].header.frame_id} == {"front"}
    assert (imu[-1].linear_acceleration.y, imu[-1].angular_velocity.x) == pytest.approx((-9.80665, np.pi / 2))
    assert began < stamp(imu[-1]) < time.time_ns()

    server.child.kill()
    ros.until(lambda: "Nothing is streaming" in ros.says("camera") and "Nothing is arriving" in ros.says("synthesis"))
    before = len(frames)
    restarted = time.time_ns()
    ros.pause(1)
    assert len(frames) == before

    ros.start(*serve)
    ros.until(lambda: len(frames) >= before + 10 and "Streaming" in ros.says("camera"))
    assert graph.interrupt() == 0
    stamps = [stamp(frame) for frame in frames]
    assert stamps == sorted(set(stamps))
    assert began < stamps[0] < restarted < stamps[before] < time.time_ns()
    recorded = Drive.of(open_recording(tmp_path / "live.mcap"))
    assert recorded.frames[0].t < restarted < recorded.frames[-1].t
