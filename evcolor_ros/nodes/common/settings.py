"""Settings that both a node and the launch arguments refer to. Importing this is quick and needs no ROS."""

from dataclasses import dataclass
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.time.schedule import require_rate

STEREO_SIDES = "left", "right"

RESPAWN_VARIABLE = "EVCOLOR_RESPAWNED"
"""Set in the environment of a node that was started again after a crash."""


@dataclass(frozen=True)
class RobotSettings:
    robot_namespace: str = "/"
    """Keeps robots apart: topics are searched for only below it, and a recording's other topics are put below it."""


@dataclass(frozen=True)
class EventOutputSettings:
    event_format: Literal["cloud", "event_packet"] = "cloud"
    """How events are published. `cloud` needs no message package; `event_packet` is event_camera_msgs/EventPacket."""


@dataclass(frozen=True)
class AccumulatorSettings:
    rates: tuple[float, ...] = (20.0,)
    """Event frames per second, each from 0.001 to 10000. Each rate has its own topics, under event_frames/hzRATE."""
    frame_id: str = "camera"
    """The frame_id of the event frames."""

    def __post_init__(self) -> None:
        require(self.rates, "The accumulator needs at least one rate.")
        for rate in self.rates:
            require_rate(rate)


@dataclass(frozen=True)
class PlayerSettings:
    source: str = ""
    """A recording, or `sim`."""
    loop: bool = False
    """Play the recording again and again."""
    speed: float = ranged(1.0, 0.001, 1000)
    """Playback speed. 1 is real time."""
    clock: bool = False
    """Publish the recording's time on /clock."""
    start_paused: bool = False
    """Wait for the service player/resume or player/step."""
    step_duration: float = ranged(0.05, 0.0001, 1000)
    """How many seconds of the recording the service player/step plays."""
    stereo: bool = False
    """Play both cameras, into left/ and right/."""
    other_topics: bool = True
    """Publish the recording's other topics too, such as IMU, lidar and TF."""
    subscribers: int = ranged(1, 0, 1000)
    """Hold playback until the events have this many subscribers."""
    wait_for: tuple[str, ...] = ()
    """Hold playback until the nodes of these names subscribe to the events."""
    other_camera: bool = False
    """The frames are a separate camera's."""
    needs_frames: bool = False
    """Refuse a recording that has no frames."""
    own_frames_only: bool = False
    """Refuse a recording whose frames are not of the event camera's size."""

    def __post_init__(self) -> None:
        require(self.source, "There is nothing to play. Set the parameter source to a recording, or to sim.")
        require_ranges(self)


@dataclass(frozen=True)
class SynthesisNodeSettings:
    max_keyframe_age: float = ranged(2.0, 0, 86_400)
    """With restore off, output stops when the last key-frame is older than this many seconds. 0 lifts the limit."""
    frame_id: str | None = None
    """The frame_id of the output. By default, that of the key-frames."""

    def __post_init__(self) -> None:
        require_ranges(self)
