"""Drives a Synthesizer from a stream, for files and live topics alike."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset, format_time
from evcolor_ros.core.time.schedule import Ticks, Times
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.registration.registration import Registration
from evcolor_ros.synthesis.output_frame import STALE, OutputFrame
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.state_cache import LateKeyframe
from evcolor_ros.synthesis.synthesizer import Synthesizer

_SILENCE = SECOND // 4
"""Live, a longer pause in the events may be a loss, so nothing is synthesized across it."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Live:
    """What keeps a live output honest. Files need none of it."""

    max_keyframe_age: Nanoseconds
    """0 lifts the limit."""
    is_behind: Callable[[], bool]


class Pipeline:
    def __init__(self, size: tuple[int, int], settings: SynthesisSettings, live: Live | None = None) -> None:
        self.synthesizer = _synthesizer(size, settings)
        self.counts: Counter[str] = Counter()
        """Totals of events, key-frames and frames, and of whatever was skipped."""
        self.halted: str | None = None
        """Why live output has stopped, if it has."""
        self._settings, self._live = settings, live
        self._chosen: Times | None = None
        self._heard: Nanoseconds | None = None
        self._warned_of_pace = False
        self._restart()

    def run(self, items: Iterable[Item], at: Iterable[Nanoseconds] | None = None) -> Iterator[OutputFrame]:
        """Yield a frame at each tick that the stream passes or, with `at`, at each of those ascending times."""
        self._chosen = None if at is None else Times(at)
        # A frame that is stamped late shows an instant that the stream has already passed.
        wait = 0 if self._live else max(self.synthesizer.frame_delay, 0)
        for item in items:
            if self._rate != self._settings.rate:
                self._retime(self._heard if self._keyframes else None)
            if isinstance(item, Events):
                self._note_pause(int(item.t[0]))
                self._heard = int(item.t[-1])
                self.counts["events"] += len(item)
                self.synthesizer.add_events(item)
            elif isinstance(item, Frame):
                yield from self._take(item)
            elif isinstance(item, Progress):
                self._note_pause(item.t)
                self._heard = item.t
                yield from self._shots(item.t - wait)
            elif isinstance(item, Reset):
                self.synthesizer.reset()
                self._restart()
            if self._chosen and not self._chosen.waiting:
                return
        if not self._live:
            require(self.counts["keyframes"], "There are no frames to serve as key-frames.")
            yield from self._shots(2**63 if self._chosen else self._heard or 0)

    def set_rate(self, rate: float) -> None:
        """It takes effect with the next item. Safe to call from another thread."""
        self._settings = replace(self._settings, rate=rate)

    def _restart(self) -> None:
        self._retime(None)
        self._keyframes: deque[Frame] = deque()
        self._frames_seen, self._needy = 0, True
        self._heard = None
        self._unbroken_since: Nanoseconds | None = None

    def _retime(self, after: Nanoseconds | None) -> None:
        self._rate = self._settings.rate
        self._ticks = Ticks(self._rate) if self._rate else Times()
        if after is not None and isinstance(self._ticks, Ticks):
            self._ticks.start(after + 1)

    def _take(self, stamped: Frame) -> Iterator[OutputFrame]:
        frame = replace(stamped, t=stamped.t - self.synthesizer.frame_delay)
        if self._keyframes and frame.t <= self._keyframes[-1].t:
            self.counts["keyframes out of order"] += 1
            return
        self._frames_seen += 1
        if isinstance(self._ticks, Times) and not self._chosen:
            self._ticks.waiting.append(frame.t)
        if (self._frames_seen - 1) % self._settings.keyframe_every or not self._wants(frame):
            return
        try:
            self.synthesizer.add_keyframe(stamped.image, stamped.t)
        except LateKeyframe as error:
            self.counts["keyframes too late"] += 1
            if self.counts["keyframes too late"] == 1:
                _log.warning("%s Such key-frames are ignored.", error)
            return
        self.counts["keyframes"] += 1
        self._needy = False
        self._check_pace(frame)
        self._keyframes.append(frame)
        while len(self._keyframes) > 1 and self._keyframes[1].t < frame.t - SECOND:
            self._keyframes.popleft()
        if isinstance(self._ticks, Ticks) and not self._ticks.started:
            self._ticks.start(frame.t)
        if self._live and frame.t - (self._keyframes[0].t if self._heard is None else self._heard) > _SILENCE:
            self.halted = "No events are arriving: key-frames pass through unchanged."
            if sum(1 for _ in self._ticks.due(frame.t)):
                yield self._shot(frame.t, frame)

    def _shots(self, until: Nanoseconds) -> Iterator[OutputFrame]:
        for t in (self._chosen or self._ticks).due(until):
            keyframe = next((keyframe for keyframe in reversed(self._keyframes) if keyframe.t <= t), None)
            if keyframe is None:
                require(not self._chosen, f"There is no key-frame at or before {format_time(t)} s.")
            elif self._live is None or self._may_show(t, keyframe, self._live):
                yield self._shot(t, keyframe)

    def _shot(self, t: Nanoseconds, keyframe: Frame) -> OutputFrame:
        self.counts["frames"] += 1
        start, finish = time.perf_counter(), self.synthesizer.prepare(t)
        shot = OutputFrame(t, keyframe, self._settings.tolerance, finish, time.perf_counter() - start)
        self._needy |= self._settings.on_demand and keyframe is self._keyframes[-1] and shot.needs_keyframe
        return shot

    def _wants(self, frame: Frame) -> bool:
        return (
            not self._settings.on_demand or self._needy or bool(self.halted) or frame.t - self._keyframes[-1].t > STALE
        )

    def _may_show(self, t: Nanoseconds, keyframe: Frame, live: Live) -> bool:
        if self._unbroken_since is not None and keyframe.t < self._unbroken_since:
            self.halted = "The events broke off: output resumes at the next key-frame."
        elif 0 < live.max_keyframe_age < t - keyframe.t:
            self.halted = f"No key-frame for over {live.max_keyframe_age / SECOND:g} s: output has stopped."
        else:
            self.halted = None
        if self.halted or live.is_behind():
            self.counts["frames skipped"] += 1
            return False
        return True

    def _note_pause(self, t: Nanoseconds) -> None:
        if self._live and self._heard is not None and t - self._heard > _SILENCE:
            self._unbroken_since = t - SECOND // 100

    def _check_pace(self, keyframe: Frame) -> None:
        rate = self._settings.rate
        if self._keyframes and not (self._warned_of_pace or self._chosen):
            keyframe_rate = SECOND / (keyframe.t - self._keyframes[-1].t)
            if keyframe_rate > 1.01 * rate > 0:
                self._warned_of_pace = True
                _log.warning(
                    "Key-frames come at %.0f Hz and outpace the %g Hz output, so synthesis adds little. "
                    "Raise the rate, or thin them with keyframe_every.",
                    keyframe_rate,
                    rate,
                )


def warm_up(settings: SynthesisSettings, size: tuple[int, int] | None = None) -> None:
    """Check the settings' files and compile the kernels, so that the first live frame does not wait for it.

    The convolutions are compiled for each size, so call this again once the sensor's is known.
    """
    if settings.registration:
        Registration.load(settings.registration)
    y, x = np.indices((48, 48), np.uint16).reshape(2, -1)
    # Grey and colour, a binned sensor, a still part and an old key-frame each have kernels of their own.
    for channels in [(3,)] if size else [(3,), ()]:
        max_pixels = settings.max_pixels if size else 200**2
        synthesizer = _synthesizer(size or (256, 256), replace(settings, registration=None, max_pixels=max_pixels))
        for t in (0, 2):
            synthesizer.add_keyframe(np.zeros((synthesizer.height, synthesizer.width, *channels), np.uint8), t)
            synthesizer.add_events(Events(np.full(len(x), t + 1), x, y, x % 12 < 6))
        synthesizer.render(3 if size else 2 * SECOND)


def _synthesizer(size: tuple[int, int], settings: SynthesisSettings) -> Synthesizer:
    names = "registration", "weights", "device", "backend", "method", "contrast", "step_ms", "max_pixels"
    return Synthesizer(*size, **{name: getattr(settings, name) for name in names})
