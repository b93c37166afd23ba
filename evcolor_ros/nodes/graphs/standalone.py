"""Runs a graph's nodes as child processes, for machines without `launch`."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec

from evcolor_ros.core.errors import explain_missing, require
from evcolor_ros.nodes.common.settings import RESPAWN_VARIABLE
from evcolor_ros.nodes.graphs.definitions import NodeSpec
from evcolor_ros.nodes.graphs.supervision import RESPAWN_DELAY_S, STOP_TIMEOUT_S, Supervisor

_PR_SET_PDEATHSIG = 1  # From linux/prctl.h.
_POLL_S = 0.1


def run_graph(nodes: Sequence[NodeSpec]) -> int:
    """Run until a signal comes or the graph ends by itself. Return 1 if a node failed, else 0."""
    require(find_spec("rclpy"), explain_missing(ModuleNotFoundError(name="rclpy")))
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    supervisor = Supervisor()
    children = {node: _start(node, {}) for node in nodes}

    while not supervisor.is_stopping and not interrupted.wait(_POLL_S):
        for node, child in list(children.items()):
            if child.poll() is None:
                continue
            del children[node]
            if supervisor.should_respawn(node, child.returncode) and not interrupted.wait(RESPAWN_DELAY_S):
                print(f"evcolor: {node.name} crashed, and is started again.", file=sys.stderr)
                children[node] = _start(node, {RESPAWN_VARIABLE: "1"})

    for child in children.values():
        child.terminate()
    for node, child in children.items():
        try:
            child.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            child.kill()
        supervisor.note_final_exit(node, child.wait())
    if supervisor.failure:
        print(f"evcolor: {supervisor.failure}", file=sys.stderr)
    return 1 if supervisor.failure else 0


def _start(node: NodeSpec, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "evcolor_ros.nodes.common.entry", node.executable]
    command += ["--ros-args", "-r", f"__ns:=/{node.namespace.strip('/')}", *node.parameter_arguments()]
    # Even if this process is killed outright, its nodes must end: one of them may be flashing a light.
    end_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
    return subprocess.Popen(command, env=os.environ | environment, preexec_fn=end_with_parent)
