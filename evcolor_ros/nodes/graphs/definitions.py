"""Each graph as a list of nodes. The launch files and `evcolor run` both start these."""

import json
import posixpath
import tempfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evcolor_ros.codecs.topic_names import EVENTS, OTHER_FRAMES, info_beside
from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import build_settings
from evcolor_ros.core.time.schedule import MAX_RATE, MIN_RATE
from evcolor_ros.nodes.common.settings import STEREO_SIDES
from evcolor_ros.nodes.graphs.arguments import FlickerArguments, SourceArguments, SynthesisArguments

_PLAYBACK_ARGUMENTS = "loop", "speed", "clock", "start_offset", "playback_duration", "start_paused", "other_topics"


@dataclass(frozen=True, eq=False)
class NodeSpec:
    executable: str
    namespace: str
    """Relative, unless the user gave an absolute one."""
    parameters: Mapping[str, object]
    params_file: Path | None
    max_respawns: int

    @property
    def name(self) -> str:
        return posixpath.join(self.namespace, self.executable)

    def parameter_arguments(self) -> list[str]:
        """What follows `--ros-args`, apart from the namespace."""
        words = ["--params-file", str(self.params_file)] if self.params_file else []
        for name, value in self.parameters.items():
            # ROS reads the value as YAML, which JSON's quoting keeps as it is.
            words += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
        return words


class _Source(NamedTuple):
    """The nodes that supply the data, and the topics for the other nodes to follow. None lets them search."""

    nodes: list[NodeSpec]
    events: str | None
    keyframes: str | None


def car_synthesis(arguments: SynthesisArguments) -> list[NodeSpec]:
    is_registered = arguments.registration is not None
    if arguments.stereo:
        require(_is_replay(arguments), "stereo:=true plays a recording. For live cameras, launch once for each.")
        require(not is_registered, "stereo:=true takes each camera's own frames. Leave out registration.")
        require(not arguments.record, "stereo:=true cannot be recorded. `evcolor convert` copies both cameras.")
    player_parameters: dict[str, object] = {
        "other_camera": is_registered,
        "needs_frames": is_registered or arguments.restore is False or arguments.method not in (None, "network"),
        "own_frames_only": not is_registered,
        "stereo": arguments.stereo,
    }
    if arguments.rate and MIN_RATE <= arguments.rate <= MAX_RATE:
        player_parameters["step_duration"] = 1 / arguments.rate
    source = _source(arguments, "synthesis", player_parameters=player_parameters)
    topics = {"events": source.events, "keyframes": source.keyframes, "bit_depth": arguments.bit_depth}
    settings = _pick(
        arguments,
        "rate",
        "keyframe_every",
        "restore",
        "registration",
        "weights",
        "method",
        "device",
        "threads",
        "frame_id",
    )

    per_camera = [_node("synthesis", arguments, **topics, **settings)]
    if arguments.accumulator:
        rates = arguments.event_rates
        per_camera.append(
            _node("accumulator", arguments, events=source.events, rates=rates, frame_id=arguments.frame_id)
        )
    if arguments.stereo:
        per_camera = [
            replace(node, namespace=posixpath.join(node.namespace, side))
            for side in STEREO_SIDES
            for node in per_camera
        ]
    nodes = [*source.nodes, *per_camera]
    if arguments.record:
        nodes.append(_node("recorder", arguments, **topics, out=arguments.record, other_camera=is_registered))
    return nodes


def record(arguments: SourceArguments) -> list[NodeSpec]:
    require(arguments.record, "Say where to record to, with record:=FILE.mcap.")
    source = _source(arguments, "recorder")
    topics = {"events": source.events, "keyframes": source.keyframes, "bit_depth": arguments.bit_depth}
    return [*source.nodes, _node("recorder", arguments, **topics, out=arguments.record)]


def flicker_capture(arguments: FlickerArguments) -> list[NodeSpec]:
    if arguments.source == "sim":
        require(
            not (arguments.port or arguments.light),
            "With source:=sim the light is simulated too. Leave out port and light.",
        )
        port = Path(tempfile.gettempdir(), f"evcolor-light-{uuid.uuid4()}")
        arguments = replace(arguments, port=str(port))
        stage = _node("stage", arguments, **_pick(arguments, "port", "scene", "readout_rate", "event_format"))
        source = _Source([replace(stage, max_respawns=0)], EVENTS, None)
    else:
        camera_parameters = {"frames": False, "calibration": arguments.lens, **_pick(arguments, "biases", "triggers")}
        source = _source(arguments, "reconstruction", camera_parameters=camera_parameters)

    rig = _pick(arguments, "pattern", "calibration", "readout_rate")
    settings = _pick(arguments, "reference", "snapshots", "frame_id", "threads")
    nodes = [*source.nodes, _node("reconstruction", arguments, events=source.events, **rig, **settings)]

    drives_light = arguments.port or arguments.light or arguments.start or arguments.source in (None, "camera")
    if drives_light:
        may_have_port = arguments.port or arguments.light == "screen" or arguments.params_file
        require(may_have_port, "Name the light's serial port, such as port:=/dev/ttyACM0.")
        light = _pick(arguments, "light", "port", "leds", "start", "duration", "threshold")
        camera_info = source.events and info_beside(source.events)
        nodes.append(_node("flicker_controller", arguments, camera_info=camera_info, **rig, **light))
    if arguments.record:
        topics = {"events": source.events, "keyframes": arguments.reference}
        nodes.append(_node("recorder", arguments, **topics, out=arguments.record))
    return nodes


def demo(source: Path, rate: float, out: Path, hazards: bool = False) -> list[NodeSpec]:
    arguments = SynthesisArguments(source=str(source.absolute()), rate=rate, keyframe_every=6, accumulator=False)
    return [*car_synthesis(arguments), _node("demo", arguments, out=out, hazards=hazards)]


GRAPHS: dict[str, tuple[type[SourceArguments], Callable[[Any], list[NodeSpec]]]] = {
    "car_synthesis": (SynthesisArguments, car_synthesis),
    "flicker_capture": (FlickerArguments, flicker_capture),
    "record": (SourceArguments, record),
}


def build(graph: str, arguments: Mapping[str, str]) -> list[NodeSpec]:
    kind, make_nodes = GRAPHS[graph]
    return make_nodes(build_settings(kind, arguments))


def _is_replay(arguments: SourceArguments) -> bool:
    """Whether the player is the source. The simulated flicker rig is live: it responds to the light."""
    if arguments.source == "sim":
        return not isinstance(arguments, FlickerArguments)
    return arguments.source not in (None, "topics", "camera")


def _source(
    arguments: SourceArguments,
    consumer: str,
    player_parameters: Mapping[str, object] | None = None,
    camera_parameters: Mapping[str, object] | None = None,
) -> _Source:
    """`consumer` is the node for which playback waits."""
    if _is_replay(arguments):
        return _player_source(arguments, consumer, player_parameters or {})
    if arguments.source == "topics" or (arguments.source is None and arguments.events):
        return _Source([], arguments.events, arguments.keyframes)
    # With no source named, the camera node stands by while another driver publishes events.
    is_named = arguments.source == "camera" or bool(arguments.serial or arguments.address)
    settings = _pick(arguments, "serial", "address", "calibration", "event_format", "frame_id", "bit_depth")
    camera = _node("camera", arguments, standby=not is_named, **(settings | dict(camera_parameters or {})))
    return _Source([camera], EVENTS if is_named else None, arguments.keyframes)


def _player_source(arguments: SourceArguments, consumer: str, parameters: Mapping[str, object]) -> _Source:
    path = str(arguments.source)
    require(path == "sim" or Path(path).expanduser().exists(), f"{path}: no such file or folder.")
    player = _node(
        "player",
        arguments,
        events_topic=arguments.events,
        keyframes_topic=arguments.keyframes,
        wait_for=sorted({consumer, "recorder"} if arguments.record else {consumer}),
        **_pick(arguments, "source", "event_format", "bit_depth", *_PLAYBACK_ARGUMENTS),
        **parameters,
    )
    return _Source([player], EVENTS, OTHER_FRAMES if parameters.get("other_camera") else None)


def _pick(arguments: SourceArguments, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _node(executable: str, arguments: SourceArguments, **parameters: object) -> NodeSpec:
    parameters["use_sim_time"] = arguments.use_sim_time
    return NodeSpec(
        executable,
        arguments.namespace.rstrip("/") or arguments.namespace,
        {name: value for name, value in parameters.items() if value is not None},
        arguments.params_file,
        # A recording would play on while the node restarts, so there a crash is a failure.
        max_respawns=0 if _is_replay(arguments) else arguments.max_respawns,
    )
