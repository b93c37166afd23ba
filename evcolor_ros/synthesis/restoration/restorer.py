"""Runs the restoration networks on key-frames and events, and turns their results into key-frames and frames."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.stream import Image, as_rgb
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.registration.reprojection import Reprojector
from evcolor_ros.synthesis.calibration.agreement import Verdict
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeFault
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.estimate import Estimate
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.keyframe_update import to_tensor
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.synthesis.models.pixel_ops import PixelOps
from evcolor_ros.synthesis.registered_keyframe import RegisteredKeyframe
from evcolor_ros.synthesis.restoration.camera_history import CameraHistory
from evcolor_ros.synthesis.restoration.deblur_network import INSTANTS
from evcolor_ros.synthesis.restoration.event_counts import net_per_cell, net_per_pixel
from evcolor_ros.synthesis.restoration.frame_quality import (
    BLANK,
    CLIPPED_LEVEL,
    GOOD,
    FrameQuality,
    assess,
    hides_motion,
    moving_edges,
)
from evcolor_ros.synthesis.restoration.reconstruction import Reconstruction, advance
from evcolor_ros.synthesis.restoration.reconstruction_network import TIME_BINS
from evcolor_ros.synthesis.restoration.weights import SHIPPED, load_networks
from evcolor_ros.synthesis.state import Keyframe

_MOTION_WINDOW = 40 * MILLISECOND
"""Over longer, what crosses a white sky would leave a trail of events in it."""
_MAX_SKY_SHARE = 0.5
_GLARE_MOTION_WINDOW = 150 * MILLISECOND
"""A frame with more white than a sky has little to lose, so there slow motion counts too."""
_SEAM_LEVELS = 8
"""The reconstruction fades in over so many levels below the clipped ones."""


class Restorer:
    def __init__(
        self,
        events: EventBuffer,
        shape: tuple[int, int],
        reprojector: Reprojector | None,
        ops: PixelOps,
        device: torch.device,
    ) -> None:
        """`shape` is the events' height and width. `ops` are those of synthesis, and choose the backend."""
        self._events = events
        self._shape = shape
        self._reprojector = reprojector
        self._ops = ops
        self._device = device
        self._networks = load_networks(SHIPPED)[0].to(device).requires_grad_(False)
        if type(ops) is not PixelOps:
            from evcolor_ros.synthesis.cpu.restoration import accelerate

            accelerate(self._networks)
        if reprojector:
            self._seen_by_events = reprojector.to_box(np.ones(shape, np.uint8))

    def assess(self, camera: CameraHistory) -> FrameQuality:
        """Of the camera's last key-frame. One that hides nothing from the events is good, however it looks."""
        assert camera.keyframe and camera.check
        if camera.check.fault in (KeyframeFault.GARBAGE, KeyframeFault.FROZEN):
            quality = BLANK
        else:
            quality = assess(camera.keyframe.image, camera.check.luma)
        was_restored = not camera.earlier_quality.is_good and not camera.earlier_quality.is_provisional
        if (quality.clipped_share or quality.is_blank) and not was_restored:
            t = camera.keyframe.t
            is_glare = quality.clipped_share > _MAX_SKY_SHARE
            window = _GLARE_MOTION_WINDOW if is_glare else _MOTION_WINDOW
            edges = moving_edges(net_per_cell(self._events, t - window, t))
            if not hides_motion(quality, camera.check.luma, edges):
                is_too_early_to_tell = is_glare and camera.interval is None and edges.any()
                return replace(quality, is_provisional=True) if is_too_early_to_tell else GOOD
        return quality.steadied(camera.earlier_quality)

    def sharpened(
        self, keyframe: Keyframe, exposure: Nanoseconds, t: Nanoseconds, sensor: SensorModel, earlier: Sequence[Tensor]
    ) -> tuple[Keyframe, Tensor]:
        """A sharp key-frame for `t`, in the second half of the exposure, and its log error (H, W).

        `earlier` are the key-frames before, as `to_tensor` gives them.
        """
        levels = to_tensor(keyframe.image, self._device)
        alike = [image for image in earlier if image.shape == levels.shape]
        background = median_background([*alike, levels][-BACKGROUND_KEYFRAMES:])

        instants = [min(keyframe.t + round(instant * exposure), t) for instant in INSTANTS]
        counts = net_per_pixel(self._events, [*instants, t])
        for index in reversed(range(len(counts) - 1)):
            counts[index] += counts[index + 1]
        log_changes = (
            torch.from_numpy(counts[None]).to(self._device).mul_(_polarity(sensor) * sensor.contrast_threshold)
        )

        elapsed = log_changes.new_full((1, 1, 1, 1), 2 * (t - keyframe.t) / exposure)
        sharp = self._networks.deblur(to_intensity(levels), to_intensity(background), log_changes, elapsed)
        return self._as_keyframe(sharp.intensity, t, keyframe), self._cropped(sharp.log_error)

    def filled_in(self, keyframe: Keyframe, quality: FrameQuality, scene: Reconstruction) -> tuple[Keyframe, Tensor]:
        """The key-frame with what it lacks taken from `scene`, which has observed it. And its log error (H, W)."""
        levels = to_tensor(keyframe.image, self._device).float()
        if quality.darkness:
            share = torch.full_like(scene.memory.luma, quality.darkness)
            kept = to_intensity(levels)
        else:
            share = ((luma(levels) - CLIPPED_LEVEL) / _SEAM_LEVELS + 1).clamp(0, 1)
            kept = quality.gain * levels + BLACK_LEVEL
        # The scene's own white would not match the part that is kept.
        intensity = kept + share * (replace(scene, white=1.0).intensity() - kept)
        log_error = scene.memory.log_error + share.log()
        return self._as_keyframe(intensity, keyframe.t, keyframe), self._cropped(log_error)

    def blank(self, t: Nanoseconds) -> Reconstruction:
        return Reconstruction.blank(t, torch.zeros(1, 1, *self._events.padded_shape, device=self._device))

    def continuing(self, t: Nanoseconds, estimate: Estimate) -> Reconstruction:
        """A reconstruction that starts from a frame of synthesis, which is of the events' size."""
        rows, columns = self._events.padded_shape
        height, width = self._shape
        log_error = pad(
            estimate.log_error.to(self._device)[None, None], (0, columns - width, 0, rows - height), "replicate"
        )
        return Reconstruction.of(t, to_intensity(to_tensor(estimate.image, self._device)), log_error)

    def advanced(self, start: Reconstruction, t: Nanoseconds, sensor: SensorModel) -> Reconstruction:
        """The scene at `t`, from the events alone."""
        next_event = self._events.first_after(start.t)
        if next_event is None or next_event > t:
            return replace(start, t=t)
        return advance(self._networks.reconstruction, start, t, self._counts(start.t, t), _event_weight(sensor))

    def observed(
        self, start: Reconstruction, keyframe: Keyframe, quality: FrameQuality, sensor: SensorModel
    ) -> Reconstruction:
        """The scene at the key-frame's time, from the events and what little it shows."""
        if quality.is_blank:
            return self.advanced(start, keyframe.t, sensor)
        counts = self._counts(start.t, keyframe.t)
        seen = to_tensor(keyframe.image, self._device), quality
        return advance(self._networks.reconstruction, start, keyframe.t, counts, _event_weight(sensor), seen)

    def estimate(self, scene: Reconstruction, keyframe: Keyframe | None) -> Estimate:
        """The frame that users get. What a rig's event camera does not see stays as in the last `keyframe`."""
        image = self._to_image(scene.intensity())
        if self._reprojector:
            width, height = self._reprojector.registration.frames.size
            registered = keyframe.registered if keyframe else None
            full = as_rgb(registered.full).copy() if registered else np.zeros((height, width, 3), np.uint8)
            box = self._reprojector.box
            full[box] = cv2.copyTo(self._reprojector.to_box(image), self._seen_by_events, full[box])
            image = full
        return Estimate(
            image, keyframe.t if keyframe else None, self._cropped(scene.memory.log_error), self._reprojector
        )

    def _counts(self, start: Nanoseconds, end: Nanoseconds) -> np.ndarray:
        return net_per_pixel(self._events, [start + (end - start) * part // TIME_BINS for part in range(TIME_BINS + 1)])

    def _as_keyframe(self, intensity: Tensor, t: Nanoseconds, original: Keyframe) -> Keyframe:
        image = self._to_image(intensity)
        if original.registered:
            # This keeps the detail that the event camera cannot resolve, wherever the picture has not changed.
            image = original.registered.to_full_size(image, np.zeros((*self._shape, 2), np.float32))
        if original.image.ndim == 2:
            image = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
        if self._reprojector is None:
            return Keyframe(t, image)
        registered = RegisteredKeyframe(self._reprojector, image)
        return Keyframe(t, registered.view, registered)

    def _to_image(self, intensity: Tensor) -> Image:
        height, width = self._shape
        return np.ascontiguousarray(self._ops.to_rgb(intensity)[0, :height, :width].cpu().numpy())

    def _cropped(self, plane: Tensor) -> Tensor:
        return plane[0, 0, : self._shape[0], : self._shape[1]]


def _polarity(sensor: SensorModel) -> int:
    return -1 if sensor.agreement.verdict is Verdict.INVERTED else 1


def _event_weight(sensor: SensorModel) -> float:
    """What turns the counts into those of one sensor pixel, with ON for brighter."""
    return _polarity(sensor) / sensor.pixels_per_bin
