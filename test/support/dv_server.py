"""Streams a flickering patch and grey frames as a dv-processing camera would. Usage: dv_server.py PORT PORT"""

import itertools
import sys
import time

import dv_processing as dv
import numpy as np

SIZE = (64, 48)

events = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[1]), dv.io.Stream.EventStream(0, "events", "bench", SIZE))
frames = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[2]), dv.io.Stream.FrameStream(0, "frames", "bench", SIZE))
start = time.monotonic()
for step in itertools.count(1):
    time.sleep(max(start + step / 100 - time.monotonic(), 0))
    batch = dv.EventStore()
    for x in range(20):
        batch.push_back(step * 10_000 + x, x, 10, step % 20 < 10)
    events.writeEvents(batch)
    if step % 10 == 0:
        frames.writeFrame(dv.Frame(step * 10_000, np.full(SIZE[::-1], 100, np.uint8)))
