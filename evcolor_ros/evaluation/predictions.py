"""Runs several methods over one stream, and pairs each camera frame with their pictures of that instant."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from evcolor_ros.core.stream import Events, Frame, Image, Item, Progress, Reset
from evcolor_ros.core.units import Nanoseconds
from evcolor_ros.synthesis.synthesizer import Estimate, Synthesizer

_MID_GREY = 128


@dataclass(frozen=True)
class Target:
    """A camera frame that the methods may be scored on."""

    truth: Frame
    """Stamped on the event clock."""
    step: int
    """Frames since the last key-frame was due."""
    failed: bool
    """Whether the frame camera's failure was under way."""
    spoiled: Image | None
    """What the failing camera showed instead, if anything."""


class Predictor:
    def __init__(self, synthesizers: dict[str, Synthesizer], keyframe_every: int, need_keyframe: set[str]) -> None:
        """The methods named in `need_keyframe` start from mid-grey if the first frame is not delivered."""
        self._synthesizers = synthesizers
        self._keyframe_every = keyframe_every
        self._need_keyframe = need_keyframe
        self._frame_delay = next(iter(synthesizers.values())).frame_delay

    def targets(self, stream: Iterable[tuple[Item, Item | None]]) -> Iterator[Target]:
        """Feed the methods, and yield each frame once its events are in. Call `estimates` before taking the next.

        The stream holds pairs of an original item and what the camera delivers in its place.
        """
        waiting: deque[Target] = deque()
        previous = None
        frame_count = 0
        for item, delivered in stream:
            if isinstance(item, Events):
                for synthesizer in self._synthesizers.values():
                    synthesizer.add_events(item)
            elif isinstance(item, Frame) and (previous is None or _follows(previous, item)):
                image = delivered.image if isinstance(delivered, Frame) else None
                step = frame_count % self._keyframe_every
                if step == 0:
                    self._add_keyframe(item, image, is_first=frame_count == 0)
                failed = delivered is not item
                truth = replace(item, t=item.t - self._frame_delay)
                waiting.append(Target(truth, step, failed, image if failed else None))
                previous = item
                frame_count += 1
            elif isinstance(item, Progress):
                while waiting and waiting[0].truth.t <= item.t:
                    yield waiting.popleft()
            elif isinstance(item, Reset):
                while waiting:
                    yield waiting.popleft()
                for synthesizer in self._synthesizers.values():
                    synthesizer.reset()
                previous = None
                frame_count = 0
        yield from waiting

    def estimates(self, t: Nanoseconds) -> dict[str, Estimate]:
        return {name: synthesizer.estimate(t) for name, synthesizer in self._synthesizers.items()}

    def _add_keyframe(self, frame: Frame, delivered: Image | None, is_first: bool) -> None:
        for name, synthesizer in self._synthesizers.items():
            if delivered is not None:
                synthesizer.add_keyframe(delivered, frame.t)
            elif is_first and name in self._need_keyframe:
                synthesizer.add_keyframe(np.full_like(frame.image, _MID_GREY), frame.t)


def _follows(previous: Frame, frame: Frame) -> bool:
    """A frame that is out of order or of another size is passed over, as synthesis does."""
    return frame.t > previous.t and frame.size == previous.size
