"""Each graph as a list of nodes, from typed arguments. The launch files and `evcolor run` both start these."""

import json
import re
import tempfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.codecs.topic_names import EVENTS, OTHER_FRAMES, info_beside
from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import require_apart, require_free
from evcolor_ros.core.settings import build_settings
from evcolor_ros.synthesis.settings import MethodName


def _argument(description: str, default: Any = None) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class SourceArguments:
    """An argument that is left out leaves the nodes' parameter alone, so that `params_file` can set it."""

    source: str | None = _argument("A recording's path, camera, sim or topics. By default: topics, else a camera.")
    events: str | None = _argument("The event topic, live or in the recording. By default it is found by type.")
    keyframes: str | None = _argument("The image topic, live or in the recording. By default, beside the events.")
    loop: bool | None = _argument("Play the recording again and again.")
    speed: float | None = _argument("Playback speed. The default is 1.")
    clock: bool | None = _argument("Publish the recording's time on /clock.")
    serial: str | None = _argument("The camera to open, if several are attached.")
    address: str | None = _argument("Instead of USB: dv-processing streams as IP:PORT,IP:PORT, events first.")
    calibration: Path | None = _argument("The camera's camera_info YAML file.")
    event_format: Literal["cloud", "event_packet"] | None = _argument("How we publish events: cloud or event_packet.")
    record: Path | None = _argument("Record the events and frames to this .mcap file or bag folder.")
    namespace: str = _argument("The namespace of the nodes and their topics.", "evcolor")
    params_file: Path | None = _argument("A ROS parameter file for the nodes.")

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"/?|(/?[A-Za-z_]\w*)(/[A-Za-z_]\w*)*/?", self.namespace), "That is not a valid namespace."
        )
        require(not self.params_file or self.params_file.is_file(), f"{self.params_file} does not exist.")
        if self.record:
            require_free(self.record, overwrite=False)
        if self.record and self.source:
            require_apart(Path(self.source), self.record)


@dataclass(frozen=True)
class SynthesisArguments(SourceArguments):
    rate: float | None = _argument("Output frames per second. The default is 20; 0 follows the camera's frames.")
    keyframe_every: int | None = _argument("Use every Nth camera frame as a key-frame.")
    registration: Path | None = _argument("The file from `evcolor register`, for key-frames from another camera.")
    weights: Path | None = _argument("Weights from `evcolor train`.")
    method: MethodName | None = _argument("network, generator, hold, integration or complementary.")
    event_rates: str | None = _argument("The rates of the accumulator's event frames, such as 20,100.")


@dataclass(frozen=True)
class FlickerArguments(SourceArguments):
    calibration: Path | None = _argument("The colour calibration to use, or for the calibrate service to make.")
    lens: Path | None = _argument("The camera's camera_info YAML file.")
    light: Literal["arduino", "adalight", "screen"] | None = _argument("arduino (the default), adalight or screen.")
    port: str | None = _argument("The light's serial port.")
    leds: int | None = _argument("How many LEDs an Adalight device has.")
    pattern: str | None = _argument("A YAML file, fast, medium, slow or paper. By default the fastest that fits.")
    start: bool | None = _argument("Start the light at once. Flashing light can cause seizures.")
    duration: float | None = _argument("How many seconds a start lasts. The default is 60; 0 is until stopped.")
    threshold: float | None = _argument("The sensor's contrast threshold, for choosing the pattern. By default 0.2.")
    readout_rate: float | None = _argument("The sensor's most events per second. By default, judged by its size.")
    biases: str | None = _argument("The camera's biases, such as On=5:255,Off=4:0.")
    triggers: bool | None = _argument("The light's sync pin is wired to the camera's trigger input.")
    reference: str | None = _argument("The image topic of a colour camera, for photos to calibrate against.")
    snapshots: Path | None = _argument("The folder for snapshots.")
    scene: Path | None = _argument("With source:=sim, a picture to look at instead of a ColorChecker.")


@dataclass(frozen=True)
class NodeSpec:
    executable: str
    ros_arguments: tuple[str, ...]


def car_synthesis(arguments: SynthesisArguments) -> list[NodeSpec]:
    a, registered = arguments, arguments.registration is not None
    sources, events, keyframes = _sources(a, registered, consumers=1 + bool(a.record), needs_frames=True)
    settings = _pick(a, "rate", "keyframe_every", "registration", "weights", "method")
    nodes = [
        *sources,
        _node("accumulator", a, events=events, rates=a.event_rates),
        _node("synthesis", a, events=events, keyframes=keyframes, **settings),
    ]
    if a.record:
        nodes.append(_node("recorder", a, events=events, keyframes=keyframes, out=a.record, other_camera=registered))
    return nodes


def record(arguments: SourceArguments) -> list[NodeSpec]:
    require(arguments.record, "Say where to record to, with record:=FILE.mcap.")
    sources, events, keyframes = _sources(arguments, registered=False, consumers=1, needs_frames=False)
    return [*sources, _node("recorder", arguments, events=events, keyframes=keyframes, out=arguments.record)]


def flicker_capture(arguments: FlickerArguments) -> list[NodeSpec]:
    a = arguments
    events: str | None
    if a.source == "sim":
        require(not (a.port or a.light), "With source:=sim the light is simulated too. Leave out port and light.")
        port = Path(tempfile.gettempdir(), f"evcolor-light-{uuid.uuid4()}")
        a = replace(a, port=str(port), threshold=a.threshold or 0.3)
        sources, events = [_node("stage", a, **_pick(a, "port", "scene", "event_format"))], EVENTS
    else:
        camera = {"frames": False, "calibration": a.lens, **_pick(a, "biases", "triggers")}
        sources, events, _ = _sources(a, False, consumers=1 + bool(a.record), needs_frames=False, camera=camera)
    shared = _pick(a, "pattern", "calibration", "readout_rate")
    nodes = [*sources, _node("reconstruction", a, events=events, **shared, **_pick(a, "reference", "snapshots"))]
    if a.port or a.light or a.start or a.source in (None, "camera"):
        require(
            a.port or a.light == "screen" or a.params_file, "Name the light's serial port, such as port:=/dev/ttyACM0."
        )
        own = _pick(a, "light", "port", "leds", "start", "duration", "threshold")
        info = events and info_beside(events)
        nodes.append(_node("flicker_controller", a, camera_info=info, **shared, **own))
    if a.record:
        nodes.append(_node("recorder", a, events=events, keyframes=a.reference, out=a.record))
    return nodes


def demo(source: Path, rate: float, out: Path) -> list[NodeSpec]:
    arguments = SynthesisArguments(source=str(source.absolute()), rate=rate, keyframe_every=6)
    return [*car_synthesis(arguments), _node("demo", arguments, out=out)]


GRAPHS: dict[str, tuple[type[SourceArguments], Callable[[Any], list[NodeSpec]]]] = {
    "car_synthesis": (SynthesisArguments, car_synthesis),
    "flicker_capture": (FlickerArguments, flicker_capture),
    "record": (SourceArguments, record),
}


def build(graph: str, arguments: Mapping[str, str]) -> list[NodeSpec]:
    kind, make = GRAPHS[graph]
    return make(build_settings(kind, arguments))


def _sources(
    a: SourceArguments, registered: bool, consumers: int, needs_frames: bool, camera: Mapping[str, object] | None = None
) -> tuple[list[NodeSpec], str | None, str | None]:
    """The nodes that supply the data, and the event and image topics for the rest to follow."""
    source = a.source or ("topics" if a.events else "camera" if a.serial or a.address else None)
    if source == "topics":
        return [], a.events, a.keyframes
    if source in ("camera", None):
        settings = {**_pick(a, "serial", "address", "calibration", "event_format"), **(camera or {})}
        return [_node("camera", a, standby=source is None, **settings)], source and EVENTS, a.keyframes
    require(source == "sim" or Path(source).expanduser().exists(), f"{source}: no such file or folder.")
    settings = _pick(a, "source", "loop", "speed", "clock", "event_format")
    player = _node(
        "player",
        a,
        events_topic=a.events,
        keyframes_topic=a.keyframes,
        other_camera=registered,
        needs_frames=needs_frames,
        subscribers=consumers,
        **settings,
    )
    return [player], EVENTS, OTHER_FRAMES if registered else None


def _pick(arguments: SourceArguments, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _node(executable: str, arguments: SourceArguments, **parameters: object) -> NodeSpec:
    words = ["-r", f"__ns:=/{arguments.namespace.strip('/')}"]
    if arguments.params_file:
        words += ["--params-file", str(arguments.params_file)]
    for name, value in parameters.items():
        if value is not None:
            # ROS reads the value as YAML, which JSON's quoting keeps as it is.
            words += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    return NodeSpec(executable, tuple(words))
