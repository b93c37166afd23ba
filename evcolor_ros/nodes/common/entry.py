"""The nodes' entry points: signals, spinning and exit status.

Signals are caught before the slow imports, so that Ctrl-C is clean at any moment.
"""

import os
import signal
import sys
import threading
import time
import traceback
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evcolor_ros.core.errors import InputError, exit_on_bad_input
from evcolor_ros.nodes.common import process_tuning

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_STOP_POLL_S = 0.1
_BATCHING_PAUSE_S = 0.004


def run_node(name: str) -> None:
    """Exit with 0 when stopped or done, with 1 and one line on bad input, and with 70 on a fault of ours."""
    stop = threading.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    process_tuning.keep_freed_memory()
    process_tuning.limit_spin_waits()
    try:
        with exit_on_bad_input(f"evcolor {name}"):
            _run(name, stop)
    except Exception:
        traceback.print_exc()
        sys.exit(os.EX_SOFTWARE)
    finally:
        for number in _SIGNALS:  # Python restores the default handlers, which kill, while it exits.
            signal.signal(number, signal.SIG_IGN)


def _run(name: str, stop: threading.Event) -> None:
    with process_tuning.long_lived_objects():
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        node_class = _node_class(name)
    with process_tuning.our_dds_profile():
        try:
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            reason = str(error).partition(", at ")[0]  # What follows is a place in rcl's source.
            raise InputError(f"ROS does not accept the arguments: {reason}.") from error
        node = node_class(name, stop)
    try:
        _spin(node, stop)
    finally:
        stop.set()
        node.resources.close()
        node.destroy_node()
        rclpy.shutdown()
    if node.failure:
        raise node.failure


def _node_class(name: str) -> Any:
    from evcolor_ros.nodes.common.node import EvcolorNode

    module = import_module(f"evcolor_ros.nodes.{name}")
    return next(kind for kind in EvcolorNode.__subclasses__() if kind.__module__ == module.__name__)


def _spin(node: Any, stop: threading.Event) -> None:
    """Prefer the events executor, which takes a quarter of the CPU time for a message. Humble does not have it."""
    if find_spec("rclpy.experimental") and not node.uses_coroutines:
        from rclpy.experimental import EventsExecutor

        executor = EventsExecutor()
        pause_s = 0.0
    else:
        from rclpy.executors import SingleThreadedExecutor

        executor = SingleThreadedExecutor()
        # This one would spend half a core on a driver's 1000 packets a second. A pause lets several gather.
        pause_s = _BATCHING_PAUSE_S
    executor.add_node(node)
    while not stop.is_set():
        executor.spin_once(timeout_sec=_STOP_POLL_S)
        if pause_s:
            time.sleep(pause_s)
    executor.remove_node(node)


accumulator = partial(run_node, "accumulator")
camera = partial(run_node, "camera")
flicker_controller = partial(run_node, "flicker_controller")
monitor = partial(run_node, "monitor")
player = partial(run_node, "player")
reconstruction = partial(run_node, "reconstruction")
recorder = partial(run_node, "recorder")
stage = partial(run_node, "stage")
synthesis = partial(run_node, "synthesis")

if __name__ == "__main__":
    run_node(sys.argv.pop(1))
