"""The light's state machine. The light is on only under a start that nothing has ended.

                  connect           start            hold
    DISCONNECTED ---------> DARK ---------> PLAYING -------> HOLDING
          ^                   ^                |    <-------    |
          |                   |                |     HOLD_S     |
          |                   +--- stop, or the time is up -----+
          +------------------------- any error -----------------+

Any thread may give commands. They go through one queue to the thread in `run`, which alone touches the driver.
"""

import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.base import Light, LightUnavailable, StoppedAtLight
from evcolor_ros.devices.light.pattern import Pattern

HOLD_S = 1.5
"""How long a hold lasts: enough for a colour camera's exposure to settle."""
FIRST_CONNECTION_S = 15.0
"""How long the light may take to appear and boot. A start waits for it that long, and then its absence is an error."""
WHITE = Pattern(colours=((1.0, 1.0, 1.0),), durations=(SECOND // 2,), name="white")

_RECONNECT_PERIOD_S = 0.5
_EXIT_POLL_S = 0.1


class LightState(Enum):
    DISCONNECTED = "disconnected"
    DARK = "dark"
    PLAYING = "playing"
    HOLDING = "holding"


@dataclass(frozen=True)
class LightStatus:
    state: LightState = LightState.DISCONNECTED
    pattern: Pattern | None = None
    """The pattern of the start that is in force. None unless the light is on."""
    awaits_first_connection: bool = True
    start_is_queued: bool = False
    error: str | None = None
    """Why the light is disconnected or, once it is back, why the last start failed."""


@dataclass(frozen=True)
class _Command:
    done: Future[None] = field(default_factory=Future, init=False)
    """Completes when the command has taken effect, or raises an InputError that says why it has not."""


@dataclass(frozen=True)
class _Start(_Command):
    pattern: Pattern
    seconds: float


@dataclass(frozen=True)
class _ChangePattern(_Command):
    pattern: Pattern


class _Stop(_Command):
    pass


class _Hold(_Command):
    pass


class LightController:
    def __init__(
        self,
        light: Light,
        on_change: Callable[[LightStatus], None] = lambda status: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`on_change` is called in the thread of `run`, with the first status and each that differs from the last."""
        self.status = LightStatus()
        """Replaced as a whole, so any thread may read it."""
        self._has_reported = False
        self._light = light
        self._on_change = on_change
        self._clock = clock
        self._commands: queue.SimpleQueue[_Command] = queue.SimpleQueue()
        self._state = LightState.DISCONNECTED
        self._pattern: Pattern | None = None
        self._queued_start: _Start | None = None
        self._connection_error: str | None = None
        self._start_error: str | None = None
        self._awaits_first_connection = True
        self._first_connection_ends_at = clock() + FIRST_CONNECTION_S
        self._start_ends_at = 0.0
        self._hold_ends_at = 0.0
        self._driver_due_at = 0.0

    def start(self, pattern: Pattern, seconds: float = math.inf) -> Future[None]:
        """Play the pattern for so long. This replaces any earlier start."""
        return self._submit(_Start(pattern, seconds))

    def stop(self) -> Future[None]:
        """End the start that is in force, or cancel one that waits for the light."""
        return self._submit(_Stop())

    def hold(self) -> Future[None]:
        """Show steady white for HOLD_S, within the start that is in force."""
        return self._submit(_Hold())

    def change_pattern(self, pattern: Pattern) -> Future[None]:
        """Play another pattern for the rest of the start that is in force."""
        return self._submit(_ChangePattern(pattern))

    def run(self, exiting: threading.Event) -> None:
        """Drive the light until `exiting` is set. However this ends, the light is turned off."""
        try:
            while not exiting.is_set():
                self.step(max_wait_s=_EXIT_POLL_S)
        finally:
            self._disconnect("The controller is exiting.")
            self._cancel_queued_start("The controller is exiting.")
            self._report()

    def step(self, max_wait_s: float = 0.0) -> None:
        """Obey every command that has come, in order, and then do what is due."""
        wait_s = min(max(self._next_deadline() - self._clock(), 0.0), max_wait_s)
        with suppress(queue.Empty):
            self._obey(self._commands.get(timeout=wait_s))
            while True:
                self._obey(self._commands.get_nowait())
        try:
            self._advance()
        except LightUnavailable as error:
            self._disconnect(str(error))
        self._report()

    def _submit(self, command: _Command) -> Future[None]:
        self._commands.put(command)
        return command.done

    def _obey(self, command: _Command) -> None:
        if isinstance(command, _Start):
            self._cancel_queued_start("A later start has replaced this one.")
            if self._state is LightState.DISCONNECTED and self._awaits_first_connection:
                self._queued_start = command
                return
        try:
            self._end_start_if_time_is_up()
            self._execute(command)
        except InputError as error:
            if isinstance(error, LightUnavailable):
                self._disconnect(str(error))
            self._report()
            command.done.set_exception(error)
        else:
            self._report()
            command.done.set_result(None)

    def _execute(self, command: _Command) -> None:
        match command:
            case _Start(pattern=pattern, seconds=seconds):
                require(self._state is not LightState.DISCONNECTED, f"Nothing was started. {self._connection_error}")
                self._use_pattern(pattern)
                self._start_ends_at = self._clock() + seconds
                self._start_error = None
            case _Stop():
                self._cancel_queued_start("A stop has cancelled this start.")
                self._start_error = None
                if self._is_on:
                    self._darken()
            case _Hold():
                require(self._is_on, "The light has not been started.")
                self._play(WHITE, LightState.HOLDING)
                self._hold_ends_at = self._clock() + HOLD_S
            case _ChangePattern(pattern=pattern):
                require(self._is_on, "The light has not been started.")
                self._use_pattern(pattern)

    def _advance(self) -> None:
        """Make the transitions that no command causes."""
        if self._awaits_first_connection and self._clock() >= self._first_connection_ends_at:
            self._awaits_first_connection = False
            self._connection_error = self._connection_error or "The light has not connected."
            if self._queued_start:
                self._start_error = f"The light did not connect within {FIRST_CONNECTION_S:g} s."
                self._cancel_queued_start(f"Nothing was started. {self._connection_error}")
        if self._state is LightState.DISCONNECTED:
            # A queued start waits for the next step, so that a stop that came while connecting goes first.
            self._connect()
            return
        if self._queued_start:
            start = self._queued_start
            self._queued_start = None
            self._obey(start)
            return
        self._end_start_if_time_is_up()
        if self._state is LightState.HOLDING and self._clock() >= self._hold_ends_at:
            assert self._pattern
            self._play(self._pattern, LightState.PLAYING)
        if self._clock() >= self._driver_due_at:
            self._update_driver()

    def _next_deadline(self) -> float:
        deadlines = [self._driver_due_at]
        if self._is_on:
            deadlines.append(self._start_ends_at)
        if self._state is LightState.HOLDING:
            deadlines.append(self._hold_ends_at)
        return min(deadlines)

    @property
    def _is_on(self) -> bool:
        return self._state in (LightState.PLAYING, LightState.HOLDING)

    def _connect(self) -> None:
        if self._clock() >= self._driver_due_at and self._light.connect():
            self._state = LightState.DARK
            self._awaits_first_connection = False
            self._connection_error = None

    def _use_pattern(self, pattern: Pattern) -> None:
        """A pattern that is already playing keeps its phase, and a hold runs to its end."""
        reason = self._light.why_unplayable(pattern)
        if reason:
            raise InputError(reason)
        is_new = pattern != self._pattern
        self._pattern = pattern
        if is_new and self._state is not LightState.HOLDING:
            self._play(pattern, LightState.PLAYING)

    def _play(self, pattern: Pattern, state: LightState) -> None:
        self._state = state
        self._driver_due_at = self._clock()
        self._light.play(pattern)

    def _darken(self) -> None:
        self._light.darken()
        self._state = LightState.DARK
        self._pattern = None

    def _update_driver(self) -> None:
        try:
            delay_s = self._light.update()
            self._driver_due_at = self._clock() + delay_s
        except StoppedAtLight:
            self._darken()

    def _end_start_if_time_is_up(self) -> None:
        if self._is_on and self._clock() >= self._start_ends_at:
            self._darken()

    def _disconnect(self, reason: str) -> None:
        if self._is_on:
            self._start_error = reason
        if self._state is not LightState.DISCONNECTED:
            with suppress(LightUnavailable):  # Our firmware then goes dark by itself, as the pings end.
                self._light.darken()
        self._light.close()
        self._state = LightState.DISCONNECTED
        self._pattern = None
        self._connection_error = reason
        self._driver_due_at = self._clock() + _RECONNECT_PERIOD_S

    def _cancel_queued_start(self, reason: str) -> None:
        if self._queued_start:
            self._queued_start.done.set_exception(InputError(reason))
            self._queued_start = None

    def _report(self) -> None:
        status = LightStatus(
            state=self._state,
            pattern=self._pattern,
            awaits_first_connection=self._awaits_first_connection,
            start_is_queued=self._queued_start is not None,
            error=self._connection_error or self._start_error,
        )
        if status != self.status or not self._has_reported:
            self._has_reported = True
            self.status = status
            self._on_change(status)
