"""Events per second through each bag codec, from message bytes to `Events`, and through accumulation."""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from evcolor_ros.codecs.decoder import event_decoder
from evcolor_ros.core.accumulation import count_events

sys.path.append(str(Path(__file__).parents[1] / "test"))
from support.event_messages import event_messages
from support.streams import EVENT_ARRAY, random_events, types

SIZE = (346, 260)
MAX_EVENTS_FOR_ROSBAGS = 50_000  # It makes an object for each event.


def millions_per_second(work: Callable[[], object], count: int, calls: int = 30) -> float:
    """From the best of seven rounds."""
    return count * calls / min(timeit.repeat(work, number=calls, repeat=7)) / 1e6


def main() -> None:
    for count in (5_000, 50_000, 500_000):
        # Two million a second at random places: the worst case for the run-length formats.
        events = random_events(count, size=SIZE, span_us=count // 2)
        print(f"{count:,} events a message")
        for name, (msgtype, raw, ros1) in event_messages(events, SIZE).items():
            decode = partial(event_decoder(msgtype), raw, ros1)
            assert np.array_equal(decode().events.x, events.x)
            ours = millions_per_second(decode, count)
            line = f"  {name:16}{ours:6.0f} M/s"
            if msgtype == EVENT_ARRAY and count <= MAX_EVENTS_FOR_ROSBAGS:
                deserialize = types(ros1).deserialize_ros1 if ros1 else types(ros1).deserialize_cdr
                theirs = millions_per_second(partial(deserialize, raw, msgtype), count, calls=1)
                line += f", {ours / theirs:.0f}x rosbags"
            print(line)

        counts = np.zeros((*SIZE[::-1], 2), np.int32)
        print(f"  {'accumulation':16}{millions_per_second(partial(count_events, events, counts), count):6.0f} M/s")


if __name__ == "__main__":
    main()
