"""Scores `rgb` live against the camera frames that synthesis was not shown."""

import threading
from collections import deque
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from cv_bridge import CvBridge
from message_filters import ApproximateTimeSynchronizer, Subscriber
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from torchmetrics.functional.image import structural_similarity_index_measure

from evcolor_ros.codecs.topic_names import OWN_FRAMES
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status

_RECENT = 50


@dataclass(frozen=True)
class MonitorSettings:
    keyframes: str = OWN_FRAMES
    """The camera's image topic, withheld frames included."""
    slop_ms: float = 1.0
    """How far apart the stamps of a pair may be."""


class Monitor(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        torch.set_num_threads(1)
        settings, self._bridge = self.declare(MonitorSettings), CvBridge()
        self._scores: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._pairs = self._pairs_reported = 0
        topics = [Subscriber(self, Image, t, qos_profile=qos_profile_sensor_data) for t in ("rgb", settings.keyframes)]
        self._synchronizer = ApproximateTimeSynchronizer(topics, queue_size=30, slop=settings.slop_ms / 1000)
        self._synchronizer.registerCallback(self._score)

    def status(self) -> Status:
        before, self._pairs_reported = self._pairs_reported, self._pairs
        if before == self._pairs:
            return Status(WARN, "No withheld frame shares a stamp with rgb. Use keyframe_every:=6 and rate:=0.")
        errors, similarities = zip(*self._scores, strict=True)
        values = {"psnr": f"{psnr(errors):.2f}", "ssim": f"{fmean(similarities):.3f}", "frames": self._pairs}
        return Status(OK, f"PSNR {values['psnr']} dB, SSIM {values['ssim']} on the last {len(errors)} frames.", values)

    def _score(self, *messages: Image) -> None:
        shown, true = (self._bridge.imgmsg_to_cv2(message, "rgb8") for message in messages)
        if shown.shape == true.shape and not np.array_equal(shown, true):  # A key-frame is shown as it is.
            a, b = (torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None] for image in (shown, true))
            similarity = structural_similarity_index_measure(a, b, data_range=255.0)
            self._scores.append((squared_error(shown, true), float(similarity)))  # type: ignore[arg-type]
            self._pairs += 1
