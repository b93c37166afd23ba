"""The last node of `evcolor demo`: saves a labelled side-by-side video, and scores `rgb` on the withheld frames."""

import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from evcolor_ros.codecs.topic_names import OWN_FRAMES
from evcolor_ros.core.stream import Frame, Image
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.scoring import WithheldFrameScorer
from evcolor_ros.recordings.writers.frames import Write, open_frames
from evcolor_ros.simulation.street.hazards import hazard_at

_KEYFRAME_INTERVAL_S = 0.3
"""Every sixth frame of the built-in drive."""
_LABEL_HEIGHT = 24
_LABEL_BACKGROUND = 24
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.5


@dataclass(frozen=True)
class DemoSettings:
    out: Path = Path("demo.mp4")
    """The video to write. It must not exist."""
    hazards: bool = False
    """The source is the built-in drive with its hazards. They are captioned, and their frames are not scored."""


class DemoNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(DemoSettings)
        self._out = settings.out
        self._has_hazards = settings.hazards
        self._write: Write | None = None
        self._arrivals: list[float] = []
        self._scorer = WithheldFrameScorer(
            self, OWN_FRAMES, on_frame=self._on_frame, is_ground_truth=self._is_free_of_hazards
        )
        self.resources.callback(self._print_summary)

    def status(self) -> Status:
        return Status(OK, f"Watching {self.resolve_topic_name('rgb')}.")

    def _on_frame(self, topic: str, frame: Frame) -> None:
        if topic == "rgb":
            self._arrivals.append(time.monotonic())
        elif topic == "preview":
            if self._write is None:  # Only now, so that a run with no output leaves no empty video.
                self._write = self.resources.enter_context(open_frames(self._out, overwrite=False))
            hazard = self._keyframe_hazard_at(frame.t / SECOND)
            labels = f"Key-frame: {hazard}" if hazard else "Key-frame", "Events", "/evcolor/rgb"
            self._write(replace(frame, image=_labelled(frame.image, labels)))

    def _keyframe_hazard_at(self, seconds: float) -> str | None:
        """What is wrong with the key-frame in use. The drive's key-frames fall on multiples of their interval."""
        keyframe_s = round((seconds + 1e-6) // _KEYFRAME_INTERVAL_S * _KEYFRAME_INTERVAL_S, 6)
        return hazard_at(keyframe_s) if self._has_hazards else None

    def _is_free_of_hazards(self, t: Nanoseconds) -> bool:
        return not (self._has_hazards and (hazard_at(t / SECOND) or self._keyframe_hazard_at(t / SECOND)))

    def _print_summary(self) -> None:
        count = len(self._arrivals)
        if count > 1:
            rate = (count - 1) / (self._arrivals[-1] - self._arrivals[0])
            print(f"\n{self.resolve_topic_name('rgb')}: {count} frames at {rate:.1f} Hz")
        summary = self._scorer.summary()
        if summary:
            which = "withheld frames outside the hazards" if self._has_hazards else "withheld frames"
            print(
                f"PSNR on {summary.frames} {which}: {summary.psnr:.1f} dB "
                f"(holding the key-frame: {summary.held_psnr:.1f} dB)"
            )
        if self._write:
            print(f"Key-frame, events and result, side by side: {self._out}")


def _labelled(panels: Image, labels: tuple[str, ...]) -> Image:
    """Panels of equal width, side by side, under a strip with a label for each."""
    panel_width = panels.shape[1] // len(labels)
    strip = np.full((_LABEL_HEIGHT, panels.shape[1], 3), _LABEL_BACKGROUND, np.uint8)
    for index, label in enumerate(labels):
        (text_width, text_height), _ = cv2.getTextSize(label, _FONT, _FONT_SCALE, 1)
        origin = index * panel_width + max(panel_width - text_width, 0) // 2, (_LABEL_HEIGHT + text_height) // 2 - 1
        cv2.putText(strip, label, origin, _FONT, _FONT_SCALE, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([strip, panels])
