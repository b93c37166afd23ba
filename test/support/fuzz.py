"""Feeds mutations of good input to each decoder and parser that we wrote. Only a refusal of our own may come out.

Usage: fuzz.py ROUNDS [SEED]
"""

import logging
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from evcolor_ros import Events, Frame, InputError, open_recording
from evcolor_ros.codecs.decoder import event_decoder
from evcolor_ros.codecs.event_frame import encode_counts
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import bin_edges
from support import formats
from support.event_messages import event_messages
from support.streams import EPOCH, IMAGE, MS, SECOND, Drive, image_message, random_events

SIZE = (128, 128)
HEADER_BYTES = 120


def mutated(raw, random):
    """A few bytes changed, half the time near the start, and sometimes the end cut off."""
    data = np.frombuffer(raw, np.uint8).copy()
    reach = min(len(data), HEADER_BYTES) if random.random() < 0.5 else len(data)
    places = random.integers(reach, size=random.integers(1, 12))
    data[places] = random.choice([0, 1, 127, 128, 255, random.integers(256)], len(places))
    end = random.integers(len(data)) if random.random() < 0.2 else len(data)
    return data[:end].tobytes()


def through_the_kernels(decode, ros1, raw):
    for events in JumpDetector().feed(decode(raw, ros1).events):
        if isinstance(events, Events):
            start = int(events.t[0])
            net_events(events, SIZE)
            buffer = EventBuffer(np.ones(SIZE[::-1], bool), SIZE[::-1])
            buffer.add(events)
            buffer.count(bin_edges(start, start, start + MS))
            features_of(Cycle(events, start + np.arange(3) * MS, 0), (40, 30), 1e6)


def through_a_reader(path, raw, recording=None):
    path.write_bytes(raw)
    try:
        list(open_recording(recording or path))
    except InputError as error:
        # `open_recording` gives any error one line. That must not hide a parser that tripped over itself.
        if not isinstance(error.__cause__, InputError):
            raise AssertionError(f"{path.name}: {error}") from error


def message_targets():
    messages = list(event_messages(random_events(60, size=SIZE, span_us=30), SIZE).values())
    messages.append((IMAGE, encode_counts(np.ones((4, 6, 2), np.int32), EPOCH, ""), False))
    for msgtype, raw, ros1 in messages:
        yield partial(through_the_kernels, event_decoder(msgtype), ros1), raw
    for ros1 in (False, True):
        yield partial(decode_image, msgtype=IMAGE, ros1=ros1), image_message(np.zeros((4, 6, 3), np.uint8), EPOCH, ros1)


def file_targets(folder):
    events = random_events(60, size=SIZE, start=SECOND)
    drive = Drive(SIZE, events, [Frame(SECOND + index * 10 * MS, np.zeros((4, 6), np.uint8)) for index in range(3)])
    whole_frame = replace(drive, frames=[Frame(SECOND, np.zeros(SIZE, np.uint8))])
    writers = (formats.ros1_bag, formats.aedat3, formats.evt2, formats.evt21, formats.evt3, formats.dat)
    paths = [write(folder, drive) for write in (*writers, formats.npy_table)]
    paths.append(formats.aedat2(folder, whole_frame))
    for path in paths:
        yield partial(through_a_reader, path), path.read_bytes()

    # With no index at its end, an MCAP file is ours to parse.
    (mcap,) = formats.ros2_bag(folder, drive, storage="MCAP").glob("*.mcap")
    yield partial(through_a_reader, mcap), mcap.read_bytes()[:-40]

    (folder / "text").mkdir()
    text = formats.ecd_text(folder / "text", drive) / "events.txt"
    frame_list = text.with_name("images.txt")
    yield partial(through_a_reader, frame_list, recording=text), frame_list.read_bytes()
    yield partial(through_a_reader, folder / "rows.csv"), b"t,x,y,p\n" + text.read_bytes().replace(b" ", b",")


def main(rounds, seed=0):
    logging.disable(logging.WARNING)
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        for target, raw in [*message_targets(), *file_targets(Path(scratch))]:
            for _ in range(rounds):
                with suppress(InputError):
                    target(mutated(raw, random))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
