"""Runs a graph's nodes as child processes, for machines without `launch`."""

import ctypes
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec

from evcolor_ros.core.errors import explain_missing, require
from evcolor_ros.nodes.graphs.definitions import NodeSpec

_PR_SET_PDEATHSIG = 1
_PATIENCE_S = 30  # A recorder may have a long index to write.


def supervise(nodes: Sequence[NodeSpec]) -> int:
    """Run until a signal comes or any node ends, then stop the rest. Return 1 if a node failed, else 0."""
    require(find_spec("rclpy"), explain_missing(ModuleNotFoundError(name="rclpy")))
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    command = [sys.executable, "-m", "evcolor_ros.nodes.common.entry"]
    # Even if this process is killed outright, its nodes must end: one of them may be flashing a light.
    die_with_us = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
    children = [
        subprocess.Popen([*command, node.executable, "--ros-args", *node.ros_arguments], preexec_fn=die_with_us)
        for node in nodes
    ]
    while not stop.is_set() and all(child.poll() is None for child in children):
        time.sleep(0.05)
    # A node that is interrupted while Python starts dies of the signal, which is no failure of its own.
    ended = [] if stop.is_set() else [child.poll() for child in children]
    for child in children:
        child.terminate()
    for child in children:
        try:
            child.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            child.kill()
    excused = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)
    return int(any(ended) or any(child.wait() not in excused for child in children))
