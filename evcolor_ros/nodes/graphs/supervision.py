"""What happens when one of a graph's nodes exits. It is the same under `ros2 launch` and `evcolor run`.

A node that crashed is restarted while it has respawns left. Any other exit ends the graph's own nodes.
"""

import signal
import time
from collections import defaultdict

from evcolor_ros.nodes.graphs.definitions import NodeSpec

RESPAWN_DELAY_S = 1.0
STOP_TIMEOUT_S = 30  # A recorder may have a long index to write.

_RESPAWN_WINDOW_S = 600
_BAD_INPUT = 1  # The node has said what is wrong, and would say so again.
# A node that is interrupted while Python starts dies of the signal, which is no failure of its own.
_CLEAN_EXITS = 0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP


class Supervisor:
    def __init__(self) -> None:
        self.is_stopping = False
        self.failure: str | None = None
        """Names the first node that failed for good."""
        self._respawn_times: defaultdict[NodeSpec, list[float]] = defaultdict(list)

    def should_respawn(self, node: NodeSpec, returncode: int) -> bool:
        """Note that `node` has exited. If it is not to be restarted, the graph is stopping."""
        has_crashed = returncode not in (*_CLEAN_EXITS, _BAD_INPUT)
        now = time.monotonic()
        recent = [t for t in self._respawn_times[node] if now - t < _RESPAWN_WINDOW_S]
        if has_crashed and not self.is_stopping and len(recent) < node.max_respawns:
            self._respawn_times[node] = [*recent, now]
            return True
        self.note_final_exit(node, returncode)
        return False

    def note_final_exit(self, node: NodeSpec, returncode: int) -> None:
        self.is_stopping = True
        if returncode not in _CLEAN_EXITS and self.failure is None:
            self.failure = f"{node.name} failed, so the graph has stopped."
