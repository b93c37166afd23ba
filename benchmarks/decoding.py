"""Events per second through each bag codec, from message bytes to `Events`, and through accumulation."""

import struct
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from evcolor_ros import Events
from evcolor_ros.codecs.decoder import event_decoder
from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.codecs.event_packet import encode_packet
from evcolor_ros.codecs.messages import CLOUD, EVENT_PACKET, serialize
from evcolor_ros.core.accumulation import count_events

EVENT_ARRAY = "dvs_msgs/msg/EventArray"
START, SIZE = 1_600_000_000 * 10**9, (346, 260)


def store(ros1: bool) -> Typestore:
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    types.register(get_types_from_msg("uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool on", "dvs_msgs/msg/Event"))
    types.register(get_types_from_msg("std_msgs/Header h\nuint32 height\nuint32 width\nEvent[] events", EVENT_ARRAY))
    return types


def scattered(count: int) -> Events:
    """Two million a second at random places: the worst case for the run-length formats."""
    random = np.random.default_rng(0)
    t = START + 1000 * np.sort(random.integers(count // 2, size=count))
    return Events(t, *random.integers(SIZE, size=(count, 2)).T, random.random(count) < 0.5)


def packet(encoding: str, words: np.ndarray) -> bytes:
    layout = {"width": SIZE[0], "height": SIZE[1], "is_bigendian": False, "seq": 0, "time_base": START}
    return serialize(EVENT_PACKET, START, "", encoding=encoding, events=words.ravel().view(np.uint8), **layout)


def run_length(events: Events, types: tuple[int, ...], line: np.ndarray, along: np.ndarray) -> np.ndarray:
    """`types` numbers the words for time high, time low, line and single event. Repeated state is left out."""
    us = (events.t - START) // 1000
    words = np.c_[us >> 12, us & 0xFFF, line, along | events.polarity.astype(int) << 11] | np.array(types) << 12
    needed = np.diff(words, axis=0, prepend=-1) != 0
    needed[:, 3] = True
    return words[needed].astype("<u2")


def messages(events: Events) -> dict[str, tuple[str, bytes, bool]]:
    fields = events.x, events.y, *divmod(events.t, 10**9), events.polarity
    ros1 = struct.pack("<7I", 0, 0, 0, 0, *SIZE[::-1], len(events))
    ros1 += np.rec.fromarrays(fields, formats="u2,u2,u4,u4,u1").tobytes()
    data = events.x.astype("u4") << 17 | events.y.astype("u4") << 2 | events.polarity.astype("u4") << 1
    packets = {
        "mono": encode_packet(events, START, "", SIZE, 0),
        "libcaer": packet("libcaer", np.c_[data, (events.t - START) // 1000].astype("<u4")),
        "libcaer_cmp": packet("libcaer_cmp", run_length(events, (0, 1, 2, 3), events.x, events.y)),
        "evt3": packet("evt3", run_length(events, (8, 6, 0, 2), events.y, events.x)),
    }
    return {
        "dvs_msgs, ROS 1": (EVENT_ARRAY, ros1, True),
        "dvs_msgs, CDR": (EVENT_ARRAY, bytes(store(ros1=False).ros1_to_cdr(ros1, EVENT_ARRAY)), False),
        "cloud": (CLOUD, encode_cloud(events, int(events.t[-1]), ""), False),
        **{name: (EVENT_PACKET, raw, False) for name, raw in packets.items()},
    }


def rate(work: Callable[[], object], count: int, number: int = 30) -> float:
    """Millions a second, from the best of seven rounds."""
    return count * number / min(timeit.repeat(work, number=number, repeat=7)) / 1e6


def main() -> None:
    for count in (5_000, 50_000, 500_000):
        events = scattered(count)
        print(f"{count:,} events a message")
        for name, (msgtype, raw, ros1) in messages(events).items():
            decode = partial(event_decoder(msgtype), raw, ros1)
            assert np.array_equal(decode().events.x, events.x)
            ours, beside = rate(decode, count), ""
            if msgtype == EVENT_ARRAY and count <= 50_000:
                generic = partial(store(ros1).deserialize_ros1 if ros1 else store(ros1).deserialize_cdr, raw, msgtype)
                beside = f", {ours / rate(generic, count, 1):.0f}x rosbags"
            print(f"  {name:16}{ours:6.0f} M/s{beside}")
        counts = np.zeros((*SIZE[::-1], 2), np.int32)
        print(f"  {'accumulation':16}{rate(partial(count_events, events, counts), count):6.0f} M/s")


if __name__ == "__main__":
    main()
