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
from evcolor_ros.synthesis.step import Prediction, SynthesisStep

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
    """The events did not explain the change between the last two key-frames."""
    _keyframe_log_error: Tensor | None = None
    """(H, W), if the key-frame was restored."""

    def with_keyframe(self, keyframe_t: Nanoseconds | None, keyframe_log_error: Tensor | None) -> "Estimate":
        """A copy with the stamp of the camera's own key-frame and, if that was restored, the error this left (H, W)."""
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
        """The root mean square over the image, as a share of full scale, without a restored key-frame's own error."""
        return float((2 * self._log_error[::2, ::2]).exp().mean().sqrt())


@torch.inference_mode()
def decode(method: Method, step: SynthesisStep) -> Estimate:
    state = step.start
    keyframe = state.keyframe
    if step.prediction is None:
        image = as_rgb(keyframe.registered.full if keyframe.registered else keyframe.image).copy()
        log_error = torch.full(keyframe.image.shape[:2], _log_error_of_unchanged_keyframe(step))
    else:
        image, log_error = _decode_prediction(method, step, step.prediction)
    reprojector = keyframe.registered.reprojector if keyframe.registered else None
    return Estimate(image, keyframe.t, log_error, reprojector, state.check, not state.sensor.agreement.last_pair_fits)


def _decode_prediction(method: Method, step: SynthesisStep, prediction: Prediction) -> tuple[Image, Tensor]:
    """The RGB image at the size that users get, and its log error as the event camera sees it."""
    state = step.start
    region = prediction.region
    height, width = state.keyframe.image.shape[:2]
    intensity, log_error = method.decode(prediction.context, prediction.output)
    flow = method.flow(prediction.output) if state.keyframe.registered else None
    if method.has_noise_gate:
        active = step.activity.since_keyframe[region.rows, region.columns]
        age = (state.t - state.keyframe.t) // method.step_length
        intensity, flow = gate_output(intensity, log_error, flow, prediction.context.keyframe, active, age)

    image = method.ops.to_rgb(intensity)[0].cpu().numpy()
    if region.is_whole:
        image = np.ascontiguousarray(image[:height, :width])
    else:
        # The key-frame stands outside the region.
        part = image
        image = as_rgb(state.average.image).copy()
        inside = image[region.pixels]
        inside[:] = part[: inside.shape[0], : inside.shape[1]]
        log_error = region.paste(log_error, torch.full_like(state.context.log_keyframe, _STILL_LOG_ERROR))
        flow = None if flow is None else region.paste(flow, torch.zeros_like(state.recurrent.flow))

    if state.keyframe.registered:
        image = state.keyframe.registered.to_full_size(image, _full_size_flow(flow, height, width))
    return image, log_error[0, 0, :height, :width]


def _full_size_flow(flow: Tensor | None, height: int, width: int) -> Floats:
    """(H, W, 2), from the method's flow (1, 2, H / 4, W / 4)."""
    if flow is None:
        return np.zeros((height, width, 2), np.float32)
    coarse = np.ascontiguousarray(flow[0].permute(1, 2, 0).cpu().numpy())
    return np.ascontiguousarray(cv2.resize(coarse, None, fx=4, fy=4)[:height, :width], np.float32)


def _log_error_of_unchanged_keyframe(step: SynthesisStep) -> float:
    if step.t == step.start.keyframe.t:
        return -math.inf
    return _HELD_LOG_ERROR if step.verdict is Verdict.UNRELATED else _STILL_LOG_ERROR
