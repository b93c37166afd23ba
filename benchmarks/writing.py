"""`evcolor convert` and the frame writers, each beside what one would use instead, by CPU time.

The events are random, at two million a second.
"""

import io
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from rosbags.convert import convert as rosbags_convert

from evcolor_ros import Frame, open_recording
from evcolor_ros.cli.main import main as evcolor
from evcolor_ros.core.units import SECOND
from evcolor_ros.recordings.writers.frames import open_frames
from evcolor_ros.simulation.street.scene import Street, pinhole

sys.path.append(str(Path(__file__).parents[1] / "test"))
from support.streams import EPOCH, EVENT_ARRAY, IMAGE, image_message, random_events, ros1_event_array, write_bag

SIZE = 346, 260
RATE = 30  # Packets and frames a second.
EVENTS_PER_SECOND = 2_000_000
MAX_ROSBAGS_SECONDS = 1  # It is too slow for a longer bag.


def cpu_seconds(work: Callable[[Path], object], out: Path, rounds: int = 3) -> float:
    """The best of several rounds, each writing `out` anew."""
    times = []
    for _ in range(rounds):
        out.parent.mkdir()
        start = time.process_time()
        with redirect_stdout(io.StringIO()):
            work(out)
        times.append(time.process_time() - start)
        shutil.rmtree(out.parent)
    return min(times)


def dvs_bag(path: Path, seconds: int) -> Path:
    image = np.zeros(SIZE[::-1], np.uint8)
    messages = []
    for index in range(RATE * seconds):
        t = EPOCH + index * SECOND // RATE
        events = random_events(EVENTS_PER_SECOND // RATE, index, SIZE, t, span_us=10**6 // RATE)
        messages.append(("/dvs/events", EVENT_ARRAY, t + SECOND // RATE, ros1_event_array(events, SIZE)))
        messages.append(("/dvs/image_raw", IMAGE, t, image_message(image, t, ros1=True)))
    return write_bag(path, messages)


def time_convert(folder: Path, seconds: int) -> None:
    bag = dvs_bag(folder / f"{seconds}.bag", seconds)
    reading = cpu_seconds(lambda _: sum(1 for _ in open_recording(bag)), folder / "out/unused")
    peer = None
    if seconds <= MAX_ROSBAGS_SECONDS:
        peer = cpu_seconds(partial(convert_with_rosbags, bag), folder / "out/bag", rounds=1)
    for name in ("bag.mcap", "bag"):
        ours = cpu_seconds(lambda out: evcolor(["convert", str(bag), "--out", str(out)]), folder / "out" / name)
        beside = f", {peer / ours:.0f}x rosbags-convert" if peer else ""
        print(f"convert {seconds} s to {name}: {seconds / ours:.0f}x real time, {ours / reading:.1f}x reading{beside}")


def time_start_up(folder: Path) -> None:
    """Whole commands on a small bag, where loading libraries takes most of the time."""
    bag = folder / "1.bag"
    ours = command_cpu_seconds("evcolor_ros", "convert", bag, "--out", folder / "ours.mcap")
    peer = command_cpu_seconds("rosbags.convert", "--src", bag, "--dst", folder / "peer", "--dst-storage", "mcap")
    print(f"convert 1 s as a command: {peer / ours:.1f}x rosbags-convert")


def command_cpu_seconds(module: str, *arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def convert_with_rosbags(bag: Path, out: Path) -> None:
    rosbags_convert([bag], out, "mcap", 8, None, "file", None, None, (), (), (), ())


def write_with_evcolor(frames: list[Frame], out: Path) -> None:
    with open_frames(out, overwrite=False, rate=RATE) as write:
        for frame in frames:
            write(frame)


def write_with_opencv(frames: list[Frame], out: Path) -> None:
    """PNG files, or MPEG-4 part 2, as OpenCV's wheels have no H.264 encoder."""
    images = (cv2.cvtColor(frame.image, cv2.COLOR_RGB2BGR) for frame in frames)
    if out.suffix:
        video = cv2.VideoWriter(str(out), cv2.VideoWriter.fourcc(*"mp4v"), RATE, frames[0].size)
        for image in images:
            video.write(image)
        video.release()
    else:
        for number, image in enumerate(images):
            cv2.imwrite(f"{out}{number}.png", image)


def time_frame_writers(folder: Path, size: tuple[int, int], count: int) -> None:
    street = Street(seed=0)
    frames = [Frame(i * SECOND // RATE, street.picture(i / RATE, pinhole(*size), size)) for i in range(count)]
    for name in ("png", "video.mp4", "bag.mcap"):
        ours = cpu_seconds(partial(write_with_evcolor, frames), folder / "out" / name)
        beside = ""
        if name != "bag.mcap":
            beside = f", {cpu_seconds(partial(write_with_opencv, frames), folder / 'out' / name) / ours:.1f}x OpenCV"
        print(f"{size[0]}x{size[1]} to {name}: {count / ours:.0f} frames a second{beside}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for seconds in (1, 15):
            time_convert(Path(scratch), seconds)
        time_start_up(Path(scratch))
        time_frame_writers(Path(scratch), SIZE, count=60)
        time_frame_writers(Path(scratch), (1920, 1080), count=10)


if __name__ == "__main__":
    main()
