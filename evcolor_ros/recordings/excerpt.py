"""The part of a recording that `start_offset` and `playback_duration` select."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Item, Progress, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.recordings.readers.base import EARLIEST, LATEST
from evcolor_ros.recordings.readers.timestamps import MAX_PAUSE


@dataclass(frozen=True)
class Excerpt:
    """From `offset` after the stamp `origin`, up to but not including `duration` later."""

    origin: Nanoseconds
    offset: Nanoseconds
    duration: Nanoseconds | None

    @property
    def start(self) -> Nanoseconds:
        """With no offset, nothing is left out at the start, not even what is stamped just before the origin."""
        return self.origin + self.offset if self.offset else EARLIEST

    @property
    def end(self) -> Nanoseconds:
        return LATEST if self.duration is None else self.origin + self.offset + self.duration

    def select(self, items: Iterable[Item]) -> Iterator[Item]:
        """`items` are in stamp order. Where their clock is reset, the time played so far counts on."""
        start = self.start
        end = self.end
        latest = self.origin
        after_reset = False
        has_begun = False
        for item in items:
            if isinstance(item, Reset):
                after_reset = True
                if has_begun:
                    yield item
                continue

            first, last = _first_and_last_stamp(item)
            if after_reset and not 0 <= first - latest <= MAX_PAUSE:  # Move the limits onto the new clock.
                start += first - latest
                end += first - latest
            after_reset = False
            latest = last

            if last < start:
                continue
            has_begun = True
            if isinstance(item, Events):
                _, from_start = item.split(start - 1)
                selected, _ = from_start.split(end - 1)
                if len(selected):
                    yield selected
            elif item.t < end:
                yield item
            elif isinstance(item, Progress):
                yield Progress(end - 1)
                return
        require(has_begun, f"it ends before the start_offset of {self.offset / SECOND:g} s")


def _first_and_last_stamp(item: Item) -> tuple[Nanoseconds, Nanoseconds]:
    assert not isinstance(item, Reset)
    if isinstance(item, Events):
        return int(item.t[0]), int(item.t[-1])
    return item.t, item.t
