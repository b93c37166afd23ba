"""The stage after every source: it marks progress, and tells a jump of the clock from a stray stamp.

Three kinds of item are held back until later data shows whether their stamps are true:

- any item that is far from the stream so far, which is a jump if the next one is close to it;
- a lone event ahead of the stream, which would bring about frames for a time that has not come;
- a frame that is well ahead of the events, which cannot be used before they reach it anyway.
"""

import logging
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Progress, Reset
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

MAX_DISORDER = 100 * MILLISECOND
"""A stream that steps back further than this has looped or been reset."""
MAX_GAP = 10 * SECOND
"""A silence longer than this, of events and frames alike, is a jump too. No frames are made to fill it."""

_MAX_LONE_EVENT_LEAD = 250 * MILLISECOND  # A single event further ahead than this waits for a second one.
_MAX_INTERVAL_RATIO = 1.5  # A frame interval this much longer than the last has skipped a frame, or has a wrong stamp.
_MAX_RETURNS = 3  # So many jumps back and forth between two distant times mean that there are two clocks.

_Timed = Events | Frame | Progress

_log = logging.getLogger(__name__)


class JumpDetector:
    def __init__(self) -> None:
        self.stray_events = 0
        """How many events were dropped for stamps that fitted nowhere."""
        self.stray_frames = 0
        """The same for frames."""
        self.duplicates = 0
        """How many events were dropped because their packet came twice in a row."""
        self._early_event: Events | None = None
        self._early_frame: Frame | None = None
        self._last_jump_origin: Nanoseconds | None = None
        self._returns = 0
        self._forget_stream()

    @property
    def strays(self) -> int:
        return self.stray_events + self.stray_frames

    def feed(self, item: Item) -> Iterator[Item]:
        if isinstance(item, Events):
            yield from self._feed_events(item)
        elif isinstance(item, Frame):
            yield from self._feed_frame(item)
        elif isinstance(item, Progress):
            yield from self._settle_early_event(item.t)
            yield from self._place_events(item)
        elif isinstance(item, Reset):
            yield from self._release_early_frame()
            self._forget_stream()
            yield item
        else:
            yield item

    def finish(self) -> Iterator[Item]:
        """The stream is over, so its last events are complete."""
        yield from self._settle_early_event(now=2**63)
        yield from self._release_early_frame()
        self._drop_suspect()
        if self.stray_events:
            _log.warning("Dropped %d event(s) whose stamps fit nowhere in the recording.", self.stray_events)
        if self.stray_frames:
            _log.warning("Dropped %d frame(s) whose stamps fit nowhere in the recording.", self.stray_frames)
        if self._event_t is not None:
            yield Progress(self._event_t)

    def _forget_stream(self) -> None:
        self._event_t: Nanoseconds | None = None  # The latest stamp that has been passed on.
        self._frame_t: Nanoseconds | None = None  # Likewise.
        self._frame_interval = 0
        self._frame_lag = 0  # How far the events had passed the last frame when it arrived.
        self._last_packet: Events | None = None
        self._suspect: _Timed | None = None  # An item far from the stream: a stray, or the start of a jump.

    def _feed_events(self, packet: Events) -> Iterator[Item]:
        if len(packet) == 0:
            return
        is_duplicate = len(packet) > 1 and self._last_packet is not None and _are_equal(self._last_packet, packet)
        self._last_packet = packet
        if is_duplicate:
            self.duplicates += len(packet)
            return
        for run in _continuous_runs(packet):
            start = int(run.t[0])
            yield from self._settle_early_event(start)
            if len(run) == 1 and start > self._latest_t(default=start) + _MAX_LONE_EVENT_LEAD:
                self._early_event = run
            else:
                yield from self._place_events(run)

    def _settle_early_event(self, now: Nanoseconds) -> Iterator[Item]:
        """The held event is true if the stream goes on from its time."""
        event = self._early_event
        if event is None:
            return
        self._early_event = None
        if now >= int(event.t[0]) - MAX_DISORDER:
            yield from self._place_events(event)
        else:
            self.stray_events += 1

    def _place_events(self, item: Events | Progress) -> Iterator[Item]:
        if self._early_frame is not None and not self._is_ahead(self._early_frame, event_t=_end_of(item)):
            yield from self._release_early_frame()
        yield from self._place(item)

    def _feed_frame(self, frame: Frame) -> Iterator[Item]:
        early = self._early_frame
        continues_stream = self._frame_t is None or frame.t >= self._frame_t
        if early is not None and continues_stream and frame.t < early.t - MAX_DISORDER:
            self._early_frame = None
            self.stray_frames += 1
        yield from self._release_early_frame()

        skips_ahead = self._frame_t is None or frame.t - self._frame_t > _MAX_INTERVAL_RATIO * self._frame_interval
        if skips_ahead and self._is_ahead(frame, self._event_t):
            self._early_frame = frame
        else:
            yield from self._place(frame)

    def _is_ahead(self, frame: Frame, event_t: Nanoseconds | None) -> bool:
        """Whether `frame` is much further ahead of the events, which have reached `event_t`, than the last one was."""
        return event_t is None or event_t - frame.t < self._frame_lag - MAX_DISORDER

    def _release_early_frame(self) -> Iterator[Item]:
        frame = self._early_frame
        if frame is not None:
            self._early_frame = None
            yield from self._place(frame)

    def _place(self, item: _Timed) -> Iterator[Item]:
        """Pass `item` on if it continues the stream. If not, it is the first or the second sign of a jump."""
        suspect = self._suspect
        start = _start_of(item)
        if self._continues_stream(item):
            # Frames that go on as before say nothing about a jump of the events, and the other way round.
            if isinstance(suspect, Frame) == isinstance(item, Frame):
                self._drop_suspect()
            yield item
            yield from self._advance(item)
        elif suspect is not None and abs(start - _end_of(suspect)) <= MAX_GAP:
            self._require_one_clock(before=self._latest_t(default=start), after=start)
            self._forget_stream()
            yield Reset()
            yield from self._place(suspect)
            yield from self._place(item)
        else:
            self._drop_suspect()
            self._suspect = item

    def _continues_stream(self, item: _Timed) -> bool:
        start = _start_of(item)
        latest_of_its_kind = self._frame_t if isinstance(item, Frame) else self._event_t
        steps_back = latest_of_its_kind is not None and start < latest_of_its_kind - MAX_DISORDER
        return not steps_back and abs(start - self._latest_t(default=start)) <= MAX_GAP

    def _advance(self, item: _Timed) -> Iterator[Progress]:
        end = _end_of(item)
        if isinstance(item, Frame):
            if self._frame_t is None or end > self._frame_t:
                self._frame_interval = 0 if self._frame_t is None else end - self._frame_t
                self._frame_lag = 0 if self._event_t is None else self._event_t - end
                self._frame_t = end
        elif self._event_t is None or end > self._event_t:
            self._event_t = end
            if isinstance(item, Events):
                yield Progress(end - 1)  # The next packet may hold more events with this stamp.

    def _latest_t(self, default: Nanoseconds) -> Nanoseconds:
        return max((t for t in (self._event_t, self._frame_t) if t is not None), default=default)

    def _drop_suspect(self) -> None:
        if isinstance(self._suspect, Events):
            self.stray_events += len(self._suspect)
        elif isinstance(self._suspect, Frame):
            self.stray_frames += 1
        self._suspect = None

    def _require_one_clock(self, before: Nanoseconds, after: Nanoseconds) -> None:
        origin = self._last_jump_origin
        is_return = origin is not None and abs(after - origin) <= MAX_GAP and abs(after - before) > MAX_GAP
        self._returns = self._returns + 1 if is_return else 0
        self._last_jump_origin = before
        require(
            self._returns < _MAX_RETURNS,
            f"The events and the frames are stamped {abs(after - before) / SECOND:.0f} s apart. "
            "Put both cameras on one clock.",
        )


def _are_equal(a: Events, b: Events) -> bool:
    if a.t[0] != b.t[0]:
        return False
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in ("t", "x", "y", "polarity"))


def _start_of(item: _Timed) -> Nanoseconds:
    return int(item.t[0]) if isinstance(item, Events) else item.t


def _end_of(item: _Timed) -> Nanoseconds:
    return int(item.t[-1]) if isinstance(item, Events) else item.t


def _continuous_runs(events: Events) -> Iterator[Events]:
    """Cut a packet wherever its time jumps, and put each part in order."""
    if events.t.max() - events.t.min() <= MAX_DISORDER:
        yield events.in_order()
        return
    jumps = np.flatnonzero(np.abs(np.diff(events.t)) > MAX_DISORDER) + 1
    for start, end in pairwise([0, *jumps, len(events)]):
        yield events[start:end].in_order()
