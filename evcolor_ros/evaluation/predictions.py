"""Runs several methods over one stream, and pairs each camera frame with their pictures of that instant."""

import math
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
    def __init__(self, synthesizers: dict[str, Synthesizer], keyframe_every: int) -> None:
        """The methods that cannot do without frames start from mid-grey if the first frame is not delivered."""
        self._synthesizers = synthesizers
        self._keyframe_every = keyframe_every
        self._waiting: deque[Target] = deque()
        self._frame_delay = next(iter(synthesizers.values())).frame_delay
        self._restart()

    def targets(self, stream: Iterable[tuple[Item, Item | None]]) -> Iterator[Target]:
        """Feed the methods, and yield each frame once its events are in. Call `estimates` before taking the next.

        The stream holds pairs of an original item and what the camera delivers in its place.
        """
        for item, delivered in stream:
            if isinstance(item, Events):
                self._add_events(item)
            elif isinstance(item, Frame):
                self._add_frame(item, delivered)
            elif isinstance(item, Progress):
                yield from self._targets_until(item.t)
            elif isinstance(item, Reset):
                yield from self._targets_until(math.inf)
                self._restart()
        yield from self._targets_until(math.inf)

    def estimates(self, t: Nanoseconds) -> dict[str, Estimate]:
        return {name: synthesizer.estimate(t) for name, synthesizer in self._synthesizers.items()}

    def _restart(self) -> None:
        for synthesizer in self._synthesizers.values():
            synthesizer.reset()
        self._previous_frame: Frame | None = None
        self._frame_count = 0
        self._first_input_t = math.inf

    def _targets_until(self, t: float) -> Iterator[Target]:
        """A frame from before the first event or key-frame is left out, as no method can show anything then."""
        while self._waiting and self._waiting[0].truth.t <= t:
            target = self._waiting.popleft()
            if target.truth.t >= self._first_input_t:
                yield target

    def _add_events(self, events: Events) -> None:
        for synthesizer in self._synthesizers.values():
            synthesizer.add_events(events)
        if len(events):
            self._first_input_t = min(self._first_input_t, int(events.t[0]))

    def _add_frame(self, frame: Frame, delivered: Item | None) -> None:
        """A frame that is out of order or of another size is passed over, as synthesis does."""
        previous = self._previous_frame
        if previous and (frame.t <= previous.t or frame.size != previous.size):
            return
        truth = replace(frame, t=frame.t - self._frame_delay)
        image = delivered.image if isinstance(delivered, Frame) else None
        step = self._frame_count % self._keyframe_every
        if step == 0 and image is not None:
            self._first_input_t = min(self._first_input_t, truth.t)
            for synthesizer in self._synthesizers.values():
                synthesizer.add_keyframe(image, frame.t)
        elif previous is None:
            for synthesizer in self._synthesizers.values():
                if not synthesizer.restores:
                    synthesizer.add_keyframe(np.full_like(frame.image, _MID_GREY), frame.t)

        failed = delivered is not frame
        self._waiting.append(Target(truth, step, failed, spoiled=image if failed else None))
        self._previous_frame = frame
        self._frame_count += 1
