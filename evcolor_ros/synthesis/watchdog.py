"""Stops a live output that would send an old picture under a new stamp. Files need none of this."""

from collections.abc import Callable

from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.synthesis.settings import LONGEST_KEYFRAME_WAIT

_MAX_SILENCE = SECOND // 4
"""A longer pause in the events may be a loss, so nothing is synthesized across it."""
_MAX_KEYFRAME_WAIT = LONGEST_KEYFRAME_WAIT + SECOND // 10
"""By then, the reconstruction has taken over."""
_PACKET_LENGTH = 10 * MILLISECOND
"""A key-frame this shortly before the events resume still counts as after the pause."""


class Watchdog:
    def __init__(self, max_keyframe_age: Nanoseconds, is_behind: Callable[[], bool]) -> None:
        """A `max_keyframe_age` of 0 lifts that limit. `is_behind` tells whether input is piling up."""
        self._max_keyframe_age = max_keyframe_age
        self._is_behind = is_behind
        self.halted: str | None = None
        """Why output has stopped, if it has."""
        self.reset()

    def reset(self) -> None:
        self._last_event_t: Nanoseconds | None = None
        self._events_resumed_t: Nanoseconds | None = None
        self._outage_length: Nanoseconds = 0

    def note_events(self, start: Nanoseconds, end: Nanoseconds) -> None:
        """The event stream has covered this time, whether or not anything happened in it."""
        if self._last_event_t is not None and start - self._last_event_t > _MAX_SILENCE:
            self._events_resumed_t = start - _PACKET_LENGTH
            self._outage_length = start - self._last_event_t
        self._last_event_t = end

    def check_silence(self, keyframe_t: Nanoseconds, oldest_keyframe_t: Nanoseconds) -> bool:
        """Whether key-frames are arriving without events. If so, they should pass through."""
        silent_since = oldest_keyframe_t if self._last_event_t is None else self._last_event_t
        if keyframe_t - silent_since <= _MAX_SILENCE:
            return False
        self.halted = "No events are arriving: key-frames pass through unchanged."
        return True

    def allows(self, t: Nanoseconds, keyframe_t: Nanoseconds | None, restores: bool) -> bool:
        """Whether to make the frame at `t` after that key-frame. With restoration, the events can go on without it."""
        is_too_old = keyframe_t is not None and 0 < self._max_keyframe_age < t - keyframe_t
        if self._would_bridge_outage(t, keyframe_t, restores):
            self.halted = "The events broke off: output resumes at the next key-frame."
        elif is_too_old and not restores:
            self.halted = f"No key-frame for over {self._max_keyframe_age / SECOND:g} s: output has stopped."
        else:
            self.halted = None
        return self.halted is None and not self._is_behind()

    def _would_bridge_outage(self, t: Nanoseconds, keyframe_t: Nanoseconds | None, restores: bool) -> bool:
        if self._events_resumed_t is None:
            return False
        if t < self._events_resumed_t:
            return True
        if keyframe_t is None or keyframe_t >= self._events_resumed_t:
            return False
        # The frame camera may have shared the outage, so that time does not count against it.
        waited = t - keyframe_t - self._outage_length
        return not restores or waited <= _MAX_KEYFRAME_WAIT
