"""`evcolor doctor`. Each check returns what it found, or raises what is wrong."""

import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

from evcolor_ros.core.errors import InputError, explain_missing, require
from evcolor_ros.devices.light.settings import LightName, LightSettings

_ROS_MODULES = ("rclpy", "diagnostic_msgs", "rosgraph_msgs", "sensor_msgs", "std_msgs", "std_srvs")
_SPEED_MARGIN = 1.2  # A graph spends time on messages too.
# A little below the rate, so that the frames fall between the key-frames' times, as they do with a real camera.
_TRIAL_RATE_SHARE = 0.95


class _Absent(Exception):
    """What a check looks for is missing, but not everyone needs it. This is no failure."""


def doctor(*, port: str | None = None, light: LightName = "arduino", rate: float = 20.0) -> None:
    """Check ROS, the camera, its USB permission, the light and the speed, and say how to mend each.

    Args:
        port: The light's serial port. No other is opened, and the light stays dark.
        light: What is on that port.
        rate: The frames per second that synthesis should reach at 346x260.
    """
    checks: dict[str, Callable[[], str]] = {
        "ROS": _check_ros,
        "launch": _check_launch,
        "USB": _check_usb,
        "camera": _check_camera,
        "light": partial(_check_light, port, light),
        "speed": partial(_check_speed, rate),
    }
    failed = False
    for name, check in checks.items():
        try:
            verdict, text = "ok", check()
        except _Absent as absent:
            verdict, text = "absent", str(absent)
        except ModuleNotFoundError as error:
            verdict, text = "absent", explain_missing(error)
        except (InputError, ImportError) as error:
            verdict, text = "FAILED", str(error)
            failed = True
        print(f"{name:7}{verdict:8}{text}", flush=True)
    if failed:
        sys.exit(1)


def _check_ros() -> str:
    modules = {name: import_module(name) for name in _ROS_MODULES}
    return f"rclpy is at {modules['rclpy'].__path__[0]}."


def _check_launch() -> str:
    try:
        import_module("launch_ros.actions")
    except ModuleNotFoundError as error:
        raise _Absent("There is no launch_ros. Source ROS 2, or use `evcolor run` for `ros2 launch`.") from error
    return "`ros2 launch` can start the graphs."


def _check_usb() -> str:
    from evcolor_ros.devices.camera.connection import lacking_permission

    advice = lacking_permission()
    if advice is not None:
        raise InputError(advice)
    return "No attached camera lacks permission."


def _check_camera() -> str:
    from evcolor_ros.devices.camera.connection import attached_serials

    serials = attached_serials()
    if not serials:
        raise _Absent("No iniVation camera is attached. For another make, start its driver and use source:=topics.")
    return f"Attached: {', '.join(serials)}."


def _check_light(port: str | None, name: LightName) -> str:
    from serial.tools.list_ports import comports

    from evcolor_ros.devices.light.base import open_light

    if port is None:
        usb = ", ".join(found.device for found in comports() if found.vid) or "none"
        raise _Absent(f"To check a light, name it with --port. USB serial ports: {usb}.")
    light = open_light(LightSettings(name, port))
    try:
        while not light.connect():
            pass  # The board is booting, and each attempt waits for its answer.
    finally:
        light.close()
    return f"Our firmware answers on {port}." if name == "arduino" else f"{port} opens. Such a light need not answer."


def _check_speed(rate: float) -> str:
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.simulation.settings import SimConfig
    from evcolor_ros.synthesis.pipeline import Pipeline
    from evcolor_ros.synthesis.settings import SynthesisSettings
    from evcolor_ros.synthesis.warm_up import warm_up

    settings = SynthesisSettings(rate=_TRIAL_RATE_SHARE * rate, keyframe_every=6)
    drive = open_recording("sim", simulation=SimConfig(seconds=1.0))
    items = list(drive)
    warm_up(settings)
    pipeline = Pipeline(drive.size, settings)
    start = time.perf_counter()
    frames = [output.frame for output in pipeline.run(items)]
    reached = len(frames) / (time.perf_counter() - start)
    found = f"Synthesis can make {reached:.0f} frames a second at 346x260"
    require(
        reached >= _SPEED_MARGIN * rate, f"{found}, too few for {rate:g} Hz. Lower rate or max_pixels, or free a core."
    )
    return f"{found}."
