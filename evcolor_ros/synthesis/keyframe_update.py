"""What a new key-frame does: it calibrates the sensor, and the state starts afresh from it."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from evcolor_ros.core.stream import Floats, Image
from evcolor_ros.core.units import SECOND
from evcolor_ros.synthesis.calibration.agreement import Verdict, correlate_pair
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck, KeyframeFault
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.calibration.threshold import FIT_BLOCK
from evcolor_ros.synthesis.denoising import TemporalAverage
from evcolor_ros.synthesis.events.activity import ActivityMask
from evcolor_ros.synthesis.events.block_statistics import BLOCK
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import NET_BIN, REGRESSION_BINS, TOTAL_BIN, invert_polarity
from evcolor_ros.synthesis.models.base import Method
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, KeyframeContext, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.state import Keyframe, SynthesisState
from evcolor_ros.synthesis.step import batch_of_one, count_bins

_CALIBRATION_PERIODS = {10: SECOND, 5: SECOND // 4}
"""A sensor changes slowly. So once it has been fitted to so many pairs, it is fitted no more often than this."""


def start_at_keyframe(
    method: Method,
    events: EventBuffer,
    previous: SynthesisState | SensorModel,
    keyframe: Keyframe,
    check: KeyframeCheck | None = None,
) -> SynthesisState:
    """`previous` is the last state before `keyframe` or, if there is none, what is known of the sensor.

    `check` is the key-frame's, if it has been made already.
    """
    sensor = previous.sensor if isinstance(previous, SynthesisState) else previous
    device = sensor.fit.threshold.device
    levels = to_tensor(keyframe.image, device)
    check = check or KeyframeCheck.of(keyframe.image)
    recent_keyframes: tuple[Tensor, ...] = (levels,)
    average = TemporalAverage(keyframe.image)

    if isinstance(previous, SynthesisState):
        # The time between the two is judged as one long step, so that it does not matter where the commits fell.
        net = count_bins(events, previous, keyframe.t, bins=NET_BIN + 1)[NET_BIN]
        activity = ActivityMask.constant(events.padded_shape, 0).updated(net, net).in_step
        if activity.any() and not check.fault and np.array_equal(keyframe.image, previous.keyframe.image):
            check = replace(check, fault=KeyframeFault.FROZEN)
        sensor = _calibrate(events, previous, keyframe, levels, check, net, activity)

        if previous.recent_keyframes[-1].shape == levels.shape and not previous.check.fault:
            recent_keyframes = (*previous.recent_keyframes, levels)[-BACKGROUND_KEYFRAMES:]
            camera_is_fixed = not activity.all()
            if method.has_noise_gate and camera_is_fixed:
                average = previous.average.updated(keyframe.image)
                levels = to_tensor(average.image, device)

    intensity = to_intensity(levels)
    background = to_intensity(median_background(recent_keyframes))
    return SynthesisState(
        t=keyframe.t,
        keyframe=keyframe,
        recent_keyframes=recent_keyframes,
        average=average,
        check=check,
        sensor=sensor,
        context=KeyframeContext.of(intensity, background, sensor.contrast_threshold, sensor.fit.sensor_features),
        recurrent=method.initial_state(intensity),
        activity=ActivityMask.constant(events.padded_shape, 0 if method.has_noise_gate else 1),
    )


def to_tensor(image: Image, device: torch.device) -> Tensor:
    """uint8 (1, C, H, W), padded to what the network takes."""
    height, width = image.shape[:2]
    rows, columns = padded_shape(height, width)
    padded = cv2.copyMakeBorder(image, 0, rows - height, 0, columns - width, cv2.BORDER_REPLICATE)
    return batch_of_one(np.stack(cv2.split(padded)), device)


def _calibrate(
    events: EventBuffer,
    previous: SynthesisState,
    keyframe: Keyframe,
    levels: Tensor,
    check: KeyframeCheck,
    net: Floats,
    activity: Floats,
) -> SensorModel:
    """Update the calibration. `net` (H, W) holds the events between the key-frames, and `activity` is by block."""
    sensor = previous.sensor
    both_show_the_scene = not check.fault and not previous.check.fault
    if both_show_the_scene:
        height, width = keyframe.image.shape[:2]
        threshold = float(sensor.fit.threshold)
        correlation = correlate_pair(previous.check, check, net[:height, :width], activity, threshold)
        sensor = replace(sensor, agreement=sensor.agreement.updated(correlation))

    period = next((period for pairs, period in _CALIBRATION_PERIODS.items() if sensor.keyframe_pairs >= pairs), 1)
    if keyframe.t // period == previous.keyframe.t // period:
        return sensor

    # Noise alone would seem to show a threshold of zero, and a pair that the events do not explain a wrong one.
    can_fit = both_show_the_scene and activity.any() and sensor.agreement.last_pair_fits
    event_bins = count_bins(events, previous, keyframe.t, bins=REGRESSION_BINS)
    if sensor.agreement.verdict is Verdict.INVERTED:
        invert_polarity(event_bins)
    bins = batch_of_one(event_bins, levels.device)
    sensor = sensor.with_event_count(bins[:, TOTAL_BIN, None])
    if not can_fit:
        return sensor
    before = luma(to_intensity(previous.recent_keyframes[-1]))
    where_active = interpolate(batch_of_one(activity[None], levels.device), scale_factor=BLOCK // FIT_BLOCK)
    return sensor.updated(before, luma(to_intensity(levels)), bins, where_active)
