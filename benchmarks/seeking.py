"""How long a 3 GB bag in MVSEC's layout takes to start, at its beginning and nine tenths in.

Usage: seeking.py BAG. The bag is generated if it does not exist.
Each figure is CPU time, from the best of nine interleaved rounds.
"""

import gc
import struct
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from rosbags import rosbag1

from evcolor_ros import Frame, open_recording
from evcolor_ros.simulation.settings import SimConfig

sys.path.append(str(Path(__file__).parents[1] / "test"))
from support.streams import EPOCH, EVENT_ARRAY, IMAGE, MS, SECOND, Drive, image_message, ros1_event_array, types

BAG_BYTES = 3e9
IMU = "sensor_msgs/msg/Imu"
IMU_READINGS = bytes(4 + 37 * 8)  # An empty frame_id, and all its numbers zero.
ROUNDS = 9


def write_bag(path: Path) -> None:
    """One simulated second over and over, from two DAVIS cameras with an IMU each at 1 kHz."""
    drive = Drive.of(open_recording("sim", simulation=SimConfig(seconds=1))).grey()
    with rosbag1.Writer(path) as bag:
        connections = {
            (side, name): bag.add_connection(f"/davis/{side}/{name}", msgtype, typestore=types(ros1=True))
            for side in ("left", "right")
            for name, msgtype in (("events", EVENT_ARRAY), ("image_raw", IMAGE), ("imu", IMU))
        }
        start = EPOCH
        while path.stat().st_size < BAG_BYTES:
            for t, name, raw in one_second(drive, start):
                bag.write(connections["left", name], t, raw)
                bag.write(connections["right", name], t, raw)
            start += SECOND


def one_second(drive: Drive, start: int) -> list[tuple[int, str, bytes]]:
    messages = []
    edges = np.linspace(0, SECOND - 1, 31).astype(int).tolist()
    for after, until in zip(edges, edges[1:], strict=False):
        packet = drive.between(after, until)
        messages.append((start + until, "events", ros1_event_array(replace(packet, t=packet.t + start), drive.size)))
    for frame in drive.frames:
        if frame.t < SECOND:
            messages.append((start + frame.t + 15 * MS, "image_raw", image_message(frame.image, start + frame.t, True)))
    for t in range(start, start + SECOND, MS):
        messages.append((t, "imu", struct.pack("<3I", 0, *divmod(t, SECOND)) + IMU_READINGS))
    return sorted(messages, key=lambda message: message[0])


def seconds_to_start(path: Path, start_offset: float) -> float:
    """Until both cameras have given a frame, and the IMU a message."""
    gc.collect()  # Otherwise a collection falls into one of the two, and outweighs it.
    began = time.process_time()
    left = open_recording(path, start_offset=start_offset)
    for camera in (left, left.right_camera()):
        frame = next(item for item in camera if isinstance(item, Frame))
        assert 0 <= frame.t - EPOCH - start_offset * SECOND < SECOND // 10
    next(left.other_messages(stereo=True))
    return time.process_time() - began


def main(path: Path) -> None:
    if not path.exists():
        write_bag(path)
    seconds = open_recording(path).duration / SECOND
    print(f"{path.stat().st_size / 1e9:.1f} GB, {seconds:.0f} s")
    rounds = [(seconds_to_start(path, 0), seconds_to_start(path, round(0.9 * seconds))) for _ in range(ROUNDS)]
    at_zero, far_in = map(min, zip(*rounds, strict=True))
    print(f"at zero {at_zero:.3f} s, nine tenths in {far_in:.3f} s: {far_in / at_zero:.2f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
