"""The arguments of the launch files and of `evcolor run`.

An argument that is left out is None here. It then sets no parameter, so that `params_file` can.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import require_apart, require_free
from evcolor_ros.devices.light.settings import LightName, LightSettings
from evcolor_ros.flicker.settings import Readout
from evcolor_ros.nodes.common.flicker_settings import ControllerSettings, SnapshotSettings
from evcolor_ros.nodes.common.process_tuning import ThreadConfig
from evcolor_ros.nodes.common.settings import AccumulatorSettings, EventOutputSettings, PlayerSettings
from evcolor_ros.synthesis.settings import MethodName, SynthesisSettings


def _parameter(description: str, node_default: object = "") -> Any:
    """An argument that sets a parameter. `node_default` is what the node uses without it, for `--show-args`."""
    return field(default=None, metadata={"description": description, "default": node_default})


def _option(description: str, default: object) -> Any:
    """An argument that shapes the graph itself."""
    return field(default=default, metadata={"description": description, "default": default})


@dataclass(frozen=True)
class SourceArguments:
    source: str | None = _parameter("A recording's path, camera, sim or topics. Empty takes topics, else a camera.")
    events: str | None = _parameter("The event topic, live or in the recording. Empty finds it by its type.")
    keyframes: str | None = _parameter("The image topic, live or in the recording. Empty takes the events' neighbour.")
    bit_depth: int | None = _parameter("How many bits of 16-bit frames are in use, 8 to 16. Empty detects it.")

    loop: bool | None = _parameter("Play the recording again and again.", PlayerSettings.loop)
    speed: float | None = _parameter("Playback speed, 0.001 to 1000.", PlayerSettings.speed)
    clock: bool | None = _parameter("Publish the recording's time on /clock.", PlayerSettings.clock)
    start_offset: float | None = _parameter("Start this many seconds into the recording.", 0.0)
    playback_duration: float | None = _parameter("Play this many seconds. Empty plays to the end.")
    start_paused: bool | None = _parameter("Wait for player/resume or player/step.", PlayerSettings.start_paused)
    other_topics: bool | None = _parameter(
        "Publish the recording's other topics too, such as IMU, lidar and TF.", PlayerSettings.other_topics
    )

    serial: str | None = _parameter("The camera to open, if several are attached.")
    address: str | None = _parameter("Instead of USB: dv-processing streams as IP:PORT,IP:PORT, events first.")
    calibration: Path | None = _parameter("The camera's camera_info YAML file.")
    frame_id: str | None = _parameter("The frame_id of the output. Empty keeps the source's.")
    event_format: Literal["cloud", "event_packet"] | None = _parameter(
        "How events are published: cloud or event_packet.", EventOutputSettings.event_format
    )
    record: Path | None = _parameter("Record the events and frames to this .mcap file or bag folder.")

    namespace: str = _option("The namespace of the nodes and their topics, below any that is pushed.", "evcolor")
    use_sim_time: bool | None = _parameter("Take ROS time from /clock.", False)
    params_file: Path | None = _parameter("A ROS parameter file for the nodes. Arguments win over it.")
    max_respawns: int = _option("On a live source, restart a crashed node up to this often in ten minutes.", 3)

    def __post_init__(self) -> None:
        is_valid = re.fullmatch(r"/?|(/?[A-Za-z_]\w*)(/[A-Za-z_]\w*)*/?", self.namespace, re.ASCII)
        require(is_valid, f"{self.namespace!r} is not a valid namespace. Use letters, digits, _ and /.")
        require(self.max_respawns >= 0, "max_respawns cannot be negative.")
        if self.params_file:
            _require_parameter_file(self.params_file)
        if self.record:
            require_free(self.record, overwrite=False)
        if self.record and self.source:
            require_apart(Path(self.source), self.record)


@dataclass(frozen=True)
class SynthesisArguments(SourceArguments):
    rate: float | None = _parameter(
        "Output frames per second, up to 10000. 0 follows the camera's frames.", SynthesisSettings.rate
    )
    keyframe_every: int | None = _parameter(
        "Use every Nth camera frame as a key-frame.", SynthesisSettings.keyframe_every
    )
    restore: bool | None = _parameter(
        "Show the scene even where the frames are blurred, clipped, dark or absent.", SynthesisSettings.restore
    )
    registration: Path | None = _parameter("The file from `evcolor register`, for key-frames from another camera.")
    weights: Path | None = _parameter("Weights from `evcolor train`. Empty takes the shipped ones.")
    method: MethodName | None = _parameter(
        "network, generator, hold, integration or complementary.", SynthesisSettings.method
    )
    device: str | None = _parameter("Where the network runs: auto, cpu or cuda.", SynthesisSettings.device)
    threads: int | None = _parameter("CPU threads. 0 takes half the cores, up to four.", ThreadConfig.threads)
    stereo: bool = _option("Play both cameras of a recording, into left/ and right/.", False)
    accumulator: bool = _option("Start the accumulator, which publishes event frames.", True)
    event_rates: str | None = _parameter("The accumulator's rates, such as 20,100.", AccumulatorSettings.rates)


@dataclass(frozen=True)
class FlickerArguments(SourceArguments):
    calibration: Path | None = _parameter("The colour calibration to use, or for the calibrate service to make.")
    lens: Path | None = _parameter("The camera's camera_info YAML file.")
    light: LightName | None = _parameter("arduino, adalight or screen.", LightSettings.light)
    port: str | None = _parameter("The light's serial port.")
    leds: int | None = _parameter("How many LEDs an Adalight device has.", LightSettings.leds)
    pattern: str | None = _parameter("A YAML file, fast, medium, slow or paper. Empty takes the fastest that fits.")
    start: bool | None = _parameter(
        "Start the light at once. Flashing light can cause seizures.", ControllerSettings.start
    )
    duration: float | None = _parameter(
        "How many seconds a start lasts. 0 is until stopped.", ControllerSettings.duration
    )
    threshold: float | None = _parameter(
        "The sensor's contrast threshold. It only picks the first pattern.", ControllerSettings.threshold
    )
    readout_rate: float | None = _parameter(
        "The sensor's most events per second. 0 judges by its size.", Readout.readout_rate
    )
    biases: str | None = _parameter("The camera's biases, such as On=5:255,Off=4:0.")
    triggers: bool | None = _parameter("The light's sync pin is wired to the camera's trigger input.", False)
    reference: str | None = _parameter("The image topic of a colour camera, for photos to calibrate against.")
    snapshots: Path | None = _parameter("The folder for snapshots.", SnapshotSettings.snapshots)
    scene: Path | None = _parameter("With source:=sim, a picture to look at instead of a ColorChecker.")
    threads: int | None = _parameter("CPU threads. 0 takes half the cores, up to four.", ThreadConfig.threads)


def _require_parameter_file(path: Path) -> None:
    """Have ROS's own parser read the file now, so that a fault is reported once and not by every node."""
    require(path.is_file(), f"{path} does not exist.")
    from rclpy.utilities import remove_ros_args

    try:
        remove_ros_args(["evcolor", "--ros-args", "--params-file", str(path)])
    except RuntimeError as error:
        # rcl puts its own words before the parser's, and a place in its source after them.
        reason = str(error).rpartition("Error: ")[2].partition(", at ")[0]
        reason = " ".join(reason.split()).rstrip(".")
        raise InputError(
            f"{path} is not a ROS parameter file: {reason}. config/car_synthesis.yaml shows the layout."
        ) from error
