"""Each light against the nearest thing to hardware: our firmware in simavr, Adalight on a pty, SDL's dummy screen."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import serial
from support import PROJECT
from support.flicker_bench import FAST

from evcolor_ros.devices.light.adalight import Adalight
from evcolor_ros.devices.light.arduino import Arduino
from evcolor_ros.devices.light.base import LightUnavailable
from evcolor_ros.devices.light.controller import LightController, LightState
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.devices.light.settings import LightSettings

MEDIUM = Pattern.load("medium")
BLACK = bytes(9)
WLED_TIMEOUT_S = 2.5


class Board:
    """The firmware, running. Times are the simulated board's, in milliseconds."""

    def __init__(self, build):
        self.child = subprocess.Popen(
            [build / "board", build / "evcolor_light.elf", "900"], stdout=subprocess.PIPE, text=True
        )
        self.port = self.child.stdout.readline().strip()
        self.now = 0.0
        self._edges = []
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        for line in self.child.stdout:
            words = line.split()
            if len(words) == 3 and words[1] in "rgbst":  # Red, green, blue, sync, and a tick of the clock.
                self.now = float(words[0]) / 1000
                self._edges.append((self.now, words[1], int(words[2])))

    def edges(self, pins, level):
        return np.array([t for t, pin, value in self._edges if pin in pins and value == level])

    def is_lit(self):
        return any(self.edges(pin, 1).max(initial=0) > self.edges(pin, 0).max(initial=0) for pin in "rgb")

    def run_for(self, milliseconds):
        end = self.now + milliseconds
        while self.now < end:
            assert self.child.poll() is None
            time.sleep(0.01)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if not (shutil.which("avr-g++") and Path("/usr/include/simavr").is_dir()):
        pytest.skip("needs gcc-avr, avr-libc, arduino-core-avr, libsimavr-dev and libelf-dev")
    folder = tmp_path_factory.mktemp("firmware")
    subprocess.run(["make", "-sC", PROJECT / "firmware", f"OUT={folder}"], check=True)
    harness = PROJECT / "test/support/simavr_board.c"
    subprocess.run(["cc", "-O2", harness, "-o", folder / "board", "-lsimavr", "-lelf", "-lutil"], check=True)
    return folder


@pytest.fixture
def board(build):
    board = Board(build)
    yield board
    board.child.kill()


@contextmanager
def driving(light):
    """A controller for the light, running in a thread."""
    controller = LightController(light)
    exiting = threading.Event()
    thread = threading.Thread(target=controller.run, args=(exiting,))
    thread.start()
    try:
        yield controller
    finally:
        exiting.set()
        thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def play(light, pattern, seconds):
    with driving(light) as controller:
        controller.start(pattern, seconds).result(60)
        wait_until(lambda: controller.status.state is LightState.DARK)


def controller(ros, port, **parameters):
    node = ros.run("flicker_controller", port=port, **parameters)
    ros.until(lambda: "The light is dark" in node.output)
    return node


def test_the_controller_keeps_the_firmware_dark_until_started_and_its_steps_are_right_to_1_percent(ros, board):
    controller(ros, board.port, pattern="fast")
    board.run_for(300)
    assert not len(board.edges("rgbs", 1))
    assert ros.call("/evcolor/light/start") == (True, "Playing fast for 60 s.")
    board.run_for(800)
    assert ros.call("/evcolor/light/stop") == (True, "The light is dark.")
    board.run_for(50)
    assert not board.is_lit()

    sync, green, red = board.edges("s", 1), board.edges("g", 1), board.edges("r", 1)
    # Each step begins with a rising edge: of the sync pin, green, blue, and red again for white.
    starts = np.column_stack([sync[:6], green[0:12:2], board.edges("b", 1)[:6], red[1:7]]).ravel()
    assert np.diff(starts) == pytest.approx([24, 24, 24, 28] * 5 + [24, 24, 24], rel=0.01)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0), (signal.SIGINT, 0)]
)
def test_the_light_goes_dark_within_a_second_however_the_controller_ends(ros, board, number, status):
    node = controller(ros, board.port)
    assert ros.call("/evcolor/light/start")[0]
    board.run_for(300)
    assert board.is_lit()
    node.child.send_signal(number)
    ended = board.now
    assert node.wait() == status
    board.run_for(1500)
    assert not board.is_lit()
    assert board.edges("rgb", 0).max() < ended + 1000


def test_the_light_goes_dark_when_the_whole_graph_is_killed(ros, board):
    graph = ros.graph("flicker_capture", source="topics", port=board.port, start="true")
    ros.until(board.is_lit)
    graph.child.kill()
    board.run_for(1000)
    assert not board.is_lit()


def test_a_stop_cancels_a_start_that_waits_for_the_light(ros, board, tmp_path):
    port = tmp_path / "light"
    node = ros.run("flicker_controller", port=port, start="true")
    assert ros.call("/evcolor/light/stop")[0]
    port.symlink_to(board.port)
    ros.until(lambda: "The light is dark. Start it" in node.output or board.is_lit())
    board.run_for(300)
    assert not len(board.edges("rgbs", 1))


def test_a_respawned_controller_ignores_start(ros, board, monkeypatch):
    monkeypatch.setenv("EVCOLOR_RESPAWNED", "1")
    node = ros.run("flicker_controller", port=board.port, start="true")
    ros.until(lambda: "The light is dark" in node.output or board.is_lit())
    board.run_for(300)
    assert not len(board.edges("rgbs", 1))


def test_a_start_ends_by_itself(ros, board):
    controller(ros, board.port, duration=0.5)
    assert ros.call("/evcolor/light/start")[0]
    board.run_for(1200)
    assert not board.is_lit()
    assert board.edges("rgb", 0).max() - board.edges("rgb", 1).min() < 700


def test_the_firmware_dims_above_20_khz(board):
    play(Arduino(LightSettings(port=board.port)), Pattern(((0.3, 0.3, 0.3),), (10**9,)), 0.2)
    board.run_for(20)
    for pin in "rgb":
        assert 1 / np.median(np.diff(board.edges(pin, 1))) > 20


@pytest.mark.parametrize("garbage", [b"step 40 1 1 1 5000\n", b"step 0 300 0 0 5000\n", b"\xff" * 60 + b"\n"])
def test_the_firmware_goes_dark_on_a_garbled_line(board, garbage):
    light = Arduino(LightSettings(port=board.port))
    wait_until(light.connect)
    light.close()
    with serial.Serial(board.port, timeout=5) as port:
        for line, reply, lit in (
            (b"step 0 255 0 0 900000\n", b"ok", False),
            (b"start\n", b"ok", True),
            (garbage, b"error", False),
        ):
            port.write(line)
            assert port.readline().strip() == reply
            board.run_for(20)
            assert board.is_lit() == lit


class AdalightDevice:
    """The far end of a pty. It notes each frame of three LEDs and each JSON message, and answers `v` if it is WLED."""

    def __init__(self, is_wled):
        self._device_end, host_end = os.openpty()
        self.settings = LightSettings("adalight", os.ttyname(host_end), leds=3)
        self.frames, self.frame_times, self.messages = [], [], []
        self._greeting = b"WLED 2607201\r\n" if is_wled else b"Ada\n"
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        received = b""
        while select.select([self._device_end], [], [], 60)[0]:
            received += os.read(self._device_end, 4096)
            while True:
                match = re.match(rb"Ada\x00\x02\x57(.{9})|(\{.*?\}\})|v", received, re.DOTALL)
                if not match:
                    break
                received = received[match.end() :]
                if match[1]:
                    self.frames.append(match[1])
                    self.frame_times.append(time.monotonic())
                elif match[2]:
                    self.messages.append(json.loads(match[2]))
                else:
                    os.write(self._device_end, self._greeting)


def test_adalight_gets_each_colour_for_each_led_and_ends_dark():
    device = AdalightDevice(is_wled=False)
    play(Adalight(device.settings), MEDIUM, 1.5)
    wait_until(lambda: len(set(device.frames)) > 1 and device.frames[-1] == BLACK)
    colours = [bytes(colour) * 3 for colour in ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255))]
    assert set(device.frames) == {*colours, BLACK}  # Not their order: a busy host skips a step to stay in time.
    assert not device.messages


def test_wled_never_gets_back_to_its_own_effect():
    device = AdalightDevice(is_wled=True)
    with driving(Adalight(device.settings)) as controller:
        controller.start(MEDIUM).result(60)
        controller.stop().result(60)
        stopped_at = time.monotonic()
        wait_until(lambda: device.frame_times[-1] > stopped_at + WLED_TIMEOUT_S)
        assert set(device.frames[-2:]) == {BLACK}
    assert np.diff(device.frame_times).max() < WLED_TIMEOUT_S
    assert [message["on"] for message in device.messages] == [False]  # For when the frames end.


@pytest.mark.parametrize(
    ("leds", "pattern", "cause"), [(1, FAST, "40 ms"), (300, MEDIUM, "157 ms"), (1, Pattern.load("paper"), "PWM")]
)
def test_adalight_refuses_what_it_cannot_play(leds, pattern, cause):
    assert cause in Adalight(LightSettings("adalight", "unopened", leds=leds)).why_unplayable(pattern)


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(LightUnavailable, match="nothing"):
        Arduino(LightSettings(port=str(tmp_path / "nothing"))).connect()


def test_any_key_stops_the_screen_light(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame = pytest.importorskip("pygame")
    from evcolor_ros.devices.light.screen import Screen

    shown = []

    def flip():
        shown.append(tuple(pygame.display.get_surface().get_at((0, 0)))[:3])
        if len(set(shown)) == 3:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_x))

    monkeypatch.setattr(pygame.display, "flip", flip)
    play(Screen(), Pattern.load("slow"), 3600)
    assert list(dict.fromkeys(shown)) == [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    assert not pygame.display.get_init()
