"""A progress bar over a recording."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from evcolor_ros.core.stream import Events, Item
from evcolor_ros.core.time.jump_detector import MAX_GAP
from evcolor_ros.core.units import SECOND, Nanoseconds

_WITH_TOTAL = "{percentage:3.0f}%|{bar}| {n:.1f}/{total:.1f} s [{elapsed}<{remaining}]"
_WITHOUT_TOTAL = "{n:.1f} s [{elapsed}]"


def with_progress(items: Iterable[Item], duration: Nanoseconds | None) -> Iterator[Item]:
    """Pass the items on, showing how much of the recording is done. Shown only on a terminal."""
    total_s = duration / SECOND if duration else None
    previous_t = None
    with tqdm(total=total_s, bar_format=_WITH_TOTAL if total_s else _WITHOUT_TOTAL, disable=None, leave=False) as bar:
        for item in items:
            if isinstance(item, Events) and len(item):
                t = int(item.t[-1])
                if previous_t is not None and 0 < t - previous_t < MAX_GAP:  # A jump of the clock is no progress.
                    step_s = (t - previous_t) / SECOND
                    bar.update(min(step_s, total_s - bar.n) if total_s else step_s)
                previous_t = t
            yield item
