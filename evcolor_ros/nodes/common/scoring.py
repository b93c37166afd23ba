"""Scores `rgb` against the camera frames that synthesis was not shown. `monitor` and `demo` both use it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from std_msgs.msg import Header

from evcolor_ros.codecs.image import decode_image
from evcolor_ros.codecs.messages import IMAGE
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.stream import Frame, Image, as_rgb
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.evaluation.pixel_metrics import ssim, to_floats
from evcolor_ros.nodes.common.discovery import subscribe_raw
from evcolor_ros.nodes.common.node import EvcolorNode

_DEPTH = 30  # Frames of each topic that wait for their partners.


class _Score(NamedTuple):
    squared_error: float
    held_squared_error: float
    ssim: float


class ScoreSummary(NamedTuple):
    frames: int
    psnr: float
    held_psnr: float
    """What showing the last key-frame would have scored."""
    ssim: float


class WithheldFrameScorer:
    """Pairs `rgb`, `preview` and the camera's frames by stamp. The preview's first panel shows the key-frame in use.

    A restored frame is not scored, as it may be better than the camera's.

    Args:
        slop: How far apart the stamps of a pair may be.
        recent_frames: Summarise only this many of the latest frames. None takes all.
        on_frame: Called with each topic's name and frame.
        is_ground_truth: Whether the camera's frame of this time is fit to score against.
    """

    def __init__(
        self,
        node: EvcolorNode,
        camera_topic: str,
        slop: Nanoseconds = 0,
        recent_frames: int | None = None,
        on_frame: Callable[[str, Frame], None] = lambda topic, frame: None,
        is_ground_truth: Callable[[Nanoseconds], bool] = lambda t: True,
    ) -> None:
        self.count = 0
        """How many frames have been scored."""
        self.restored_count = 0
        """How many were left out for being restored."""
        self._restored_stamps: deque[Nanoseconds] = deque(maxlen=2 * _DEPTH)
        node.create_subscription(Header, "restored", self._note_restored, _DEPTH)
        self._slop = slop
        self._on_frame = on_frame
        self._is_ground_truth = is_ground_truth
        self._scores: deque[_Score] = deque(maxlen=recent_frames)
        self._waiting: dict[str, deque[Frame]] = {}
        for topic in ("rgb", "preview", camera_topic):
            self._waiting[topic] = deque(maxlen=_DEPTH)
            # A driver's frames may be best-effort. Ours are reliable.
            receive = partial(self._receive, topic, BitDepth())
            subscribe_raw(node, IMAGE, topic, receive, _DEPTH, reliable=topic != camera_topic)

    def summary(self) -> ScoreSummary | None:
        if not self._scores:
            return None
        errors, held_errors, similarities = zip(*self._scores, strict=True)
        return ScoreSummary(len(errors), psnr(errors), psnr(held_errors), fmean(similarities))

    def _note_restored(self, header: Header) -> None:
        self._restored_stamps.append(header.stamp.sec * SECOND + header.stamp.nanosec)

    def _receive(self, topic: str, depth: BitDepth, raw: bytes) -> None:
        frame = decode_image(raw, IMAGE, ros1=False, depth=depth)
        self._on_frame(topic, frame)
        self._waiting[topic].append(frame)
        matches = []
        for frames in self._waiting.values():
            match = next((other for other in reversed(frames) if abs(other.t - frame.t) <= self._slop), None)
            if match is None:
                return
            matches.append(match)
        for frames, match in zip(self._waiting.values(), matches, strict=True):
            frames.remove(match)
        if matches[0].t in self._restored_stamps:
            self.restored_count += 1
        elif self._is_ground_truth(frame.t):
            self._score(*(as_rgb(match.image) for match in matches))

    def _score(self, shown: Image, preview: Image, true: Image) -> None:
        keyframe = np.hsplit(preview, 3)[0]
        if shown.shape != true.shape or np.array_equal(keyframe, true):
            return
        similarity = ssim(to_floats(shown), to_floats(true))
        self._scores.append(_Score(squared_error(shown, true), squared_error(keyframe, true), similarity))
        self.count += 1
