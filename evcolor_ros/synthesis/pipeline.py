"""Drives a Synthesizer from a stream, for files and live topics alike."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset, format_time
from evcolor_ros.core.time.schedule import Ticks, Times
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.synthesis.output_frame import MAX_USEFUL_AGE, OutputFrame
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.state_cache import LateKeyframe
from evcolor_ros.synthesis.synthesizer import Synthesizer
from evcolor_ros.synthesis.watchdog import Watchdog

_END_OF_TIME = 2**63
_MAX_WRONG_SIZES = 3
"""If a stream starts with so many frames of the wrong size, they are another camera's."""
_MAX_FRAMES_AHEAD = SECOND // 2
"""Even a still scene has noise events, so frames that outlast the events by more than this are suspect."""
_FIRST_KEYFRAME_WAIT = SECOND // 2
"""Output starts with the first key-frame. If the events go on for longer than this without one, it starts anyway."""
_PACE_MARGIN = 1.01
"""Key-frames at the output's own rate must not seem faster through the jitter of their stamps."""

_log = logging.getLogger(__name__)


class Pipeline:
    """Chooses the key-frames and the output times. The `Synthesizer` makes the pictures."""

    def __init__(self, size: tuple[int, int], settings: SynthesisSettings, watchdog: Watchdog | None = None) -> None:
        """`size` is the event sensor's. A live stream has a `watchdog`, and a file has none."""
        self.synthesizer = Synthesizer(*size, **settings.for_synthesizer())
        self.counts: Counter[str] = Counter()
        """Totals of events, key-frames and frames, and of whatever was skipped."""
        self._settings = settings
        self._watchdog = watchdog
        self._chosen_times: Times | None = None
        self._has_warned_of_pace = False
        self._schedule = _schedule(settings.rate)
        self._restart()

    @property
    def halted(self) -> str | None:
        """Why live output has stopped, if it has."""
        return self._watchdog.halted if self._watchdog else None

    def run(self, items: Iterable[Item], at: Iterable[Nanoseconds] | None = None) -> Iterator[OutputFrame]:
        """Yield a frame at each tick that the stream passes or, with `at`, at each of those ascending times."""
        self._chosen_times = None if at is None else Times(at)
        # A frame that is stamped late shows an instant that the stream has already passed. A file can wait for it.
        wait = 0 if self._watchdog else max(self.synthesizer.frame_delay, 0)
        for item in items:
            if isinstance(item, Events):
                self._add_events(item)
            elif isinstance(item, Frame):
                yield from self._add_frame(item)
            elif isinstance(item, Progress):
                self._note_progress(item.t, item.t)
                self._start_without_keyframes(after=_FIRST_KEYFRAME_WAIT)
                yield from self._frames_until(item.t - wait)
            elif isinstance(item, Reset):
                self.synthesizer.reset()
                self._restart()
            if self._chosen_times and not self._chosen_times.waiting:
                return
        if not self._watchdog:
            yield from self._finish()

    def change(self, settings: SynthesisSettings) -> None:
        """Go on with another `rate` or `keyframe_every`. Call this between two items, in the thread of `run`."""
        is_new_rate = settings.rate != self._settings.rate
        self._settings = settings
        if is_new_rate:
            has_started = self._keyframes or (isinstance(self._schedule, Ticks) and self._schedule.started)
            self._schedule = _schedule(settings.rate)
            if isinstance(self._schedule, Ticks) and has_started and self._progress_t is not None:
                self._schedule.start(self._progress_t + 1)

    def _restart(self) -> None:
        self._schedule = _schedule(self._settings.rate)
        self._keyframes: deque[Frame] = deque()  # Of the last second, on the event clock.
        self._frames_seen = 0
        self._keyframe_needed = True
        self._first_event_t: Nanoseconds | None = None
        self._newest_event_t: Nanoseconds | None = None
        self._progress_t: Nanoseconds | None = None  # All events up to here have been delivered.
        if self._watchdog:
            self._watchdog.reset()

    def _note_progress(self, start: Nanoseconds, end: Nanoseconds) -> None:
        self._progress_t = end
        if self._watchdog:
            self._watchdog.note_events(start, end)

    def _add_events(self, events: Events) -> None:
        if self._first_event_t is None:
            self._first_event_t = int(events.t[0])
        self._newest_event_t = int(events.t[-1])
        self._note_progress(int(events.t[0]), self._newest_event_t)
        self.counts["events"] += len(events)
        self.synthesizer.add_events(events)

    def _start_without_keyframes(self, after: Nanoseconds) -> None:
        """Start the output if the events have lasted for `after`: at the first event of a file, or now if live."""
        if not self._settings.restores or not isinstance(self._schedule, Ticks) or self._schedule.started:
            return
        first, last = self._first_event_t, self._progress_t
        if first is not None and last is not None and last - first >= after:
            self._schedule.start(last if self._watchdog else first)

    def _add_frame(self, stamped: Frame) -> Iterator[OutputFrame]:
        frame = replace(stamped, t=stamped.t - self.synthesizer.frame_delay)
        if not self._is_usable(frame):
            return
        if isinstance(self._schedule, Times) and not self._chosen_times:
            self._schedule.waiting.append(frame.t)
        is_withheld = self._frames_seen % self._settings.keyframe_every != 0
        self._frames_seen += 1
        if is_withheld or not self._wants_keyframe(frame.t):
            return

        try:
            self.synthesizer.add_keyframe(stamped.image, stamped.t, stamped.exposure)
        except LateKeyframe as error:
            self._count_dropped("keyframes too late", f"{error} Such key-frames are ignored.")
            return
        self.counts["keyframes"] += 1
        self._keyframe_needed = False
        self._check_pace(frame.t)
        self._keyframes.append(frame)
        while len(self._keyframes) > 1 and self._keyframes[1].t < frame.t - SECOND:
            self._keyframes.popleft()
        if isinstance(self._schedule, Ticks) and not self._schedule.started:
            self._schedule.start(frame.t)

        events_are_silent = self._watchdog and self._watchdog.check_silence(frame.t, self._keyframes[0].t)
        if events_are_silent and list(self._schedule.due(frame.t)):
            yield self._render(frame.t, frame)

    def _is_usable(self, frame: Frame) -> bool:
        try:
            self.synthesizer.require_keyframe_size(frame.size)
        except InputError:
            if not self.counts["keyframes"] and self.counts["frames of another size"] + 1 >= _MAX_WRONG_SIZES:
                raise
            width, height = frame.size
            warning = f"The frame of {format_time(frame.t)} s is {width}x{height}. Frames of another size are dropped."
            self._count_dropped("frames of another size", warning)
            return False
        if self._keyframes and frame.t <= self._keyframes[-1].t:
            self.counts["keyframes out of order"] += 1
            return False
        return True

    def _wants_keyframe(self, t: Nanoseconds) -> bool:
        if not self._settings.on_demand or self._keyframe_needed or self.halted:
            return True
        return t - self._keyframes[-1].t > MAX_USEFUL_AGE

    def _frames_until(self, end: Nanoseconds) -> Iterator[OutputFrame]:
        for t in (self._chosen_times or self._schedule).due(end):
            keyframe = next((keyframe for keyframe in reversed(self._keyframes) if keyframe.t <= t), None)
            if keyframe is None and not self._settings.restores:
                require(not self._chosen_times, f"There is no key-frame at or before {format_time(t)} s.")
            elif self._watchdog and not self._watchdog.allows(
                t, keyframe.t if keyframe else None, self._settings.restores
            ):
                self.counts["frames skipped"] += 1
            else:
                yield self._render(t, keyframe)

    def _render(self, t: Nanoseconds, keyframe: Frame | None) -> OutputFrame:
        start = time.perf_counter()
        estimate = self.synthesizer.estimate(t)
        output = OutputFrame(t, keyframe, estimate, self._settings.tolerance, seconds=time.perf_counter() - start)
        self.counts["frames"] += 1
        if self._settings.on_demand and keyframe and keyframe is self._keyframes[-1] and output.needs_keyframe:
            self._keyframe_needed = True
        return output

    def _finish(self) -> Iterator[OutputFrame]:
        """The end of a file."""
        if not self.counts["keyframes"]:
            require(self._settings.restores, "There are no frames to serve as key-frames, and restoration is off.")
            require(
                self._settings.rate or self._chosen_times, "There are no frames for a rate of 0 to follow. Set a rate."
            )
        self._start_without_keyframes(after=0)
        yield from self._frames_until(_END_OF_TIME if self._chosen_times else self._progress_t or 0)
        events_end = self._newest_event_t
        if events_end is not None and self._keyframes and self._keyframes[-1].t - events_end > _MAX_FRAMES_AHEAD:
            _log.warning(
                "The frames run ahead of the events, which end at %s s, %.1f s before the last frame. "
                "The frames' clock may be off or run faster: put both cameras on one clock.",
                format_time(events_end),
                (self._keyframes[-1].t - events_end) / SECOND,
            )

    def _count_dropped(self, reason: str, warning: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] == 1:
            _log.warning("%s", warning)

    def _check_pace(self, keyframe_t: Nanoseconds) -> None:
        """Restoration improves on the key-frames themselves, so it is of use at any rate."""
        if self._settings.restores or self._has_warned_of_pace or self._chosen_times or not self._keyframes:
            return
        keyframe_rate = SECOND / (keyframe_t - self._keyframes[-1].t)
        if keyframe_rate > _PACE_MARGIN * self._settings.rate > 0:
            self._has_warned_of_pace = True
            _log.warning(
                "Key-frames come at %.0f Hz and outpace the %g Hz output, so synthesis adds little. "
                "Raise the rate, or thin them with keyframe_every.",
                keyframe_rate,
                self._settings.rate,
            )


def _schedule(rate: float) -> Ticks | Times:
    """With a rate of 0, the camera frames' times are added as they come."""
    return Ticks(rate) if rate else Times()
