"""Keeps the recent data and the states derived from it, so that data may arrive late or out of order.

A state is a function of the data stamped up to `settled_t`. Late data drops the states that it outdates, and they are
derived again when they are next needed. That is why the order of arrival cannot change a frame.
"""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from operator import attrgetter

import numpy as np

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Events, format_time
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import STEP
from evcolor_ros.synthesis.state import Keyframe
from evcolor_ros.synthesis.stepper import Stepper, StreamState

REPLAY_WINDOW = SECOND // 2 + STEP
"""How far behind the newest data a key-frame may arrive, or a frame be asked for."""

# So much may wait for a first render. Beyond it, the replay window applies anyway.
_MAX_WAITING_EVENTS = 16_000_000
_MAX_WAITING_KEYFRAMES = 256
_STATE_SPACING = SECOND // 4
"""Of the older states, one is kept in about this much time."""

_time = attrgetter("t")
_settled_time = attrgetter("settled_t")


class LateKeyframe(InputError):
    """The events that followed the key-frame have been let go."""


class StateCache:
    def __init__(self, stepper: Stepper, events: EventBuffer, sensor: SensorModel) -> None:
        self.events = events
        self._stepper = stepper
        self._initial_sensor = sensor
        self._keyframes: list[Keyframe] = []
        self._states: list[StreamState] = []  # In time order. Only the first may rest on data that is gone.
        self._horizon: Nanoseconds | None = None  # Nothing before this can be revisited.

    @property
    def sensor(self) -> SensorModel:
        """As of the newest state."""
        newest = self._states[-1:]  # Read once, as another thread may ask while this one renders.
        return newest[0].sensor if newest else self._initial_sensor

    def add_keyframe(self, keyframe: Keyframe) -> None:
        """It replaces any other of the same time."""
        if self._horizon is not None and keyframe.t <= self._horizon:
            raise LateKeyframe(f"The key-frame of {format_time(keyframe.t)} s arrived over half a second late.")
        first = bisect_left(self._keyframes, keyframe.t, key=_time)
        end = bisect_right(self._keyframes, keyframe.t, key=_time)
        self._keyframes[first:end] = [keyframe]
        self._invalidate_from(keyframe.t)

    def add_events(self, events: Events) -> None:
        if self._horizon is not None and len(events) and events.t.min() <= self._horizon:
            events = events[events.t > self._horizon]
        earliest = self.events.add(events)
        if earliest is not None:
            self._invalidate_from(earliest)

    def state_before(self, t: Nanoseconds) -> StreamState:
        """The state from which `t` is at most one step away."""
        if self._horizon is not None and t < self._horizon:
            raise InputError("That time is over half a second behind the last frame.")
        state = self._derive(t)
        if state is None:
            nor_events = ", and no event" if self._stepper.restores else ""
            raise InputError(f"There is no key-frame at or before {format_time(t)} s{nor_events}.")
        return state

    def remember(self, state: StreamState, known_until: Nanoseconds) -> None:
        """Cache the two newest states and a few older ones. `state` was made from the data up to `known_until`."""
        if state.settled_t > known_until:
            return
        states = self._states
        states[bisect_left(states, state.settled_t, key=_settled_time) :] = [state]
        if len(states) > 3 and states[-3].t - states[-4].t < _STATE_SPACING:
            del states[-3]

    def note_rendered(self, t: Nanoseconds) -> None:
        """Let go of what lies over the replay window behind the frame at `t`."""
        self._forget_before(min(t, self._newest_data()) - REPLAY_WINDOW)

    def reset(self) -> None:
        """Forget everything but the calibration."""
        if self._keyframes:  # The last one counts too, whether or not a frame has been made from it.
            self._derive(self._keyframes[-1].t + self._stepper.settling_time)
        self._initial_sensor = self.sensor
        self._keyframes = []
        self._states = []
        self._horizon = None
        self.events.forget(np.iinfo(np.int64).max)

    def _derive(self, t: Nanoseconds) -> StreamState | None:
        # Start from the newest cached state that leads to `t`.
        state = next((state for state in reversed(self._states) if _leads_to(state, t)), None)

        # Pass through the key-frames since. Each may use the events up to the next.
        first = bisect_right(self._keyframes, state.t, key=_time) if state else 0
        keyframes = self._keyframes[first : bisect_right(self._keyframes, t, key=_time)]
        for index, keyframe in enumerate(keyframes, 1):
            is_last = index == len(keyframes)
            until = t if is_last else keyframes[index].t - 1
            state = self._stepper.at_keyframe(state or self._initial_sensor, keyframe, until)
            if not is_last:
                state = replace(state, settled_t=min(state.settled_t, until))
            self.remember(state, t)
        if state is None:
            state = self._stepper.before_keyframes(self._initial_sensor, t)
            if state is None:
                return None
            self.remember(state, t)

        # Then commit step by step.
        while True:
            state, has_arrived = self._stepper.commit_towards(state, t)
            if has_arrived:
                return state
            self.remember(state, t)

    def _invalidate_from(self, t: Nanoseconds) -> None:
        """Drop the states that data stamped `t` outdates. Bound the memory even if no one is rendering."""
        del self._states[bisect_left(self._states, t, key=_settled_time) :]
        if len(self.events) > _MAX_WAITING_EVENTS or len(self._keyframes) > _MAX_WAITING_KEYFRAMES:
            state = self._derive(t - REPLAY_WINDOW)
            if state is not None:
                self.remember(state, t - REPLAY_WINDOW)
            self._forget_before(t - REPLAY_WINDOW)

    def _forget_before(self, t: Nanoseconds) -> None:
        """Keep the last state before `t`, and the data from there on."""
        del self._states[: max(bisect_left(self._states, t, key=_settled_time) - 1, 0)]
        if self._states and self._states[0].settled_t < t:
            settled = self._states[0].t
        elif self._keyframes and self._keyframes[0].t < t:
            return  # No state covers that key-frame yet.
        else:
            settled = t - 1
        self._horizon = t - 1 if self._horizon is None else max(self._horizon, t - 1)
        del self._keyframes[: bisect_right(self._keyframes, settled, key=_time)]
        self.events.forget(settled - self._stepper.look_back)

    def _newest_data(self) -> Nanoseconds:
        times = [keyframe.t for keyframe in self._keyframes[-1:]]
        if self.events.newest is not None:
            times.append(self.events.newest)
        return max(times, default=self._states[0].t if self._states else 0)


def _leads_to(state: StreamState, t: Nanoseconds) -> bool:
    return state.settled_t <= t and (state.t < t or state.can_show_own_time)
