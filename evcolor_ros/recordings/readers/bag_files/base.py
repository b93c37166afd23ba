"""What the storage formats of bags have in common."""

import heapq
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from evcolor_ros.codecs.messages import Message
from evcolor_ros.core.units import Nanoseconds


class BagFile(ABC):
    """One file, opened once. All its times say when the recorder received a message, and are not header stamps."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, str] = {}
        """The type of each topic that has messages."""
        self.start: Nanoseconds = 0
        self.end: Nanoseconds = 0
        self.is_cut_short = False

    @abstractmethod
    def messages(self, topics: Collection[str], start: Nanoseconds, end: Nanoseconds) -> Iterator[Message]:
        """The messages of these topics from `start` to before `end`, in order of time."""


class SharedFile:
    """A file with no current position, so that several iterations can read it at once."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def read(self, position: int, count: int) -> bytes:
        """Up to `count` bytes: fewer at the end of the file."""
        count = min(count, self.size - position)
        return os.pread(self._descriptor, count, position) if count > 0 else b""


def merge_by_time(sources: Iterable[tuple[Nanoseconds, Callable[[], Iterable[Message]]]]) -> Iterator[Message]:
    """Merge sources that are each in order of time, and may overlap.

    Each is given as its earliest time and a function that opens it, and is opened only when its time has come.
    """
    heap: list[tuple[Nanoseconds, int, Message, Iterator[Message]]] = []

    def push_next(number: int, messages: Iterator[Message]) -> None:
        message = next(messages, None)
        if message is not None:
            heapq.heappush(heap, (message.t, number, message, messages))

    def pop() -> Message:
        _, number, message, messages = heapq.heappop(heap)
        push_next(number, messages)
        return message

    for number, (earliest, open_source) in enumerate(sorted(sources, key=lambda source: source[0])):
        while heap and heap[0][0] <= earliest:
            yield pop()
        push_next(number, iter(open_source()))
    while heap:
        yield pop()
