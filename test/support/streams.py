"""Streams and bags for tests. The bags are written by rosbags or by hand, never by the product."""

import struct
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from evcolor_ros import Events, Frame

MS, SECOND = 10**6, 10**9
EPOCH = 1_600_000_000 * SECOND
EVENT_ARRAY, IMAGE = "dvs_msgs/msg/EventArray", "sensor_msgs/msg/Image"


@cache
def types(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    time = "time" if ros1 else "builtin_interfaces/Time"
    store.register(get_types_from_msg(f"uint16 x\nuint16 y\n{time} ts\nbool polarity", "dvs_msgs/msg/Event"))
    store.register(
        get_types_from_msg("std_msgs/Header header\nuint32 height\nuint32 width\nEvent[] events", EVENT_ARRAY)
    )
    store.register(get_types_from_msg("float64 value", "visensor_node/msg/visensor_imu"))
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


def stamp(t, ros1):
    return types(ros1).types["builtin_interfaces/msg/Time"](*divmod(int(t), SECOND))


def message(msgtype, t, ros1, frame_id="davis", **fields):
    store = types(ros1)
    header = store.types["std_msgs/msg/Header"](**({"seq": 0} if ros1 else {}), stamp=stamp(t, ros1), frame_id=frame_id)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    return bytes(serialize(store.types[msgtype](header=header, **fields), msgtype))


def slow_event_array(events, size, ros1, frame_id="davis"):
    event = types(ros1).types["dvs_msgs/msg/Event"]
    listed = [event(x, y, stamp(t, ros1), on) for t, x, y, on in rows(events)]
    return message(EVENT_ARRAY, 0, ros1, frame_id, width=size[0], height=size[1], events=listed)


def ros1_event_array(events, size):
    packed = np.rec.fromarrays(
        [events.x, events.y, *divmod(events.t, SECOND), events.polarity], formats="u2,u2,u4,u4,u1"
    )
    return struct.pack("<7I", 0, 0, 0, 0, size[1], size[0], len(events)) + packed.tobytes()


def image_message(image, t, ros1, encoding=None):
    layout = {"height": image.shape[0], "width": image.shape[1], "step": image[0].nbytes, "is_bigendian": 0}
    encoding = encoding or ("rgb8" if image.ndim == 3 else "mono8")
    return message(IMAGE, t, ros1, encoding=encoding, data=np.frombuffer(image.tobytes(), np.uint8), **layout)


def write_bag(path, messages):
    """`messages` are (topic, type, time recorded, bytes)."""
    connections = {}
    with rosbag1.Writer(path) as bag:
        for topic, msgtype, t, raw in sorted(messages, key=lambda entry: entry[2]):
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, msgtype, typestore=types(ros1=True))
            bag.write(connections[topic], int(t), raw)
    return path


def events_at(times, x=1, y=1, on=True):
    return Events(*np.broadcast_arrays(np.array(times, np.int64), x, y, on))


def random_events(count, seed=0, size=(346, 260), start=EPOCH, span_us=30_000):
    random = np.random.default_rng(seed)
    t = start + 1000 * np.sort(random.integers(span_us, size=count))
    return Events(
        t, random.integers(size[0], size=count), random.integers(size[1], size=count), random.random(count) < 0.5
    )


def rows(events):
    return list(zip(*(column.tolist() for column in events.columns), strict=True))


def pngs(folder):
    return [cv2.imread(str(file))[..., ::-1] for file in sorted(folder.glob("*.png"))]


def psnr(shown, true):
    return 10 * np.log10(255**2 / (np.mean((np.float32(shown) - np.float32(true)) ** 2) + 1e-12))


@dataclass(frozen=True)
class Drive:
    size: tuple
    events: Events
    frames: list

    @classmethod
    def of(cls, recording):
        items = list(recording)
        events = Events.join([item for item in items if isinstance(item, Events)])
        return cls((recording.width, recording.height), events, [item for item in items if isinstance(item, Frame)])

    def between(self, start, end):
        return self.events[(self.events.t > start) & (self.events.t <= end)]

    def grey(self):
        return replace(self, frames=[Frame(f.t, cv2.cvtColor(f.image, cv2.COLOR_RGB2GRAY)) for f in self.frames])

    def messages(self, events="/davis/left/events", frames="/davis/left/image_raw", frame_delay=15 * MS):
        """As a DAVIS driver records them, moved to EPOCH: 30 event packets a second, and frames a little late."""
        for end in range(int(self.events.t[0]), int(self.events.t[-1]) + SECOND // 30, SECOND // 30):
            packet = self.between(end - SECOND // 30, end)
            yield events, EVENT_ARRAY, EPOCH + end, ros1_event_array(replace(packet, t=packet.t + EPOCH), self.size)
        for frame in self.frames:
            yield frames, IMAGE, EPOCH + frame.t + frame_delay, image_message(frame.image, EPOCH + frame.t, ros1=True)

    def save(self, path, **options):
        return write_bag(path, self.messages(**options))
