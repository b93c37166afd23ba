"""The same events in every message format, for the fuzz test and for benchmarks/decoding.py."""

import numpy as np

from evcolor_ros import Events
from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.codecs.event_packet import encode_packet
from evcolor_ros.codecs.messages import CLOUD, EVENT_PACKET, serialize
from support.streams import EPOCH, EVENT_ARRAY, ros1_event_array, types

SIZE = 346, 260


def scattered(count):
    """Two million a second at random places: the worst case for the run-length formats."""
    random = np.random.default_rng(0)
    t = EPOCH + 1000 * np.sort(random.integers(count // 2, size=count))
    x, y = random.integers(SIZE, size=(count, 2)).T
    return Events(t, x, y, random.random(count) < 0.5)


def event_packet(encoding, words):
    layout = {"width": SIZE[0], "height": SIZE[1], "is_bigendian": False, "seq": 0, "time_base": EPOCH}
    return serialize(EVENT_PACKET, EPOCH, "", encoding=encoding, events=words.ravel().view(np.uint8), **layout)


def libcaer_words(events):
    data = events.x.astype("u4") << 17 | events.y.astype("u4") << 2 | events.polarity.astype("u4") << 1
    return np.column_stack([data, (events.t - EPOCH) // 1000]).astype("<u4")


def run_length_words(events, word_types, line, along):
    """`word_types` numbers the words for time high, time low, line and single event. Repeated state is left out."""
    us = (events.t - EPOCH) // 1000
    payloads = np.column_stack([us >> 12, us & 0xFFF, line, along | events.polarity.astype(int) << 11])
    words = payloads | np.array(word_types) << 12
    is_needed = np.diff(words, axis=0, prepend=-1) != 0
    is_needed[:, 3] = True
    return words[is_needed].astype("<u2")


def messages(events):
    """For each format's name: the message type, the bytes, and whether they are from ROS 1."""
    ros1 = ros1_event_array(events, SIZE)
    packets = {
        "mono": encode_packet(events, EPOCH, "", SIZE, 0),
        "libcaer": event_packet("libcaer", libcaer_words(events)),
        "libcaer_cmp": event_packet("libcaer_cmp", run_length_words(events, (0, 1, 2, 3), events.x, events.y)),
        "evt3": event_packet("evt3", run_length_words(events, (8, 6, 0, 2), events.y, events.x)),
    }
    return {
        "dvs_msgs, ROS 1": (EVENT_ARRAY, ros1, True),
        "dvs_msgs, CDR": (EVENT_ARRAY, bytes(types(ros1=False).ros1_to_cdr(ros1, EVENT_ARRAY)), False),
        "cloud": (CLOUD, encode_cloud(events, int(events.t[-1]), ""), False),
        **{name: (EVENT_PACKET, raw, False) for name, raw in packets.items()},
    }
