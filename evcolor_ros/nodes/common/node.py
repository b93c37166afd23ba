"""What all our nodes share: parameters, a worker thread, diagnostics and an orderly end."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from importlib import import_module
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.settings import Settings, build_settings

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


@dataclass(frozen=True)
class Status:
    level: bytes
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


class EvcolorNode(Node):  # type: ignore[misc]
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, namespace="evcolor")
        self.stop = stop
        """Set by a signal, or by the node when its work is done."""
        self.failure: Exception | None = None
        self.resources = ExitStack()
        """Closed when the node ends, for whatever reason."""
        self.meters: list[Callable[[], Mapping[str, object]]] = []
        """Each is read once for every report on /diagnostics."""
        self._reported = ""
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self._report)
        logging.getLogger("evcolor_ros").addHandler(_ToRosLog(self.get_logger()))

    def status(self) -> Status:
        raise NotImplementedError

    def declare(
        self, kind: type[Settings], changeable: tuple[str, ...] = (), changed: Callable[[Settings], None] | None = None
    ) -> Settings:
        """Declare a parameter for each field of a settings dataclass, and return their values.

        Only the `changeable` ones can be set later. `changed` is then called with all the new values.
        """
        values = {}
        for setting in fields(kind):  # type: ignore[arg-type]
            descriptor = ParameterDescriptor(dynamic_typing=True, read_only=setting.name not in changeable)
            values[setting.name] = self.declare_parameter(setting.name, _plain(setting.default), descriptor).value

        def consider(parameters: list[Any]) -> SetParametersResult:
            new = {parameter.name: parameter.value for parameter in parameters if parameter.name in changeable}
            try:
                if new and changed:
                    changed(build_settings(kind, values | new))
            except InputError as error:
                return SetParametersResult(successful=False, reason=str(error))
            values.update(new)
            return SetParametersResult(successful=True)

        if changeable:
            self.add_on_set_parameters_callback(consider)
        return build_settings(kind, values)

    def fail(self, error: Exception) -> None:
        self.failure = error
        self.stop.set()

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer that fires even under use_sim_time with no /clock."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def work(self, job: Callable[[], None]) -> None:
        """Run `job` in a thread. It must return once `stop` is set. If it fails, the node fails."""

        def guarded() -> None:
            try:
                job()
            except Exception as error:
                self.fail(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self.resources.callback(thread.join, timeout=10)

    def _report(self) -> None:
        status = self.status()
        if status.message != self._reported:
            self._reported = status.message
            log_at(self.get_logger(), status.level, status.message)
        readings = [pair for values in (status.values, *(meter() for meter in self.meters)) for pair in values.items()]
        values = [KeyValue(key=key, value=str(value)) for key, value in readings]
        entry = DiagnosticStatus(
            level=status.level, name=self.get_fully_qualified_name(), message=status.message, values=values
        )
        report = DiagnosticArray(status=[entry])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


def message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def log_at(logger: Any, level: bytes, message: str) -> None:
    # rclpy ties each line of code to one severity.
    if level == OK:
        logger.info(message)
    elif level == WARN:
        logger.warning(message)
    else:
        logger.error(message)


class _ToRosLog(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(record.getMessage())


def _plain(default: object) -> object:
    if default is None or default == ():
        return ""
    return list(default) if isinstance(default, tuple) else str(default) if isinstance(default, Path) else default
