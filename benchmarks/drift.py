"""What a sensor clock that drifts by 100 ppm costs after an hour beside a separate frame camera.

An hour of simulated messages goes through the decoder, with jitter in their arrival. Only its last seconds show a
scene, and they are scored with five frames in six withheld.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from evcolor_ros import Events, Frame
from evcolor_ros.codecs.decoder import StreamDecoder
from evcolor_ros.codecs.messages import EVENT_PACKET, serialize
from evcolor_ros.codecs.topic_selection import Topics
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds

sys.path.append(str(Path(__file__).parents[1] / "test"))
from support.camera_pair import CameraPair, score
from support.streams import EPOCH, EVENT_ARRAY, events_at, ros1_event_array

HOUR = 3600 * SECOND
PACKET_PERIOD = SECOND // 30
MEAN_JITTER = 3 * MILLISECOND
SCENE_SECONDS = 2
# With the frames in the events' own namespace, the decoder takes them for the same camera's and corrects nothing.
CORRECTED = Topics("/davis/events", "/rgb/image_raw")
UNCORRECTED = Topics("/davis/events", "/davis/image_raw")


def packets(scene: Events, start: Nanoseconds) -> Iterator[Events]:
    """On the host's clock: one event a packet from `start`, and then the scene."""
    first = int(scene.t[0])
    for t in range(start, first, PACKET_PERIOD):
        yield events_at([t])
    for end in range(first + PACKET_PERIOD, int(scene.t[-1]) + PACKET_PERIOD, PACKET_PERIOD):
        packet, scene = scene.split(end)
        yield packet


def encode(packet: Events, msgtype: str, size: tuple[int, int], first_arrival: Nanoseconds) -> bytes:
    if msgtype == EVENT_ARRAY:
        return ros1_event_array(packet, size)
    time_base = int(packet.t[0])
    data = packet.x.astype("u4") << 17 | packet.y.astype("u4") << 2 | packet.polarity.astype("u4") << 1
    words = np.column_stack([data, (packet.t - time_base) // 1000]).astype("<u4").ravel().view(np.uint8)
    fields = {"width": size[0], "height": size[1], "seq": 0, "is_bigendian": False}
    return serialize(EVENT_PACKET, first_arrival, "", encoding="libcaer", time_base=time_base, events=words, **fields)


def received(scene: Events, size: tuple[int, int], msgtype: str, topics: Topics, drift: float) -> Events:
    """The scene's events as they come out of the decoder, an hour after the driver started."""
    start = int(scene.t[0]) - HOUR
    decoder = StreamDecoder(topics, msgtype, ros1=msgtype == EVENT_ARRAY)
    random = np.random.default_rng(0)
    decoded = []
    for packet in packets(scene, start):
        delay = MILLISECOND + round(random.exponential(MEAN_JITTER))
        stamped = replace(packet, t=packet.t + np.rint((packet.t - start) * drift).astype(np.int64))
        raw = encode(stamped, msgtype, size, first_arrival=int(packet.t[0]) + delay)
        (events,) = decoder.decode(topics.events, msgtype, raw, received=int(packet.t[-1]) + delay)
        if packet.t[0] >= scene.t[0]:
            decoded.append(events)
    return Events.join(decoded)


def main() -> None:
    pair = CameraPair()
    items = [replace(item, t=item.t + EPOCH) for item in pair.record(SCENE_SECONDS)]
    scene = Events.join([item for item in items if isinstance(item, Events)])
    frames = [item for item in items if isinstance(item, Frame)]
    perfect, _ = score([scene, *frames], pair.truth)
    print(f"With one clock: {perfect:.2f} dB")
    for name, msgtype, topics, drift in (
        ("EventArray, +100 ppm", EVENT_ARRAY, CORRECTED, 100e-6),
        ("EventArray, -100 ppm", EVENT_ARRAY, CORRECTED, -100e-6),
        ("libcaer, +100 ppm", EVENT_PACKET, CORRECTED, 100e-6),
        ("libcaer, -100 ppm", EVENT_PACKET, CORRECTED, -100e-6),
        ("Uncorrected, +100 ppm", EVENT_ARRAY, UNCORRECTED, 100e-6),
    ):
        events = received(scene, pair.size, msgtype, topics, drift)
        psnr, _ = score([events, *frames], pair.truth)
        error_ms = np.mean(events.t - scene.t) / MILLISECOND
        print(f"{name}: stamps off by {error_ms:+.2f} ms, {psnr - perfect:+.2f} dB", flush=True)


if __name__ == "__main__":
    main()
