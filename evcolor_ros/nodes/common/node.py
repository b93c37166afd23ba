"""What all our nodes share: parameters, worker threads, diagnostics and an orderly end."""

import logging
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import wraps
from importlib import import_module
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from evcolor_ros.core.settings import Settings
from evcolor_ros.nodes.common.parameters import declare_settings, parameter_rules
from evcolor_ros.nodes.common.settings import RESPAWN_VARIABLE, RobotSettings

OK = DiagnosticStatus.OK
WARN = DiagnosticStatus.WARN
ERROR = DiagnosticStatus.ERROR

_DIAGNOSTICS_PERIOD_S = 1.0  # As REP 107 asks.
_START_UP_S = 15.0  # How long the rest of a graph may take to come up on a small computer.
_JOIN_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Status:
    """One entry of /diagnostics."""

    level: bytes
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


class Meter:
    """Rates and the worst latency, over the time since they were last read. Any thread may use it."""

    def __init__(self, *always_reported: str) -> None:
        """The rates named here are reported even when they are zero."""
        self._always_reported = always_reported
        self._lock = threading.Lock()
        self._since = time.monotonic()
        self._counts: defaultdict[str, float] = defaultdict(float)
        self._worst_latency_s: float | None = None

    def count(self, name: str, amount: float = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def note_latency(self, seconds: float) -> None:
        with self._lock:
            self._worst_latency_s = max(seconds, self._worst_latency_s or 0.0)

    def read(self) -> dict[str, float]:
        with self._lock:
            now = time.monotonic()
            names = (*self._always_reported, *self._counts)
            readings = {name: round(self._counts[name] / (now - self._since), 1) for name in names}
            if self._worst_latency_s is not None:
                readings["worst latency ms"] = round(1000 * self._worst_latency_s, 1)
            self._since = now
            self._counts.clear()
            self._worst_latency_s = None
        return readings


class EvcolorNode(Node):  # type: ignore[misc]
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, namespace="evcolor", cli_args=parameter_rules(sys.argv))
        self.stop = stop
        """Set by a signal, or by the node when its work is done."""
        self.failure: Exception | None = None
        self.resources = ExitStack()
        """Closed when the node ends, for whatever reason."""
        self.meters: list[Callable[[], Mapping[str, object]]] = []
        """Each is read once for every report on /diagnostics."""
        self.is_respawned = RESPAWN_VARIABLE in os.environ
        """Whether this process replaces one that crashed."""
        self.robot_namespace = f"/{self.declare(RobotSettings).robot_namespace.strip('/')}".rstrip("/")
        """Such as /car1. Empty for the root."""
        self.uses_coroutines = False
        """Whether any callback is one. Not every executor can run them."""
        self._started = time.monotonic()
        self._last_logged: tuple[bytes, str] | None = None
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(_DIAGNOSTICS_PERIOD_S, self._report)
        logging.getLogger("evcolor_ros").addHandler(_RosLogHandler(self.get_logger()))

    def status(self) -> Status:
        """What /diagnostics shows. It is called in the executor's thread."""
        raise NotImplementedError

    def waiting(self, message: str, values: Mapping[str, object] | None = None) -> Status:
        """The status of a node that lacks its input. That is normal while a graph starts, and a warning after."""
        is_starting = time.monotonic() - self._started < _START_UP_S
        return Status(OK if is_starting else WARN, message, values or {})

    def declare(
        self,
        kind: type[Settings],
        changeable: tuple[str, ...] = (),
        on_change: Callable[[Settings], None] | None = None,
    ) -> Settings:
        """Declare a parameter for each field of a settings dataclass, and return their values.

        Only the `changeable` ones can be set later. `on_change` is then called with all the new values.
        """
        return declare_settings(self, kind, changeable, on_change)

    def fail(self, error: Exception) -> None:
        """End the node. The first error is the one reported."""
        self.failure = self.failure or error
        self.stop.set()

    def guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        """`callback`, made to end the node if it raises. rclpy would print a traceback even for bad input."""

        @wraps(callback)
        def call(*arguments: Any) -> None:
            try:
                callback(*arguments)
            except Exception as error:
                self.fail(error)

        return call

    def every(self, seconds: float, callback: Callable[[], None]) -> Any:
        """A timer that fires even under use_sim_time with no /clock."""
        return self.create_timer(seconds, self.guarded(callback), clock=Clock(clock_type=ClockType.STEADY_TIME))

    def work(self, job: Callable[[], None]) -> None:
        """Run `job` in a thread. It must return once `stop` is set. If it fails, the node fails."""
        thread = threading.Thread(target=self.guarded(job), daemon=True)
        thread.start()
        self.resources.callback(thread.join, timeout=_JOIN_TIMEOUT_S)

    def _report(self) -> None:
        if self.stop.is_set():
            return
        status = self.status()
        self._log_if_changed(status)
        readings = dict(status.values)
        for read_meter in self.meters:
            readings.update(read_meter())
        entry = DiagnosticStatus(
            level=status.level,
            name=self.get_fully_qualified_name(),
            message=status.message,
            values=[KeyValue(key=key, value=str(value)) for key, value in readings.items()],
        )
        report = DiagnosticArray(status=[entry])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _log_if_changed(self, status: Status) -> None:
        if (status.level, status.message) == self._last_logged:
            return
        self._last_logged = status.level, status.message
        # rclpy ties each line of code to one severity.
        if status.level == OK:
            self.get_logger().info(status.message)
        elif status.level == WARN:
            self.get_logger().warning(status.message)
        else:
            self.get_logger().error(status.message)


def message_class(msgtype: str) -> Any:
    """The class for a name such as sensor_msgs/msg/Image."""
    package, _, name = msgtype.split("/")
    return getattr(import_module(f"{package}.msg"), name)


class _RosLogHandler(logging.Handler):
    """Passes the library's warnings on to the node's log."""

    def __init__(self, logger: Any) -> None:
        super().__init__(logging.WARNING)
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())
