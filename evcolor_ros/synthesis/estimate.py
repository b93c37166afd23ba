"""From a step's result to the image that users get, with its confidence."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.registration.reprojection import Reprojector
from evcolor_ros.synthesis.calibration.agreement import Verdict
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck
from evcolor_ros.synthesis.events.noise_gate import gate_output
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.image_ops import upsample
from evcolor_ros.synthesis.step import StepResult

_ERROR_SCALE = 0.1
"""The expected error, as a share of full scale, at which confidence is 1 / e."""
_STILL_LOG_ERROR = -6.0
"""Where nothing has changed since the key-frame."""
_HELD_LOG_ERROR = math.log(_ERROR_SCALE)
"""Where the key-frame stands because the events are not of its scene."""

# The network cannot know that its input is wrong, so these factors lower its confidence.
_BLIND_CONFIDENCE = 0.2
_FAULTY_KEYFRAME_CONFIDENCE = 0.3
_DOUBTFUL_CONFIDENCE = 0.6


@dataclass(frozen=True, eq=False)
class Estimate:
    image: Image
    """uint8 (H, W, 3)."""
    keyframe_t: Nanoseconds | None
    """The stamp of the latest key-frame. None if there has been none."""
    _log_error: Tensor
    """(H, W), as the event camera sees it."""
    _reprojector: Reprojector | None = None
    _check: KeyframeCheck | None = None
    """Of the key-frame that the image was made from. None if it was made from events."""
    _is_doubtful: bool = False
    _keyframe_log_error: Tensor | None = None

    def of_restored(self, keyframe_t: Nanoseconds | None, keyframe_log_error: Tensor | None) -> "Estimate":
        """The same, for a key-frame that was made from the camera's of `keyframe_t`, and has errors of its own."""
        return replace(self, keyframe_t=keyframe_t, _keyframe_log_error=keyframe_log_error)

    @property
    def is_restored(self) -> bool:
        """Whether restoration had a part in it, so that it may be better than the camera's own frame."""
        return self._check is None or self._keyframe_log_error is not None

    @property
    def log_error(self) -> Tensor:
        """The logarithm of the error expected at each pixel, as the event camera sees it."""
        if self._keyframe_log_error is None:
            return self._log_error
        return self._keyframe_log_error.maximum(self._log_error.to(self._keyframe_log_error.device))

    @property
    def confidence(self) -> Floats:
        """For each pixel, exp(-expected error / 0.1), and less where the key-frame or the events are faulty."""
        confidence = (-self.log_error.exp() / _ERROR_SCALE).exp().cpu().numpy()
        if self._check:
            blindness = cv2.resize(self._check.blindness, confidence.shape[::-1])
            confidence *= 1 - (1 - _BLIND_CONFIDENCE) * blindness
        if self._check and self._check.fault:
            confidence *= _FAULTY_KEYFRAME_CONFIDENCE
        elif self._is_doubtful:
            confidence *= _DOUBTFUL_CONFIDENCE
        return self._reprojector.to_frames(confidence) if self._reprojector else confidence

    @property
    def expected_error(self) -> float:
        """The root mean square over the image, as a share of full scale."""
        return float((2 * self._log_error[::2, ::2]).exp().mean().sqrt())


@torch.inference_mode()
def decode(method: Method, step: StepResult) -> Estimate:
    keyframe = step.start.keyframe
    context = step.start.context
    check = step.start.check
    is_doubtful = not step.start.sensor.agreement.last_pair_fits
    reprojector = keyframe.registered.reprojector if keyframe.registered else None
    height, width = keyframe.image.shape[:2]
    if step.output is None:
        image = as_rgb(keyframe.registered.full if keyframe.registered else keyframe.image).copy()
        log_error = torch.full((height, width), _keyframe_log_error(step))
        return Estimate(image, keyframe.t, log_error, reprojector, check, is_doubtful)

    intensity, log_error = method.decode(context, step.output)
    flow = method.flow(step.output) if keyframe.registered else None
    if flow is not None:
        flow = upsample(flow, 4)
    if method.gated:
        age = (step.start.t - keyframe.t) // method.step_length
        intensity, flow = gate_output(intensity, log_error, flow, context, step.activity, age)

    image = np.ascontiguousarray(method.ops.to_rgb(intensity)[0, :height, :width].cpu().numpy())
    if keyframe.registered:
        planes = np.zeros((2, height, width), np.float32) if flow is None else flow[0, :, :height, :width].cpu().numpy()
        image = keyframe.registered.updated(image, np.asarray(cv2.merge(list(planes)), np.float32))
    return Estimate(image, keyframe.t, log_error[0, 0, :height, :width], reprojector, check, is_doubtful)


def _keyframe_log_error(step: StepResult) -> float:
    if step.t == step.start.keyframe.t:
        return -math.inf
    return _HELD_LOG_ERROR if step.verdict is Verdict.UNRELATED else _STILL_LOG_ERROR
