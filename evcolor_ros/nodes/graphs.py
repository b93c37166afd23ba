"""Each graph as a list of nodes, from typed arguments. The launch files and `evcolor run` both start these."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.output import require_free
from evcolor_ros.core.settings import build_settings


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


@dataclass(frozen=True)
class SynthesisArguments(SourceArguments):
    rate: float | None = _argument("Output frames per second. The default is 20; 0 follows the camera's frames.")
    keyframe_every: int | None = _argument("Use every Nth camera frame as a key-frame.")
    registration: Path | None = _argument("The file from `evcolor register`, for key-frames from another camera.")
    weights: Path | None = _argument("Weights from `evcolor train`.")
    event_rates: str | None = _argument("The rates of the accumulator's event frames, such as 20,100.")


@dataclass(frozen=True)
class NodeSpec:
    executable: str
    ros_arguments: tuple[str, ...]


def car_synthesis(arguments: SynthesisArguments) -> list[NodeSpec]:
    a, registered = arguments, arguments.registration is not None
    sources, events, keyframes = _sources(a, registered, consumers=1 + bool(a.record), needs_frames=True)
    settings = {name: getattr(a, name) for name in ("rate", "keyframe_every", "registration", "weights")}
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


def demo(source: Path, rate: float, out: Path) -> list[NodeSpec]:
    arguments = SynthesisArguments(source=str(source.absolute()), rate=rate, keyframe_every=6)
    return [*car_synthesis(arguments), _node("demo", arguments, out=out)]


GRAPHS: dict[str, tuple[type[SourceArguments], Callable[[Any], list[NodeSpec]]]] = {
    "car_synthesis": (SynthesisArguments, car_synthesis),
    "record": (SourceArguments, record),
}


def build(graph: str, arguments: Mapping[str, str]) -> list[NodeSpec]:
    kind, make = GRAPHS[graph]
    return make(build_settings(kind, arguments))


def _sources(
    a: SourceArguments, registered: bool, consumers: int, needs_frames: bool
) -> tuple[list[NodeSpec], str | None, str | None]:
    """The nodes that supply the data, and the event and image topics for the rest to follow."""
    source = a.source or ("topics" if a.events else "camera" if a.serial or a.address else None)
    if source == "topics":
        return [], a.events, a.keyframes
    if source in ("camera", None):
        settings = {name: getattr(a, name) for name in ("serial", "address", "calibration", "event_format")}
        return [_node("camera", a, standby=source is None, **settings)], source and "camera/events", a.keyframes
    require(source == "sim" or Path(source).expanduser().exists(), f"{source}: no such file or folder.")
    settings = {name: getattr(a, name) for name in ("source", "loop", "speed", "clock", "event_format")}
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
    return [player], "camera/events", "rgb_camera/image_raw" if registered else None


def _node(executable: str, arguments: SourceArguments, **parameters: object) -> NodeSpec:
    words = ["-r", f"__ns:=/{arguments.namespace.strip('/')}"]
    if arguments.params_file:
        words += ["--params-file", str(arguments.params_file)]
    for name, value in parameters.items():
        if value is not None:
            # ROS reads the value as YAML, which JSON's quoting keeps as it is.
            words += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    return NodeSpec(executable, tuple(words))
