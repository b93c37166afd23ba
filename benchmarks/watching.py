"""A real graph, watched from this process."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from evcolor_ros.codecs.messages import peek_stamp


class Watch:
    def __init__(self, graph: subprocess.Popen, reliable: bool) -> None:
        self.graph, self.node, self._executor = graph, rclpy.create_node("benchmark"), SingleThreadedExecutor()
        self.frames: list[float] = []
        self.reliable_frames = 0
        self.latencies: list[float] = []
        """From the player's release of a window's last events to the arrival here of its frame, in seconds."""
        self.reports: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
        self._released: dict[int, float] = {}
        self.node.create_subscription(Image, "/evcolor/rgb", self._frame, qos_profile_sensor_data, raw=True)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._report, 50)
        self.node.create_subscription(Clock, "/clock", self._tick, qos_profile_sensor_data, raw=True)
        if reliable:
            self.node.create_subscription(Image, "/evcolor/rgb", self._reliable_frame, 10, raw=True)
        self._executor.add_node(self.node)

    def until(self, condition: Callable[[], object], patience: float = 90) -> None:
        deadline = time.monotonic() + patience
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.1)

    def wait(self, seconds: float) -> None:
        self.until(lambda: False, seconds)

    @property
    def hertz(self) -> float:
        return (len(self.frames) - 1) / (self.frames[-1] - self.frames[0]) if len(self.frames) > 1 else 0

    def usage(self, node: str = "") -> tuple[float, float]:
        """The CPU seconds and the resident MiB of the graph's processes, or of one node's."""
        children = Path(f"/proc/{self.graph.pid}/task/{self.graph.pid}/children").read_text().split()
        seconds = pages = 0
        for process in (Path(f"/proc/{pid}") for pid in (self.graph.pid, *children)):
            if not node or f"main\0{node}\0" in (process / "cmdline").read_text():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                seconds, pages = seconds + int(fields[11]) + int(fields[12]), pages + int(fields[21])
        return seconds / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cores(self, seconds: float, node: str = "") -> float:
        before = self.usage(node)[0]
        self.wait(seconds)
        return (self.usage(node)[0] - before) / seconds

    def inference_ms(self) -> float:
        busy = [r for r in self.reports["synthesis"] if "inference ms per second" in r]
        return float(
            np.sum([float(r["inference ms per second"]) for r in busy]) / np.sum([float(r["rate"]) for r in busy])
        )

    def _frame(self, raw: bytes) -> None:
        self.frames.append(time.monotonic())
        if released := self._released.get(peek_stamp(raw)):
            self.latencies.append(self.frames[-1] - released)

    def _reliable_frame(self, _: bytes) -> None:
        self.reliable_frames += 1

    def _tick(self, raw: bytes) -> None:
        self._released[peek_stamp(raw)] = time.monotonic()

    def _report(self, report: DiagnosticArray) -> None:
        for status in report.status:
            self.reports[status.name.rpartition("/")[2]].append({pair.key: pair.value for pair in status.values})


@contextmanager
def watched(name: str, reliable: bool = False, **arguments: object) -> Iterator[Watch]:
    if not rclpy.ok():
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        rclpy.init()
    command = sys.executable, "-m", "evcolor_ros", "run", name, *(f"{key}:={value}" for key, value in arguments.items())
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as graph:
        watch = Watch(graph, reliable)
        try:
            yield watch
        finally:
            graph.send_signal(signal.SIGINT)
            watch.node.destroy_node()
