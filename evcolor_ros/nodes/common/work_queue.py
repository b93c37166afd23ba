"""The hand-over from the executor, which decodes, to a node's worker thread, which computes and may fall behind.

The executor never waits for the worker. A worker that is a little behind should skip output (`is_behind`). Input that
has waited too long is dropped and counted, and the worker gets a `Reset` in its place, so the queue is bounded in time.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evcolor_ros.core.stream import Events, Item, Reset
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.subscriber import StreamSubscriber

Size = tuple[int, int]

_SKIP_OUTPUT_AFTER_S = 0.15
_DROP_INPUT_AFTER_S = 2.0
_SILENT_AFTER_S = 2.5  # Longer than the player lingers after a recording's end.
_STOP_POLL_S = 0.1


class _Entry(NamedTuple):
    arrived: float
    sensor_size: Size
    item: Item


class ItemQueue:
    """The queue itself, without ROS. One thread puts, and another takes."""

    def __init__(self, stop: threading.Event) -> None:
        self.dropped_events = 0
        self.last_put = time.monotonic()
        self.arrived = self.last_put
        """When the item that the worker is processing was put."""
        self._stop = stop
        self._entries: deque[_Entry] = deque()
        self._commands: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()

    def put(self, sensor_size: Size, item: Item) -> None:
        with self._changed:
            self.last_put = time.monotonic()
            self._entries.append(_Entry(self.last_put, sensor_size, item))
            self._drop_old_entries()

    def wake_worker(self) -> None:
        """Call this after a burst of `put`. Woken for each item, the worker would contend for the interpreter."""
        with self._changed:
            self._changed.notify()

    def submit(self, command: Callable[[], None]) -> None:
        """Have the worker call `command` before its next item. Commands are never dropped."""
        self._commands.append(command)

    def next_size(self, wait: bool = True) -> Size | None:
        """The sensor's size for the next item. None if the node stops, or if there is no item and `wait` is false."""
        with self._changed:
            while wait and not self._entries and not self._stop.is_set():
                self._changed.wait(_STOP_POLL_S)
            if self._stop.is_set() or not self._entries:
                return None
            return self._entries[0].sensor_size

    def items(self, sensor_size: Size) -> Iterator[Item]:
        """Ends when the size changes or the node stops."""
        while self.next_size() == sensor_size:
            with self._changed:
                self._drop_old_entries()
                if self._entries[0].sensor_size != sensor_size:
                    return
                self.arrived, _, item = self._entries.popleft()
            while self._commands:
                self._commands.popleft()()
            yield item

    def _drop_old_entries(self) -> None:
        deadline = time.monotonic() - _DROP_INPUT_AFTER_S
        dropped = None
        while self._entries and self._entries[0].arrived < deadline:
            dropped = self._entries.popleft()
            if isinstance(dropped.item, Events):
                self.dropped_events += len(dropped.item)
        if dropped is not None:
            self._entries.appendleft(dropped._replace(item=Reset()))


class WorkQueue:
    """A node's input topics, queued. The data is subscribed only once the worker is ready, so nothing piles up."""

    def __init__(self, node: EvcolorNode, frames: bool = True, other_camera: bool = False) -> None:
        self._node = node
        self._queue = ItemQueue(node.stop)
        self._worker_is_ready = False
        self._ready_since = 0.0
        self.subscriber: StreamSubscriber = StreamSubscriber(
            node,
            lambda item: self._queue.put(self.subscriber.size, item),
            after_burst=self._queue.wake_worker,
            frames=frames,
            other_camera=other_camera,
            ready=lambda: self._worker_is_ready,
        )
        node.meters.append(lambda: {"events dropped": self._queue.dropped_events})

    def sensors(self) -> Iterator[tuple[Size, Iterator[Item]]]:
        """For the worker: each size that the sensor takes, with the items that arrive while it lasts.

        The worker may prepare for a size before it draws the first item. Ends when the node stops.
        """
        while not self._node.stop.is_set():
            size = self._queue.next_size(wait=False)
            if size is None:
                self._announce_ready()  # Without a camera_info, only the events tell the size.
                size = self._queue.next_size()
            if size is not None:
                self._worker_is_ready = False
                yield size, self._items(size)

    def submit(self, command: Callable[[], None]) -> None:
        """Have the worker call `command` before its next item."""
        self._queue.submit(command)

    @property
    def lag(self) -> float:
        """The seconds since the item that the worker is processing arrived."""
        return time.monotonic() - self._queue.arrived

    def is_behind(self) -> bool:
        return self.lag > _SKIP_OUTPUT_AFTER_S

    @property
    def topics(self) -> str:
        """The subscribed topics, for a status message."""
        assert self.subscriber.decoder
        topics = self.subscriber.decoder.topics
        return f"{topics.events} and {topics.keyframes}" if topics.keyframes else topics.events

    def why_empty(self, advice: str = "", needs_frames: bool = True) -> Status | None:
        """The node's status if no input is arriving. `advice` is added if no event topic is named or found."""
        if not self._worker_is_ready:
            return Status(OK, "Starting.")
        can_do_without = self.subscriber.lacks_only_frames and not needs_frames
        if (self.subscriber.waiting_for and not can_do_without) or self.subscriber.decoder is None:
            advice = "" if self.subscriber.knows_event_topic else advice
            return self._node.waiting(f"Waiting: {self.subscriber.waiting_for}. {advice}".strip())
        if time.monotonic() - max(self._queue.last_put, self._ready_since) > _SILENT_AFTER_S:
            return Status(WARN, f"Nothing is arriving on {self.topics}: there is no output.")
        return None

    def _items(self, size: Size) -> Iterator[Item]:
        self._announce_ready()
        yield from self._queue.items(size)

    def _announce_ready(self) -> None:
        self._ready_since = time.monotonic()
        self._worker_is_ready = True
        self.subscriber.subscribe_now()
