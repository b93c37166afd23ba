"""The light's state machine, against a driver and a clock of the test's own."""

import math
import random
import threading

import pytest

from evcolor_ros import InputError
from evcolor_ros.devices.light.base import Light, LightUnavailable, StoppedAtLight
from evcolor_ros.devices.light.controller import FIRST_CONNECTION_S, HOLD_S, WHITE, LightController, LightState
from evcolor_ros.devices.light.pattern import Pattern

FAST = Pattern.load("fast")
SLOW = Pattern.load("slow")
START_S = 5.0


class FakeLight(Light):
    """Unlike our firmware it has no watchdog: it plays on until it is darkened or unplugged."""

    name = "fake"
    shortest_step = 0
    dims_without_flicker = True

    def __init__(self, plugged_in):
        self.plugged_in = plugged_in
        self.connected = False
        self.showing = None
        self.next_error = None
        self.while_connecting = lambda: None
        self.on_play = lambda: None
        self.on_error = lambda: None

    def unplug(self):
        self.plugged_in = False
        self.connected = False
        self.showing = None

    def connect(self):
        if not self.plugged_in:
            raise LightUnavailable("No such port.")
        self.while_connecting()
        self.connected = True
        return True

    def play(self, pattern):
        self._require_connection()
        self.on_play()
        self.showing = pattern

    def darken(self):
        self._require_connection()
        self.showing = None

    def update(self):
        self._require_connection()
        error, self.next_error = self.next_error, None
        if error:
            self.on_error()
            raise error
        return 0.1

    def close(self):
        self.connected = False

    def _require_connection(self):
        if not self.connected:
            raise LightUnavailable("Unplugged.")


class Bench:
    def __init__(self, plugged_in=True):
        self.now = 0.0
        self.light = FakeLight(plugged_in)
        self.controller = LightController(self.light, clock=lambda: self.now)

    def wait(self, seconds):
        self.now += seconds
        for _ in range(3):  # Enough to connect, start and update.
            self.controller.step()


class Permission:
    """When the light may be on, worked out from what happened and not from the controller's state."""

    def __init__(self, bench):
        self._bench = bench
        self._unused_until = -math.inf
        self._ends_at = -math.inf

    def start(self):
        # Before the light has ever connected, a start may wait for it. Later it must light it now or never.
        self._unused_until = max(self._bench.now, FIRST_CONNECTION_S)

    def end(self):
        self._unused_until = -math.inf
        self._ends_at = -math.inf

    def lose_light(self):
        """An error or a pulled plug ends a start that is in force."""
        self._ends_at = -math.inf

    def check(self):
        bench = self._bench
        if bench.light.showing and bench.now <= self._unused_until:
            self._ends_at = bench.now + START_S
        if bench.light.connected:
            self._unused_until = -math.inf
        assert bench.light.showing is None or bench.now < self._ends_at


ACTIONS = ["start", "stop", "hold", "change", "plug", "unplug", "error", "key", 0.2, 1.0, 4.0, FIRST_CONNECTION_S]
"""A number is so many seconds of waiting."""
WEIGHTS = [3, 1, 2, 1, 2, 1, 1, 1, 2, 4, 2, 0.5]


def test_the_light_is_lit_only_under_a_start_that_nothing_has_ended():
    for seed in range(3000):
        generator = random.Random(seed)
        plugged_in = generator.random() < 0.5
        actions = generator.choices(ACTIONS, WEIGHTS, k=20)
        try:
            check_actions(plugged_in, actions)
        except AssertionError as error:
            raise AssertionError(f"With {plugged_in=}: {actions}") from error


def check_actions(plugged_in, actions):
    bench = Bench(plugged_in)
    light, controller = bench.light, bench.controller
    permission = Permission(bench)
    light.on_error = permission.lose_light
    for action in actions:
        if action == "start":
            permission.start()
            controller.start(FAST, START_S)
        elif action == "stop":
            permission.end()
            controller.stop()
        elif action == "hold":
            controller.hold()
        elif action == "change":
            controller.change_pattern(SLOW)
        elif action == "plug":
            light.plugged_in = True
        elif action == "unplug":
            permission.lose_light()
            light.unplug()
        elif action == "error":
            light.next_error = LightUnavailable("Garbled.")
        elif action == "key" and light.showing:
            light.next_error = StoppedAtLight()
        bench.wait(action if isinstance(action, float) else 0.0)
        permission.check()

    # Whatever came before, a light that is plugged in can be started.
    light.plugged_in = True
    light.next_error = None
    bench.wait(START_S)
    bench.wait(START_S)
    controller.stop()
    started = controller.start(FAST, START_S)
    bench.wait(0)
    assert (started.result(0), light.showing) == (None, FAST)


def test_a_start_waits_for_the_light_to_connect_for_the_first_time():
    bench = Bench(plugged_in=False)
    started = bench.controller.start(FAST, START_S)
    bench.wait(START_S)
    assert not started.done()
    bench.light.plugged_in = True
    bench.wait(1)
    assert (started.result(0), bench.light.showing) == (None, FAST)


def test_a_start_gives_up_on_a_light_that_does_not_appear():
    bench = Bench(plugged_in=False)
    started = bench.controller.start(FAST)
    bench.wait(1)
    bench.wait(FIRST_CONNECTION_S)
    with pytest.raises(InputError, match=r"Nothing was started\. No such port"):
        started.result(0)


def test_a_stop_that_comes_while_the_board_boots_prevents_even_one_flash():
    bench = Bench()
    bench.light.while_connecting = bench.controller.stop
    bench.light.on_play = lambda: pytest.fail("The light was lit.")
    started = bench.controller.start(FAST)
    bench.wait(1)
    with pytest.raises(InputError, match="cancelled"):
        started.result(0)


def test_a_hold_is_white_and_then_the_pattern_returns():
    bench = Bench()
    bench.controller.start(FAST)
    bench.wait(0)
    bench.controller.hold()
    bench.wait(0)
    bench.wait(0.9 * HOLD_S)
    assert (bench.controller.status.state, bench.light.showing) == (LightState.HOLDING, WHITE)
    bench.wait(0.2 * HOLD_S)
    assert (bench.controller.status.state, bench.light.showing) == (LightState.PLAYING, FAST)


def test_the_reason_for_a_failed_start_outlasts_the_reconnection():
    bench = Bench()
    bench.controller.start(FAST)
    bench.wait(0)
    bench.light.next_error = LightUnavailable("Garbled.")
    bench.wait(1)
    bench.wait(1)
    assert (bench.controller.status.state, bench.controller.status.error) == (LightState.DARK, "Garbled.")


def test_a_bug_in_the_driver_leaves_the_light_dark():
    bench = Bench()
    bench.controller.start(FAST)
    bench.wait(0)
    bench.light.next_error = ZeroDivisionError()
    bench.now += 1
    with pytest.raises(ZeroDivisionError):
        bench.controller.run(threading.Event())
    assert bench.light.showing is None
