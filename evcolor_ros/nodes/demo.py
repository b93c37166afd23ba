"""The last node of `evcolor demo`: saves the side-by-side video, and scores `rgb` on the withheld frames."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.codecs.topic_names import OWN_FRAMES
from evcolor_ros.core.stream import Frame
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.scoring import WithheldFrameScorer
from evcolor_ros.recordings.writers.frames import Write, open_frames


@dataclass(frozen=True)
class DemoSettings:
    out: Path = Path("demo.mp4")
    """The video to write. It must not exist."""


class DemoNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._out = self.declare(DemoSettings).out
        self._write: Write | None = None
        self._arrivals: list[float] = []
        self._scorer = WithheldFrameScorer(self, OWN_FRAMES, on_frame=self._on_frame)
        self.resources.callback(self._print_summary)

    def status(self) -> Status:
        return Status(OK, f"Watching {self.resolve_topic_name('rgb')}.")

    def _on_frame(self, topic: str, frame: Frame) -> None:
        if topic == "rgb":
            self._arrivals.append(time.monotonic())
        elif topic == "preview":
            if self._write is None:  # Only now, so that a run with no output leaves no empty video.
                self._write = self.resources.enter_context(open_frames(self._out, overwrite=False))
            self._write(frame)

    def _print_summary(self) -> None:
        count = len(self._arrivals)
        if count > 1:
            rate = (count - 1) / (self._arrivals[-1] - self._arrivals[0])
            print(f"\n{self.resolve_topic_name('rgb')}: {count} frames at {rate:.1f} Hz")
        summary = self._scorer.summary()
        if summary:
            print(
                f"PSNR on {summary.frames} withheld frames: {summary.psnr:.1f} dB "
                f"(holding the key-frame: {summary.held_psnr:.1f} dB)"
            )
        if self._write:
            print(f"Key-frame, events and result, side by side: {self._out}")
