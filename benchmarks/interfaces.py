"""Speed through the library, the command line and ROS. All events are simulated.

Usage: python benchmarks/interfaces.py [sizes] [load] [command] [accumulation] [flicker] [soak]
With no argument, all but the 30-minute soak.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from streams_for_timing import event_count, panning, repeated, save
from watching import watched

from evcolor_ros import Events, open_recording
from evcolor_ros.cli.main import main as evcolor
from evcolor_ros.core.accumulation import count_events
from evcolor_ros.synthesis.pipeline import Pipeline, warm_up
from evcolor_ros.synthesis.settings import SynthesisSettings

DAVIS = (346, 260)
SETTINGS = SynthesisSettings(keyframe_every=6)
COMMAND = sys.executable, "-m", "evcolor_ros"


def library_and_command(bag: Path) -> tuple[float, float]:
    """Milliseconds a frame from items in memory, and how many times that the way from the bag to an MP4 takes."""
    recording = open_recording(bag)
    items, runs = list(recording), []
    words = "synthesize", str(bag), "--keyframe-every", "6", "--out", str(bag.with_suffix(".mp4")), "--overwrite"
    for _ in range(3):  # By turns, as the machine's own speed drifts.
        start = time.perf_counter()
        frames = sum(bool(shot.frame) for shot in Pipeline(recording.size, SETTINGS).run(items))
        library = time.perf_counter() - start
        with redirect_stdout(None):
            runs.append((library / frames * 1e3, timeit.timeit(partial(evcolor, words), number=1) / library))
    return tuple(np.median(runs, axis=0))


def sizes(scratch: Path) -> None:
    for size in ((240, 180), DAVIS, (640, 480), (1280, 720)):
        for rate in (0.3e6, 2e6, 6e6):
            bag = save(repeated(panning(size, rate), 4), size, scratch / "sizes.mcap")
            library, command = library_and_command(bag)
            with watched("car_synthesis", reliable=True, source=bag, keyframe_every=6) as watch:
                watch.until(lambda: watch.graph.poll() is not None)
            print(
                f"{size[0]}x{size[1]}, {rate / 1e6:g} M events/s: library {library:.1f} ms, command {command:.2f}x, "
                f"topic {watch.hertz:.1f} Hz, of 79: {len(watch.frames)} best-effort, {watch.reliable_frames} reliable"
            )


def load(scratch: Path) -> None:
    for hertz, rate, on_ticks in ((60, 2e6, True), (60, 2e6, False), (20, 2e6, False), (20, 12e6, False)):
        items = list(repeated(panning(DAVIS, rate), 10, on_ticks))
        sent, bag = event_count(items), save(items, DAVIS, scratch / "load.mcap")
        with watched("car_synthesis", source=bag, rate=hertz, keyframe_every=6, clock="true") as watch:
            watch.until(lambda: watch.graph.poll() is not None)
        received = max(int(report.get("events", 0)) for report in watch.reports["synthesis"])
        print(
            f"{hertz} Hz at {rate / 1e6:g} M events/s{', key-frames on ticks' * on_ticks}: "
            f"{watch.hertz:.1f} Hz, {sent - received} events lost, "
            f"95% of latencies under {1e3 * np.quantile(watch.latencies, 0.95):.1f} ms, the first "
            f"{1e3 * watch.latencies[0]:.1f} ms, inference {watch.inference_ms():.1f} ms"
        )
    with watched("car_synthesis") as watch:
        watch.wait(12)
        print(f"Idle graph: {watch.cores(10):.1%} of a core")


def command(scratch: Path) -> None:
    run = partial(subprocess.run, check=True, capture_output=True, text=True)
    print(f"--help: {min(timeit.repeat(partial(run, [*COMMAND, '--help']), number=1, repeat=5)):.2f} s")
    second, peak = panning(DAVIS, 1e6), "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    for seconds in (6, 60):
        bag = save(repeated(second, seconds), DAVIS, scratch / "long.mcap")
        library, ratio = library_and_command(bag)
        words = ["synthesize", str(bag), "--keyframe-every", "6", "--out", str(scratch / "long.mp4"), "--overwrite"]
        kib = run(
            [sys.executable, "-c", f"from evcolor_ros.cli.main import main; main({words}); {peak}"]
        ).stdout.split()[-1]
        print(
            f"{seconds} s: bag to MP4 {library * ratio:.1f} ms a frame, {ratio:.2f}x library, {int(kib) / 1024:.0f} MiB"
        )


def accumulation(_: Path) -> None:
    import dv_processing as dv

    events = Events.join([item for item in panning(DAVIS, 2e6) if isinstance(item, Events)])[:100_000]
    store = dv.EventStore()
    for t, x, y, on in zip(*(column.tolist() for column in events.columns), strict=True):
        store.push_back(t // 1000, x, y, on)
    ours = min(timeit.repeat(lambda: count_events(events, np.zeros((*DAVIS[::-1], 2), np.int32)), number=20, repeat=9))
    for kind in (dv.Accumulator, dv.EdgeMapAccumulator, dv.TimeSurface):
        times = []
        for accumulator in (kind(DAVIS) for _ in range(60)):
            start = time.perf_counter()
            accumulator.accept(store)
            accumulator.generateFrame()
            times.append(time.perf_counter() - start)
        print(f"Accumulation: {min(times) * 20 / ours:.1f}x {kind.__name__}")


def flicker(scratch: Path) -> None:
    from flicker import DAVIS as RIG
    from flicker import calibrated
    from flicker_scenes import board, cie_samples, color_checker, record

    from evcolor_ros import Reconstructor
    from evcolor_ros.flicker.settings import FitConfig
    from evcolor_ros.simulation.sensor_params import SensorParams

    params = SensorParams(on_threshold=0.23, off_threshold=0.23)
    calibrated(RIG, cie_samples(), FitConfig(), params=params).save(scratch / "rig.cal")
    items = list(record(board(color_checker())[0], RIG.pattern, params, 0.002, 120))
    rate, bag = event_count(items) / 12, save(items, DAVIS, scratch / "flicker.mcap")
    library = timeit.timeit(lambda: list(Reconstructor(*DAVIS, scratch / "rig.cal").run(items)), number=1)
    words = "flicker", "reconstruct", str(bag), f"--calibration={scratch}/rig.cal", f"--out={scratch}/flicker.mp4"
    ratio = timeit.timeit(partial(evcolor, words), number=1) / library
    with watched("flicker_capture", source=bag, calibration=scratch / "rig.cal") as watch:
        watch.until(lambda: len(watch.frames) > 10)
        watch.frames.clear()
        cores = watch.cores(9, "reconstruction")
    print(
        f"Flicker, {rate / 1e6:.1f} M events/s: library {library / 0.12:.0f} ms, command {ratio:.2f}x, "
        f"topic {watch.hertz:.1f} Hz on {cores:.2f} cores"
    )


def soak(scratch: Path) -> None:
    bag = save(repeated(panning(DAVIS, 1e6), 5), DAVIS, scratch / "soak.mcap")
    with watched("car_synthesis", source=bag, loop="true", keyframe_every=6, clock="true") as watch:
        for minute in range(5, 35, 5):
            watch.latencies.clear()
            watch.wait(300)
            print(f"{minute} min: {watch.usage()[1]:.0f} MiB, median latency {1e3 * np.median(watch.latencies):.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, load, command, accumulation, flicker, soak)}
    warm_up(SETTINGS)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or list(parts)[:-1]:
            parts[name](Path(folder))
