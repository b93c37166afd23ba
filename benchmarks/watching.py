"""A real graph, started with `evcolor run` and watched from this process."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from evcolor_ros.codecs.messages import peek_stamp

try:  # It leaves more of the CPU to the graph.
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:
    Executor = SingleThreadedExecutor

THIS_CHECKOUT = Path(__file__).resolve().parent.parent


class Arrival(NamedTuple):
    time: float
    """On the monotonic clock, in seconds."""
    stamp: int


class Watcher:
    def __init__(self, command: list[str], checkout: Path) -> None:
        self.frames: list[Arrival] = []
        self.latencies: list[float] = []
        """With clock:=true: the seconds from the release of a window's last events to the arrival of its frame."""
        self._release_times: dict[int, float] = {}
        self.node = rclpy.create_node("benchmark", enable_rosout=False)
        self.node.create_subscription(Image, "/evcolor/rgb", self._on_frame, 50, raw=True)
        self.node.create_subscription(Clock, "/clock", self._on_clock, qos_profile_sensor_data, raw=True)
        self._parameters = self.node.create_client(SetParameters, "/evcolor/synthesis/set_parameters")
        self._executor = Executor()
        self._executor.add_node(self.node)
        self.launch_time = time.monotonic()
        self.graph = subprocess.Popen(
            command, stderr=subprocess.DEVNULL, cwd=tempfile.gettempdir(), env=environment_for(checkout)
        )

    def until(self, condition: Callable[[], object], patience: float = 120) -> None:
        deadline = time.monotonic() + patience
        while not condition():
            if self.graph.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The graph ended or stalled: {' '.join(self.graph.args)}")
            self._executor.spin_once(timeout_sec=0.1)

    def wait(self, seconds: float) -> list[Arrival]:
        """Return the frames that arrive meanwhile."""
        before = len(self.frames)
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, seconds + 1)
        return self.frames[before:]

    def set_rate(self, rate: float) -> None:
        self.until(self._parameters.service_is_ready)
        request = SetParameters.Request(parameters=[Parameter("rate", value=float(rate)).to_parameter_msg()])
        self.until(self._parameters.call_async(request).done)

    def cpu_seconds(self) -> dict[str, float]:
        """For each of the graph's processes, so far."""
        ticks_per_second = os.sysconf("SC_CLK_TCK")
        return {name: (int(stat[13]) + int(stat[14])) / ticks_per_second for name, stat in self._process_stats()}

    def resident_mib(self) -> float:
        return sum(int(stat[23]) for _, stat in self._process_stats()) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def close(self) -> None:
        self.graph.send_signal(signal.SIGINT)
        self.graph.wait()
        self._executor.remove_node(self.node)
        self.node.destroy_node()

    def _process_stats(self) -> Iterator[tuple[str, list[str]]]:
        """Each process's name, and the fields of its /proc/PID/stat."""
        launcher = self.graph.pid
        yield "launcher", Path(f"/proc/{launcher}/stat").read_text().split()
        for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            yield words[words.index("--ros-args") - 1], Path(f"/proc/{pid}/stat").read_text().split()

    def _on_frame(self, raw: bytes) -> None:
        arrival = Arrival(time.monotonic(), peek_stamp(raw))
        self.frames.append(arrival)
        if arrival.stamp in self._release_times:
            self.latencies.append(arrival.time - self._release_times[arrival.stamp])

    def _on_clock(self, raw: bytes) -> None:
        self._release_times[peek_stamp(raw)] = time.monotonic()


def environment_for(checkout: Path) -> dict[str, str]:
    """An environment in which Python imports evcolor_ros from `checkout`."""
    paths = [str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def watched(graph: str, checkout: Path = THIS_CHECKOUT, **arguments: object) -> Iterator[Watcher]:
    if not rclpy.ok():
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    words = [f"{name}:={value}" for name, value in arguments.items()]
    watcher = Watcher([sys.executable, "-m", "evcolor_ros", "run", graph, *words], checkout)
    try:
        yield watcher
    finally:
        watcher.close()
