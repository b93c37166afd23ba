"""The nodes' entry points. Each catches signals before its slow imports, so that Ctrl-C is clean at any moment."""

import os
import signal
import sys
import threading
from functools import partial
from importlib import import_module
from importlib.resources import files

from evcolor_ros.core.errors import exit_on_bad_input
from evcolor_ros.nodes.common.process_tuning import keep_freed_memory

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def run_node(name: str) -> None:
    stop = threading.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    _use_our_dds_profile()
    keep_freed_memory()
    # Idle worker threads of torch would spin for milliseconds, and starve the graph's other nodes.
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    try:
        with exit_on_bad_input(f"evcolor {name}"):
            _spin(name, stop)
    finally:
        for number in _SIGNALS:  # Python restores the deadly defaults as it exits.
            signal.signal(number, signal.SIG_IGN)


def _spin(name: str, stop: threading.Event) -> None:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = getattr(import_module(f"evcolor_ros.nodes.{name}"), name.title().replace("_", ""))(name, stop)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.2)
    finally:
        stop.set()
        node.resources.close()
        node.destroy_node()
        rclpy.shutdown()
    if node.failure:
        raise node.failure


def _use_our_dds_profile() -> None:
    """Fast DDS's defaults lose VGA images and are slow to discover. A user's own profile is left alone."""
    if not {"FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"} & set(os.environ):
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(files("evcolor_ros") / "config" / "fastdds.xml")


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
