"""The state of synthesis at one instant, and the picture that follows from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.registration.reprojection import RegisteredKeyframe
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.events.noise_gate import ActivityMask
from evcolor_ros.synthesis.events.representation import NET
from evcolor_ros.synthesis.exact import with_exact_brightness
from evcolor_ros.synthesis.guard import guarded
from evcolor_ros.synthesis.models.base import KeyframeContext, Method
from evcolor_ros.synthesis.models.image_ops import enlarge, to_uint8


@dataclass(frozen=True, eq=False)
class Keyframe:
    t: Nanoseconds
    image: Image
    """As the event camera sees it."""
    rig: RegisteredKeyframe | None

    def paint(self) -> tuple[Image, Tensor]:
        """As `Advance.paint`, for the key-frame's own instant."""
        return as_rgb(self.rig.full if self.rig else self.image).copy(), torch.full(self.image.shape[:2], -torch.inf)


@dataclass(frozen=True)
class State:
    """A function of the data stamped up to `t`, which is a whole number of steps after the key-frame."""

    t: Nanoseconds
    keyframe: Keyframe
    recent_keyframes: tuple[Tensor, ...]
    knowledge: SensorModel
    anchor: KeyframeContext
    memory: Any
    stirring: ActivityMask
    running: Floats | None
    """The event planes that began at or before the key-frame, up to `t`. None at the key-frame itself."""
    noise: Floats | None = None
    """The part of `running` that is kept from the method, if any is."""


@dataclass(frozen=True, eq=False)
class Advance:
    """At most a step from `state`, with its events counted. What remains needs nothing that can change."""

    method: Method
    state: State
    counts: Tensor
    step: Callable[[], Any]
    """Runs the method, once. It gives None if nothing has stirred since the key-frame."""
    stirring: ActivityMask
    size: tuple[int, int]

    @torch.inference_mode()
    def paint(self) -> tuple[Image, Tensor]:
        """The RGB picture, and the logarithm of the error expected at each pixel."""
        light, log_error, flow = self._light()
        visible = 0, slice(None), slice(self.size[1]), slice(self.size[0])
        image = np.ascontiguousarray(to_uint8(light)[visible].permute(1, 2, 0).cpu().numpy())
        if rig := self.state.keyframe.rig:
            planes = (light.new_zeros(1, 2, *light.shape[2:]) if flow is None else flow)[visible].cpu().numpy()
            image = rig.updated(image, np.asarray(cv2.merge(list(planes)), np.float32))
        return image, log_error[visible][0]

    def _light(self) -> tuple[Tensor, Tensor, Tensor | None]:
        method, state, step, anchor = self.method, self.state, self.step(), self.state.anchor
        if step is None:
            return anchor.key, torch.full_like(anchor.log_key, -6.0), None
        light, log_error = method.paint(anchor, step)
        flow = method.flow(step) if state.keyframe.rig else None
        flow = None if flow is None else enlarge(flow, 4)
        if method.ignores_noise:
            steps = (state.t - state.keyframe.t) // method.step_length
            light, flow = guarded(light, log_error, flow, anchor, self.stirring, steps)
            exactness, threshold = state.knowledge.exactness
            if exactness:
                change = threshold * self.counts[:, NET, None]
                light = light.lerp(with_exact_brightness(light, anchor, change), exactness)
        return light, log_error, flow
