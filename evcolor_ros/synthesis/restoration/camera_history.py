"""What the key-frames so far have shown of the frame camera: its exposure time, its pace and its state."""

from dataclasses import dataclass, field, replace

import numpy as np

from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import MILLISECOND, Nanoseconds
from evcolor_ros.synthesis.calibration.keyframe_check import KeyframeCheck, KeyframeFault
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.restoration.event_counts import net_per_cell
from evcolor_ros.synthesis.restoration.exposure import MAX_EXPOSURE, ExposedFrame, ExposureEstimator
from evcolor_ros.synthesis.restoration.frame_quality import GOOD, FrameQuality
from evcolor_ros.synthesis.restoration.motion_blur import (
    blur_length,
    exposure_of_one_frame,
    is_smeared,
    less_cell_width,
)
from evcolor_ros.synthesis.settings import LONGEST_KEYFRAME_WAIT
from evcolor_ros.synthesis.state import Keyframe

EVENT_HISTORY = 300 * MILLISECOND
"""How far before a state restoration may look. It limits an exposure, and the time between a pair of key-frames."""
_SHORTEST_WAIT = 400 * MILLISECOND
"""Synthesis was trained on key-frames up to this age."""
_OVERDUE_INTERVALS = 3
_INTERVAL_RETENTION = 0.9

# A key-frame is sharpened if the scene moves by more pixels than this during its exposure.
_MIN_BLUR = 4.0
_MIN_BLUR_OF_ONE_FRAME = 8.0
"""Until there is a pair of key-frames, less cannot be told from a sharp frame."""


@dataclass(frozen=True, eq=False)
class CameraHistory:
    keyframe: Keyframe | None = None
    """The last one, as it came."""
    check: KeyframeCheck | None = None
    exposure: ExposureEstimator = field(default_factory=ExposureEstimator)
    """From the pairs of key-frames before the last key-frame."""
    earlier: tuple[ExposedFrame, Floats] | None = None
    """The key-frame before the last, and the net events per cell from there to the last. None if it is of no use."""
    interval: Nanoseconds | None = None
    """The longest recent time between two key-frames."""
    is_repeated: bool = False
    """The last key-frame is identical to the one before."""
    earlier_quality: FrameQuality = GOOD
    """Of the key-frame before the last."""
    quality: FrameQuality = GOOD

    @property
    def keyframe_t(self) -> Nanoseconds | None:
        return self.keyframe.t if self.keyframe else None

    @property
    def overdue_t(self) -> Nanoseconds:
        """From this time on, the frame camera is taken to have stopped."""
        assert self.keyframe
        wait = LONGEST_KEYFRAME_WAIT if self.interval is None else _OVERDUE_INTERVALS * self.interval
        return self.keyframe.t + min(max(wait, _SHORTEST_WAIT), LONGEST_KEYFRAME_WAIT)

    def updated(self, keyframe: Keyframe, check: KeyframeCheck, events: EventBuffer) -> "CameraHistory":
        """With a new key-frame. All the events around the last one have come by now, so its exposure is measured."""
        if self.keyframe is None or self.check is None:
            return CameraHistory(keyframe, check)
        interval = keyframe.t - self.keyframe.t
        exposure, earlier = self.exposure, None
        if self.keyframe.exposure is None and self.quality.is_good and interval <= EVENT_HISTORY:
            last = ExposedFrame.of(self.check.log_luma, self.keyframe.t, events, reach=interval * 2 // 3)
            earlier = last, net_per_cell(events, self.keyframe.t, keyframe.t)
            if self.earlier:
                exposure = exposure.updated(self.earlier[0], last, self.earlier[1])
        is_repeated = np.array_equal(keyframe.image, self.keyframe.image)
        if is_repeated and self.check.fault is KeyframeFault.FROZEN:
            check = replace(check, fault=KeyframeFault.FROZEN)
        return CameraHistory(
            keyframe=keyframe,
            check=check,
            exposure=exposure,
            earlier=earlier,
            interval=max(interval, int(_INTERVAL_RETENTION * min(self.interval or 0, LONGEST_KEYFRAME_WAIT))),
            is_repeated=is_repeated,
            earlier_quality=self.quality,
        )

    def blurring_exposure(
        self, events: EventBuffer, contrast_threshold: float, until: Nanoseconds
    ) -> tuple[Nanoseconds, Nanoseconds]:
        """The last key-frame's exposure, or 0 if it is sharp enough. And the time up to which events can change that.

        No event after `until` is used.
        """
        assert self.keyframe and self.check
        stamp = self.keyframe.t
        exposure = self.keyframe.exposure
        if exposure is not None:
            exposure = min(exposure, EVENT_HISTORY)
            is_blurred = blur_length(self.check, stamp, exposure, events, contrast_threshold) > _MIN_BLUR
            return exposure if is_blurred else 0, stamp

        if self.earlier and self.interval and self.exposure.evidence is not None:
            exposure, settled_t = self.exposure.duration(longest=self.interval), stamp
            is_blurred = blur_length(self.check, stamp, exposure, events, contrast_threshold) > _MIN_BLUR
        else:
            settled_t = stamp + MAX_EXPOSURE // 2
            exposure = exposure_of_one_frame(self.check, stamp, events, min(until, settled_t))
            blur = blur_length(self.check, stamp, exposure, events, contrast_threshold)
            is_blurred = blur > _MIN_BLUR_OF_ONE_FRAME
            exposure = less_cell_width(exposure, blur) if is_blurred else 0
        # An estimate may be out of date, and sharpening a sharp frame would spoil it.
        return exposure if is_blurred and is_smeared(self.keyframe.image, stamp, exposure, events) else 0, settled_t
