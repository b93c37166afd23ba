"""The state of synthesis at one instant."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.denoising import TemporalAverage
from evcolor_ros.synthesis.events.activity import ActivityMask
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.registered_keyframe import RegisteredKeyframe


@dataclass(frozen=True, eq=False)
class Keyframe:
    t: Nanoseconds
    image: Image
    """As the event camera sees it: (H, W) or (H, W, 3)."""
    registered: RegisteredKeyframe | None = None
    """The original, if it is another camera's or the sensor is binned."""
    exposure: Nanoseconds | None = None
    """If the source states it."""


@dataclass(frozen=True, eq=False)
class SynthesisState:
    """Synthesis at a key-frame or at a commit after it. `stepper.StreamState` holds it beside restoration's state.

    It is a function of the data stamped up to `t`, and never changes.
    """

    t: Nanoseconds
    keyframe: Keyframe
    recent_keyframes: tuple[Tensor, ...]
    """Those that the background is made of, oldest first: uint8 (1, C, H, W)."""
    average: TemporalAverage
    """The key-frame that the method starts from: with less noise, if the camera is fixed."""
    check: KeyframeCheck
    sensor: SensorModel
    context: KeyframeContext
    recurrent: Any
    """The method's own state."""
    activity: ActivityMask
    cumulative_bins: Floats | None = None
    """The first CUMULATIVE_BINS, counted up to `t`. None at the key-frame itself."""
    noise: Floats | None = None
    """The part of `cumulative_bins` that is kept from the method, if any is."""
