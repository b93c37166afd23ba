"""Scores `rgb` live against the camera frames that synthesis was not shown."""

import threading
from dataclasses import dataclass

from evcolor_ros.codecs.topic_names import OWN_FRAMES
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.scoring import WithheldFrameScorer

_RECENT_FRAMES = 50


@dataclass(frozen=True)
class MonitorSettings:
    keyframes: str = OWN_FRAMES
    """The camera's image topic, withheld frames included."""
    slop_ms: float = ranged(1.0, 0, 1000)
    """How far apart the stamps of a pair may be."""

    def __post_init__(self) -> None:
        require_ranges(self)


class MonitorNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(MonitorSettings)
        slop = round(settings.slop_ms * MILLISECOND)
        self._scorer = WithheldFrameScorer(self, settings.keyframes, slop, recent_frames=_RECENT_FRAMES)
        self._count_at_last_report = 0
        self._restored_at_last_report = 0

    def status(self) -> Status:
        has_new_scores = self._scorer.count > self._count_at_last_report
        self._count_at_last_report = self._scorer.count
        has_restored = self._scorer.restored_count > self._restored_at_last_report
        self._restored_at_last_report = self._scorer.restored_count
        if has_restored and not has_new_scores:
            return Status(
                OK, "The frames are being restored, so the camera's are no reference. Use restore:=false to score."
            )
        summary = self._scorer.summary()
        if summary is None or not has_new_scores:
            return self.waiting("No withheld frame shares a stamp with rgb. Use keyframe_every:=6 and rate:=0.")
        values = {
            "psnr": f"{summary.psnr:.2f}",
            "psnr of the held key-frame": f"{summary.held_psnr:.2f}",
            "ssim": f"{summary.ssim:.3f}",
            "frames": self._scorer.count,
            "restored frames left out": self._scorer.restored_count,
        }
        message = f"PSNR {values['psnr']} dB, SSIM {values['ssim']} on the last {summary.frames} frames."
        return Status(OK, message, values)
