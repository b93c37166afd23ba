"""What a new key-frame does: it calibrates the sensor, and the state starts afresh from it."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from evcolor_ros.core.stream import Image
from evcolor_ros.synthesis.calibration.agreement import Verdict, correlate_pair
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck, KeyframeFault
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.calibration.threshold import FIT_BLOCK
from evcolor_ros.synthesis.events.activity import ActivityMask
from evcolor_ros.synthesis.events.block_statistics import BLOCK
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import NET_BIN, TOTAL_BIN, invert_polarity
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, KeyframeContext, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.state import Keyframe, State
from evcolor_ros.synthesis.step import batch_of_one, count_bins


def start_at_keyframe(
    method: Method,
    events: EventBuffer,
    previous: State | SensorModel,
    keyframe: Keyframe,
    check: KeyframeCheck | None = None,
) -> State:
    """`previous` is the last state before `keyframe` or, if there is none, what is known of the sensor."""
    sensor = previous.sensor if isinstance(previous, State) else previous
    levels = to_tensor(keyframe.image, sensor.fit.threshold.device)
    intensity = to_intensity(levels)
    check = check or KeyframeCheck.of(keyframe.image)
    recent_keyframes: tuple[Tensor, ...] = (levels,)
    if isinstance(previous, State):
        sensor, check = _calibrate(events, previous, keyframe, intensity, check)
        if previous.recent_keyframes[-1].shape == levels.shape and not previous.check.fault:
            recent_keyframes = (*previous.recent_keyframes, levels)[-BACKGROUND_KEYFRAMES:]

    background = to_intensity(median_background(recent_keyframes))
    return State(
        t=keyframe.t,
        keyframe=keyframe,
        recent_keyframes=recent_keyframes,
        check=check,
        sensor=sensor,
        context=KeyframeContext.of(intensity, background, sensor.contrast_threshold, sensor.fit.sensor_features),
        recurrent=method.initial_state(intensity),
        activity=ActivityMask.constant(events.padded_shape, 0 if method.gated else 1),
    )


def to_tensor(image: Image, device: torch.device) -> Tensor:
    """uint8 (1, C, H, W), padded to what the network takes."""
    height, width = image.shape[:2]
    rows, columns = padded_shape(height, width)
    padded = cv2.copyMakeBorder(image, 0, rows - height, 0, columns - width, cv2.BORDER_REPLICATE)
    return batch_of_one(np.stack(cv2.split(padded)), device)


def _calibrate(
    events: EventBuffer, previous: State, keyframe: Keyframe, intensity: Tensor, check: KeyframeCheck
) -> tuple[SensorModel, KeyframeCheck]:
    """Learn from the way between two key-frames. That may also show the new one to be frozen."""
    event_bins = count_bins(events, previous, keyframe.t)
    net = event_bins[NET_BIN]
    hot_pixels = previous.sensor.hot_pixels.updated(batch_of_one(event_bins[TOTAL_BIN, None], intensity.device))
    sensor = replace(previous.sensor, hot_pixels=hot_pixels)

    # Judged as one long step, so that it does not matter where the commits fell.
    activity = ActivityMask.constant(events.padded_shape, 0).updated(net, net).in_step
    if activity.any() and not check.fault and np.array_equal(keyframe.image, previous.keyframe.image):
        check = replace(check, fault=KeyframeFault.FROZEN)
    if check.fault or previous.check.fault:
        return sensor, check

    height, width = keyframe.image.shape[:2]
    correlation = correlate_pair(previous.check, check, net[:height, :width], activity, float(sensor.fit.threshold))
    sensor = replace(sensor, agreement=sensor.agreement.updated(correlation))

    # Noise alone would seem to show a threshold of zero, and a pair that does not fit any threshold at all.
    if not activity.any() or not sensor.agreement.last_pair_fits:
        return sensor, check
    if sensor.agreement.verdict is Verdict.INVERTED:
        invert_polarity(event_bins)
    before = luma(previous.context.keyframe)
    where_active = interpolate(batch_of_one(activity[None], intensity.device), scale_factor=BLOCK // FIT_BLOCK)
    return sensor.updated(before, luma(intensity), batch_of_one(event_bins, intensity.device), where_active), check
