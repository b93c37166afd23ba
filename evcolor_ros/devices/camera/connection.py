"""Finding, opening and setting up an iniVation camera, through dv-processing."""

import os
import re
from datetime import timedelta
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import dv_processing as dv

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.devices.camera.settings import CameraSettings

# iniVation shares its USB vendor number with other makers, of audio converters for example.
_VENDOR = "152a"
_PRODUCTS = "84[0-1]?"
_UDEV_RULE = (
    f'SUBSYSTEM=="usb", ATTR{{idVendor}}=="{_VENDOR}", ATTR{{idProduct}}=="{_PRODUCTS}", MODE="0660", GROUP="plugdev"'
)
_BATCH_INTERVAL = timedelta(milliseconds=5)  # Half of one of the windows in which events are published.
_MAX_MESSAGE_LENGTH = 200


class CameraUnavailable(Exception):
    """Says why. Trying again later may work."""


def connect(settings: CameraSettings) -> list[Any]:
    """dv-processing inputs: one camera, or one reader for each network stream."""
    if settings.address:
        return [_open_stream(address) for address in settings.address]
    found = attached_serials()
    chosen = [serial for serial in found if settings.serial in (None, serial)]
    if not chosen:
        attached = f" Attached: {', '.join(found)}." if found else ""
        wanted = f"with serial {settings.serial} " if settings.serial else ""
        raise CameraUnavailable(lacking_permission() or f"No iniVation camera {wanted}is attached.{attached}")
    require(len(chosen) == 1, f"Several cameras are attached: {', '.join(chosen)}. Choose one with serial:=.")
    try:
        camera = dv.io.camera.open(chosen[0])
        configure(camera, settings)
    except (RuntimeError, IndexError) as error:
        raise CameraUnavailable(
            lacking_permission() or f"Camera {chosen[0]} does not open: {short_message(error)}"
        ) from error
    return [camera]


def attached_serials() -> list[str]:
    return [device.serialNumber for device in dv.io.camera.discover() if device.serialNumber]


def configure(camera: Any, settings: CameraSettings) -> None:
    """Each model has other methods, so a setting that this one lacks is refused by name."""

    def call(setting: str, method: str, *values: object) -> None:
        require(hasattr(camera, method), f"A {camera.getCameraName()} has no setting for {setting}.")
        getattr(camera, method)(*values)

    camera.setTimeInterval(_BATCH_INTERVAL)
    if camera.isFrameStreamAvailable() and not settings.frames:
        call("frames", "setFramesRunning", False)
    if camera.isFrameStreamAvailable() or settings.exposure_ms:
        call("exposure", "setAutoExposure", not settings.exposure_ms)
    if settings.exposure_ms:
        call("exposure", "setExposureDuration", timedelta(milliseconds=settings.exposure_ms))
    if settings.frame_rate:
        call("frame rate", "setFrameInterval", timedelta(seconds=1 / settings.frame_rate))
    if settings.triggers:
        for method in ("setDetectorRisingEdges", "setDetectorFallingEdges", "setDetectorRunning"):
            call("triggers", method, True)
    for bias in settings.biases:
        call(f"the bias {bias}", *_bias_call(camera, bias))


def lacking_permission(root: Path = Path("/")) -> str | None:
    """How to get at a camera that is plugged in but closed to this user, if there is one."""
    for vendor in root.glob("sys/bus/usb/devices/*/idVendor"):
        if vendor.read_text().strip() != _VENDOR:
            continue
        if not fnmatch(vendor.with_name("idProduct").read_text().strip(), _PRODUCTS):
            continue
        bus = int(vendor.with_name("busnum").read_text())
        number = int(vendor.with_name("devnum").read_text())
        device = root / f"dev/bus/usb/{bus:03d}/{number:03d}"
        if not os.access(device, os.R_OK | os.W_OK):
            return (
                f"A camera is attached, but there is no permission to open {device}. Put '{_UDEV_RULE}' in "
                "/etc/udev/rules.d/65-inivation.rules, join the group plugdev, and plug it in again."
            )
    return None


def short_message(error: Exception) -> str:
    """dv-processing appends a stack trace to its messages."""
    return " ".join(str(error).partition("Stacktrace")[0].split())[-_MAX_MESSAGE_LENGTH:]


def _open_stream(address: str) -> Any:
    host, _, port = address.rpartition(":")
    require(host and port.isdecimal() and int(port) < 65536, f"The camera address {address!r} is not IP:PORT.")
    try:
        return dv.io.NetworkReader(host, int(port))
    except RuntimeError as error:
        raise CameraUnavailable(f"Nothing is streaming at {address}.") from error


def _bias_call(camera: Any, bias: str) -> tuple[Any, ...]:
    """The name of the method that sets `bias`, and its arguments."""
    parts = re.fullmatch(r"(\w+)=(\d+)(?::(\d+))?", bias)
    if parts is None:
        raise InputError(f"The bias {bias!r} is neither NAME=COARSE:FINE nor On=N or Off=N.")
    name, coarse, fine = parts.groups()
    if fine is None:  # A DVXplorer has a single number for each threshold.
        return f"setContrastThreshold{name}", int(coarse)
    model = "Davis240" if camera.getEventResolution()[0] == 240 else "Davis346"
    names = getattr(dv.io.camera.DAVIS, f"{model}BiasCF").__members__
    require(name in names, f"There is no bias {name}. Choose from {', '.join(names)}.")
    require(int(coarse) <= 7 and int(fine) <= 255, f"In the bias {bias}, coarse takes 0 to 7 and fine 0 to 255.")
    return f"set{model}BiasCoarseFine", names[name], int(coarse), int(fine)
