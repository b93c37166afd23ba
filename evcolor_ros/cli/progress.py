"""A progress bar over a recording."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from evcolor_ros.core.stream import Events, Item
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import SECOND, Nanoseconds


def with_progress(items: Iterable[Item], duration: Nanoseconds | None) -> Iterator[Item]:
    """Pass the items on, showing how much of the recording is done. Shown only on a terminal."""
    total = duration / SECOND if duration else None
    layout = (
        "{percentage:3.0f}%|{bar}| {n:.1f}/{total:.1f} s [{elapsed}<{remaining}]" if total else "{n:.1f} s [{elapsed}]"
    )
    before = None
    with tqdm(total=total, bar_format=layout, disable=None, leave=False) as bar:
        for item in items:
            if isinstance(item, Events) and len(item):
                now = int(item.t[-1])
                if before is not None and 0 < now - before < MAX_GAP:
                    bar.update(min((now - before) / SECOND, (total or float("inf")) - bar.n))
                before = now
            yield item
