"""The input topics of a node that computes in a worker thread."""

import threading
from collections.abc import Iterator

from evcolor_ros.core.stream import Item
from evcolor_ros.nodes.common.inbox import Inbox
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.subscriber import WAKE_PERIOD_S, StreamSubscriber


class WorkQueue:
    """It subscribes only once the worker asks for input, so nothing piles up while that gets ready."""

    def __init__(
        self, node: EvcolorNode, frames: bool = True, other_camera: bool = False, wake_period_s: float = WAKE_PERIOD_S
    ) -> None:
        self.inbox, self._open = Inbox(node.stop), threading.Event()
        self.inputs: StreamSubscriber = StreamSubscriber(
            node,
            lambda item: self.inbox.put(self.inputs.size, item),
            frames=frames,
            other_camera=other_camera,
            wanted=self._open.is_set,
            wake_period_s=wake_period_s,
            await_turn=self.inbox.await_idle_worker,
        )
        node.meters.append(lambda: {"events dropped": self.inbox.dropped_events})

    def sensors(self) -> Iterator[tuple[tuple[int, int], Iterator[Item]]]:
        self._open.set()
        return self.inbox.sensors()

    @property
    def topics(self) -> str:
        assert self.inputs.decoder
        topics = self.inputs.decoder.topics
        return " and ".join(filter(None, (topics.events, topics.keyframes)))

    def why_empty(self, advice: str = "") -> Status | None:
        """`advice` is for someone who has neither named an event topic nor got one."""
        if not self._open.is_set():
            return Status(OK, "Starting.")
        if self.inputs.waiting_for or self.inputs.decoder is None:
            advice = "" if self.inputs.is_directed else advice
            return Status(WARN, f"Waiting: {self.inputs.waiting_for}. {advice}".strip())
        if self.inbox.is_silent:
            return Status(WARN, f"Nothing is arriving on {self.topics}: there is no output.")
        return None
