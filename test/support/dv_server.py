"""Streams a flickering patch, grey frames and an IMU as a dv-processing camera would.

Usage: dv_server.py EVENT_PORT FRAME_PORT IMU_PORT
"""

import itertools
import sys
import time

import dv_processing as dv
import numpy as np

SIZE = (64, 48)

events = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[1]), dv.io.Stream.EventStream(0, "events", "bench", SIZE))
frames = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[2]), dv.io.Stream.FrameStream(0, "frames", "bench", SIZE))
imu = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[3]), dv.io.Stream.IMUStream(0, "imu", "bench"))
start = time.monotonic()
for step in itertools.count(1):
    time.sleep(max(start + step / 100 - time.monotonic(), 0))
    batch = dv.EventStore()
    for x in range(20):
        batch.push_back(step * 10_000 + x, x, 10, step % 20 < 10)
    events.writeEvents(batch)
    packet = dv.IMUPacket()
    packet.elements.append(dv.IMU(step * 10_000, 30.0, 0.0, -1.0, 0.0, 90.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    imu.writeImu(packet.elements)
    if step % 10 == 0:
        frames.writeFrame(dv.Frame(step * 10_000, np.full(SIZE[::-1], 100, np.uint8)))
