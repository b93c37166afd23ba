"""Mutates good input for each decoder we wrote. Only InputError may come out. Usage: fuzz.py ROUNDS [SEED]"""

import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from evcolor_ros import Events, Frame, InputError
from evcolor_ros.codecs.decoder import event_decoder
from evcolor_ros.codecs.event_frame import encode_counts
from evcolor_ros.codecs.image import decode_image
from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.sync.cycle_tracker import Cycle
from evcolor_ros.recordings.readers.bag_files.bag import Bag
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import bin_edges
from support.event_messages import SIZE, messages, scattered
from support.streams import EPOCH, IMAGE, Drive, image_message


def mutated(raw, random):
    data = np.frombuffer(raw, np.uint8).copy()
    places = random.integers(min(len(data), random.choice([80, 10**9])), size=random.integers(1, 12))
    data[places] = random.choice([0, 1, 127, 128, 255, random.integers(256)], len(places))
    return data[: random.integers(len(data)) if random.random() < 0.2 else None].tobytes()


def through_the_kernels(decode, ros1, raw):
    detector = JumpDetector()
    for events in detector.feed(decode(raw, ros1).events):
        if isinstance(events, Events):
            net_events(events, SIZE)
            history, first = EventBuffer(np.ones(SIZE[::-1], bool), SIZE[::-1]), int(events.t[0])
            history.add(events)
            history.count(bin_edges(first, first, first + 10**6))
            features_of(Cycle(events, first + np.arange(3) * 10**6, 0), (40, 30), 1e6)


def salvage(folder, raw):
    (folder / "cut").write_bytes(raw)
    Bag(folder / "cut")


def main(rounds, seed=0):
    random, picture = np.random.default_rng(seed), np.zeros((4, 6, 3), np.uint8)
    good = [*messages(scattered(60)).values(), (IMAGE, encode_counts(np.ones((4, 6, 2), np.int32), EPOCH, ""), False)]
    targets = [(partial(through_the_kernels, event_decoder(kind), ros1), raw) for kind, raw, ros1 in good]
    targets += [(partial(decode_image, msgtype=IMAGE, ros1=r), image_message(picture, EPOCH, r)) for r in (False, True)]
    with tempfile.TemporaryDirectory() as scratch:
        events = scattered(60)
        bag = Drive(SIZE, Events(events.t - EPOCH, *events.columns[1:]), [Frame(0, picture)]).save(
            Path(scratch, "a.bag")
        )
        for target, raw in [*targets, (partial(salvage, Path(scratch)), bag.read_bytes())]:
            for _ in range(rounds):
                with suppress(InputError):
                    target(mutated(raw, random))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
