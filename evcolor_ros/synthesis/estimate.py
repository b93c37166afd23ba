"""From a step's result to the image that users get, with its confidence."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.events.noise_gate import gate_output
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.image_ops import upsample
from evcolor_ros.synthesis.state import Keyframe
from evcolor_ros.synthesis.step import StepResult

_ERROR_SCALE = 0.1
"""The expected error, as a share of full scale, at which confidence is 1 / e."""
_STILL_LOG_ERROR = -6.0
"""Where nothing has changed since the key-frame."""


@dataclass(frozen=True, eq=False)
class Estimate:
    image: Image
    """uint8 (H, W, 3)."""
    _keyframe: Keyframe
    _log_error: Tensor
    """(H, W), as the event camera sees it."""

    @property
    def keyframe_t(self) -> Nanoseconds:
        return self._keyframe.t

    @property
    def confidence(self) -> Floats:
        """For each pixel, exp(-expected error / 0.1), with the error as a share of full scale."""
        confidence = (-self._log_error.exp() / _ERROR_SCALE).exp().cpu().numpy()
        registered = self._keyframe.registered
        return registered.reprojector.to_frames(confidence) if registered else confidence

    @property
    def expected_error(self) -> float:
        """The root mean square over the image, as a share of full scale."""
        return float((2 * self._log_error[::2, ::2]).exp().mean().sqrt())


@torch.inference_mode()
def decode(method: Method, step: StepResult) -> Estimate:
    keyframe = step.start.keyframe
    context = step.start.context
    height, width = keyframe.image.shape[:2]
    if step.output is None:
        image = as_rgb(keyframe.registered.full if keyframe.registered else keyframe.image).copy()
        log_error = -torch.inf if step.t == keyframe.t else _STILL_LOG_ERROR
        return Estimate(image, keyframe, torch.full((height, width), log_error))

    intensity, log_error_map = method.decode(context, step.output)
    flow = method.flow(step.output) if keyframe.registered else None
    if flow is not None:
        flow = upsample(flow, 4)
    if method.gated:
        age = (step.start.t - keyframe.t) // method.step_length
        intensity, flow = gate_output(intensity, log_error_map, flow, context, step.activity, age)

    image = np.ascontiguousarray(method.ops.to_rgb(intensity)[0, :height, :width].cpu().numpy())
    if keyframe.registered:
        planes = np.zeros((2, height, width), np.float32) if flow is None else flow[0, :, :height, :width].cpu().numpy()
        image = keyframe.registered.updated(image, np.asarray(cv2.merge(list(planes)), np.float32))
    return Estimate(image, keyframe, log_error_map[0, 0, :height, :width])
