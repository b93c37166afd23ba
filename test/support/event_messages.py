"""One packet of events as each kind of ROS message."""

import numpy as np

from evcolor_ros.codecs.event_cloud import encode_cloud
from evcolor_ros.codecs.event_packet import encode_packet
from evcolor_ros.codecs.messages import CLOUD, EVENT_PACKET, serialize
from support.formats import without_repeats
from support.streams import EPOCH, EVENT_ARRAY, ros1_event_array, types


def event_messages(events, size):
    """For each encoding: the message's type, its bytes, and whether those are ROS 1's. The events start at EPOCH."""
    t = (events.t - EPOCH) // 1000
    x, y, on = (column.astype(np.int64) for column in events.columns[1:])
    libcaer = np.c_[x << 17 | y << 2 | on << 1, t].astype("<u4")
    libcaer_cmp = without_repeats(np.c_[t >> 12, 1 << 12 | t & 0xFFF, 2 << 12 | x, 3 << 12 | on << 11 | y])
    evt3 = without_repeats(np.c_[8 << 12 | t >> 12, 6 << 12 | t & 0xFFF, y, 2 << 12 | on << 11 | x])
    ros1 = ros1_event_array(events, size)
    return {
        "dvs_msgs, ROS 1": (EVENT_ARRAY, ros1, True),
        "dvs_msgs, CDR": (EVENT_ARRAY, bytes(types(ros1=False).ros1_to_cdr(ros1, EVENT_ARRAY)), False),
        "cloud": (CLOUD, encode_cloud(events, int(events.t[-1]), ""), False),
        "mono": (EVENT_PACKET, encode_packet(events, EPOCH, "", size, 0), False),
        "libcaer": (EVENT_PACKET, _packet("libcaer", libcaer, size), False),
        "libcaer_cmp": (EVENT_PACKET, _packet("libcaer_cmp", libcaer_cmp.astype("<u2"), size), False),
        "evt3": (EVENT_PACKET, _packet("evt3", evt3.astype("<u2"), size), False),
    }


def _packet(encoding, words, size):
    layout = {"width": size[0], "height": size[1], "is_bigendian": False, "seq": 0, "time_base": EPOCH}
    return serialize(EVENT_PACKET, EPOCH, "", encoding=encoding, events=words.ravel().view(np.uint8), **layout)
