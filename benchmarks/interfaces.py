"""Speed through the library, the command line and ROS. All events are simulated, and every sixth frame is a key-frame.

Usage: python benchmarks/interfaces.py [PART ...] [--against CHECKOUT]

    overhead      the whole graph's CPU time for a frame, against the library's
    startup       launch to first frame, against importing torch and rclpy
    rate          the highest output rate that the graph holds
    latency       from the last events to the frame, and the cost of an idle graph
    command       bag to MP4 against the library, at several sizes, and its memory
    accumulation  event frames against dv-processing's
    flicker       colour from flicker through each interface
    soak          memory and latency over 30 minutes. It runs only if named

With --against, the first three parts also measure another checkout, by turns with this one.
"""

import argparse
import compileall
import itertools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterable
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from streams_for_timing import event_count, panning, repeated, save
from watching import THIS_CHECKOUT, Arrival, Watcher, environment_for, watched

from evcolor_ros import Events, open_recording
from evcolor_ros.cli.main import main as evcolor
from evcolor_ros.core.accumulation import count_events
from evcolor_ros.core.stream import Item
from evcolor_ros.core.units import SECOND
from evcolor_ros.nodes.common.process_tuning import ThreadConfig, keep_freed_memory
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.warm_up import warm_up

Size = tuple[int, int]

DAVIS = (346, 260)
VGA = (640, 480)
STREAMS = (DAVIS, 2e6), (VGA, 6e6)  # Each with its events per second.
KEYFRAME_EVERY = 6
SETTINGS = SynthesisSettings(keyframe_every=KEYFRAME_EVERY)
RUNS = 3
SCRATCH = tempfile.TemporaryDirectory()

RATE_STEP = 2 ** (1 / 4)
HELD_SHARE = 0.97  # A rate is held if this share of its frames arrives, in real time.


@cache
def bag_of(size: Size, events_per_second: float, seconds: int = 6) -> Path:
    path = Path(SCRATCH.name, f"{size[0]}_{events_per_second:.0f}_{seconds}.mcap")
    return save(repeated(panning(size, events_per_second), seconds), size, path)


def describe(size: Size, events_per_second: float) -> str:
    return f"{size[0]}x{size[1]}, {events_per_second / 1e6:g} M events/s"


def synthesize(size: Size, items: Iterable[Item]) -> int:
    """Run the library, and return the number of frames."""
    return sum(output.frame is not None for output in Pipeline(size, SETTINGS).run(items))


def library_cpu_ms(size: Size, items: Iterable[Item]) -> float:
    start = time.process_time()
    frames = synthesize(size, items)
    return 1e3 * (time.process_time() - start) / frames


def graph_cpu_ms(bag: Path, checkout: Path) -> dict[str, float]:
    """Each process's CPU time for a frame, over four seconds of playback."""
    with watched("car_synthesis", checkout, source=bag, keyframe_every=KEYFRAME_EVERY) as watcher:
        watcher.until(lambda: len(watcher.frames) >= 10)
        before = watcher.cpu_seconds()
        frames = len(watcher.wait(4))
        return {name: 1e3 * (seconds - before[name]) / frames for name, seconds in watcher.cpu_seconds().items()}


def overhead(checkouts: list[Path]) -> None:
    for size, events_per_second in STREAMS:
        bag = bag_of(size, events_per_second)
        items = list(open_recording(bag))
        synthesize(size, items[: len(items) // 6])
        from_bag, from_memory = [], []
        graph_runs: dict[Path, list[dict[str, float]]] = {checkout: [] for checkout in checkouts}
        for _ in range(RUNS):
            from_bag.append(library_cpu_ms(size, open_recording(bag)))
            from_memory.append(library_cpu_ms(size, items))
            for checkout, runs in graph_runs.items():
                runs.append(graph_cpu_ms(bag, checkout))
        print(f"CPU time for a frame at 20 Hz, {describe(size, events_per_second)}")
        print(f"  library: {median(from_bag):.1f} ms from the bag, {median(from_memory):.1f} ms from memory")
        for checkout, runs in graph_runs.items():
            total = median(sum(run.values()) for run in runs)
            shares = ", ".join(f"{name} {median(run[name] for run in runs):.1f}" for name in runs[0])
            print(
                f"  graph of {checkout}: {total:.1f} ms ({shares}), {total / median(from_bag):.2f}x this library "
                f"from the bag, {total / median(from_memory):.2f}x from memory"
            )


def seconds_to_first_frame(bag: Path, checkout: Path) -> float:
    with watched("car_synthesis", checkout, source=bag, keyframe_every=KEYFRAME_EVERY) as watcher:
        watcher.until(lambda: watcher.frames)
        return watcher.frames[0].time - watcher.launch_time


def startup(checkouts: list[Path]) -> None:
    bag = bag_of(*STREAMS[0])
    for checkout in checkouts:
        compileall.compile_dir(checkout / "evcolor_ros", quiet=1)  # As an install does.
        seconds_to_first_frame(bag, checkout)  # The first run compiles the kernels.
    # The process ends at once, so that the interpreter's slow exit does not count as importing.
    import_only = partial(subprocess.run, [sys.executable, "-c", "import os, torch, rclpy; os._exit(0)"], check=True)
    imports = []
    launches: dict[Path, list[float]] = {checkout: [] for checkout in checkouts}
    for _ in range(RUNS):
        imports.append(timeit.timeit(import_only, number=1))
        for checkout, runs in launches.items():
            runs.append(seconds_to_first_frame(bag, checkout))
    print(f"Importing torch and rclpy: {median(imports):.2f} s")
    for checkout, runs in launches.items():
        print(f"  launch to first frame, {checkout}: {median(runs):.2f} s, {median(runs) / median(imports):.2f}x")


def delivered_rate(frames: list[Arrival]) -> float:
    """Frames a second, by the clock on the wall or by their stamps, whichever is less. A loop's seam is left out."""
    pairs = [(earlier, later) for earlier, later in itertools.pairwise(frames) if later.stamp > earlier.stamp]
    wall_s = sum(later.time - earlier.time for earlier, later in pairs)
    stamp_s = sum(later.stamp - earlier.stamp for earlier, later in pairs) / SECOND
    return len(pairs) / max(wall_s, stamp_s) if pairs else 0.0


def holds(watcher: Watcher, rate: float) -> bool:
    """It has a second try, as another program may have taken the CPU."""
    watcher.set_rate(rate)
    watcher.wait(0.3)
    return any(delivered_rate(watcher.wait(2)) >= HELD_SHARE * rate for _ in range(2))


def highest_rate(bag: Path, checkout: Path) -> float:
    """Double the rate until it fails, then try the steps between that and the last that held."""
    with watched("car_synthesis", checkout, source=bag, loop=True, rate=10, keyframe_every=KEYFRAME_EVERY) as watcher:
        watcher.until(lambda: len(watcher.frames) >= 5)
        held = 0.0
        failed = 10.0
        while holds(watcher, failed):
            held = failed
            failed *= 2
        while held and failed / held > 1.01 * RATE_STEP:
            watcher.set_rate(10)  # To catch up.
            watcher.wait(0.5)
            middle = round((held * failed) ** 0.5)
            if holds(watcher, middle):
                held = middle
            else:
                failed = middle
        return held


def rate(checkouts: list[Path]) -> None:
    for size, events_per_second in STREAMS:
        print(f"Highest rate held, {describe(size, events_per_second)}")
        rates = [highest_rate(bag_of(size, events_per_second), checkout) for checkout in checkouts]
        for checkout, hertz in zip(checkouts, rates, strict=True):
            print(f"  {checkout}: {hertz:.0f} Hz")
        if len(rates) == 2 and rates[1]:
            print(f"  ratio: {rates[0] / rates[1]:.2f}x")


def latency(_: list[Path]) -> None:
    for size, events_per_second in STREAMS:
        bag = bag_of(size, events_per_second)
        with watched("car_synthesis", source=bag, keyframe_every=KEYFRAME_EVERY, clock=True) as watcher:
            watcher.until(lambda: watcher.frames)
            watcher.wait(5)
        typical, high = 1e3 * np.quantile(watcher.latencies, [0.5, 0.95])
        print(f"Latency, {describe(size, events_per_second)}: median {typical:.0f} ms, 95% under {high:.0f} ms")
    with watched("car_synthesis") as watcher:
        watcher.wait(10)
        print(f"Idle graph: {cores_used(watcher, 5):.1%} of a core")


def cores_used(watcher: Watcher, seconds: float) -> float:
    before = sum(watcher.cpu_seconds().values())
    watcher.wait(seconds)
    return (sum(watcher.cpu_seconds().values()) - before) / seconds


def command(_: list[Path]) -> None:
    video = Path(SCRATCH.name, "out.mp4")
    options = ["--keyframe-every", str(KEYFRAME_EVERY), "--out", str(video), "--overwrite"]
    for size, events_per_second in ((240, 180), 0.3e6), *STREAMS, ((1280, 720), 10e6):
        bag = bag_of(size, events_per_second, seconds=3)
        items = list(open_recording(bag))
        library_ms, ratios = [], []
        for _ in range(RUNS):
            start = time.perf_counter()
            frames = synthesize(size, items)
            library_s = time.perf_counter() - start
            with redirect_stdout(None):
                command_s = timeit.timeit(partial(evcolor, ["synthesize", str(bag), *options]), number=1)
            library_ms.append(1e3 * library_s / frames)
            ratios.append(command_s / library_s)
        print(
            f"{describe(size, events_per_second)}: library {median(library_ms):.1f} ms a frame from memory, "
            f"bag to MP4 {median(ratios):.2f}x"
        )
    for seconds in (6, 60):
        words = ["synthesize", str(bag_of(DAVIS, 1e6, seconds)), *options]
        # Linux would count this process's memory in a child's ru_maxrss, but not in its VmHWM.
        script = f"from evcolor_ros.cli.main import main; main({words}); print(open('/proc/self/status').read())"
        status = subprocess.check_output([sys.executable, "-c", script], env=environment_for(THIS_CHECKOUT), text=True)
        peak_kib = int(status.partition("VmHWM:")[2].split()[0])
        print(f"Bag of {seconds} s to MP4: {peak_kib / 1024:.0f} MiB at most")


def accumulation(_: list[Path]) -> None:
    import dv_processing as dv

    events = Events.join([item for item in panning(DAVIS, 2e6) if isinstance(item, Events)])[:100_000]
    store = dv.EventStore()
    for t, x, y, on in zip(*(column.tolist() for column in events.columns), strict=True):
        store.push_back(t // 1000, x, y, on)

    def ours() -> None:
        count_events(events, np.zeros((DAVIS[1], DAVIS[0], 2), np.int32))

    ours_s = min(timeit.repeat(ours, number=1, repeat=60))
    for kind in (dv.Accumulator, dv.EdgeMapAccumulator, dv.TimeSurface):
        times = []
        for _ in range(60):
            accumulator = kind(DAVIS)
            start = time.perf_counter()
            accumulator.accept(store)
            accumulator.generateFrame()
            times.append(time.perf_counter() - start)
        print(f"Accumulation: {min(times) / ours_s:.1f}x as fast as {kind.__name__}")


def flicker(_: list[Path]) -> None:
    from flicker import DAVIS as RIG
    from flicker import calibrated
    from flicker_scenes import board, cie_samples, color_checker, record

    from evcolor_ros import Reconstructor
    from evcolor_ros.flicker.settings import FitConfig
    from evcolor_ros.simulation.sensor_params import SensorParams

    cycles = 120
    calibration = Path(SCRATCH.name, "rig.cal")
    params = SensorParams(on_threshold=0.23, off_threshold=0.23)
    calibrated(RIG, cie_samples(), FitConfig(), params=params).save(calibration)
    items = list(record(board(color_checker())[0], RIG.pattern, params, 0.002, cycles))
    bag = save(items, DAVIS, Path(SCRATCH.name, "flicker.mcap"))

    library_s = timeit.timeit(lambda: list(Reconstructor(*DAVIS, calibration).run(items)), number=1)
    words = ["flicker", "reconstruct", str(bag), f"--calibration={calibration}", f"--out={bag.with_suffix('.mp4')}"]
    command_s = timeit.timeit(partial(evcolor, words), number=1)
    with watched("flicker_capture", source=bag, calibration=calibration) as watcher:
        watcher.until(lambda: len(watcher.frames) > 10)
        cores = cores_used(watcher, 9)
    events_per_second = event_count(items) / (cycles * RIG.pattern.period / SECOND)
    print(
        f"Flicker, {describe(DAVIS, round(events_per_second, -5))}: library {1e3 * library_s / cycles:.0f} ms a cycle, "
        f"command {command_s / library_s:.2f}x, topic {delivered_rate(watcher.frames):.1f} Hz on {cores:.2f} cores"
    )


def soak(_: list[Path]) -> None:
    bag = bag_of(DAVIS, 1e6)
    with watched("car_synthesis", source=bag, loop=True, keyframe_every=KEYFRAME_EVERY, clock=True) as watcher:
        for minute in range(5, 35, 5):
            watcher.latencies.clear()
            watcher.wait(300)
            latency_ms = 1e3 * median(watcher.latencies)
            print(f"{minute} min: {watcher.resident_mib():.0f} MiB, median latency {latency_ms:.1f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (overhead, startup, rate, latency, command, accumulation, flicker, soak)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=[name for name in parts if name != "soak"])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error(f"The parts are {', '.join(parts)}.")
    checkouts = [THIS_CHECKOUT, arguments.against.resolve()] if arguments.against else [THIS_CHECKOUT]

    # The library gets the allocator settings and the thread count that the nodes have.
    keep_freed_memory()
    ThreadConfig().apply()
    warm_up(SETTINGS)
    print(f"{len(os.sched_getaffinity(0))} cores")
    with SCRATCH:
        for name in arguments.parts:
            parts[name](checkouts)


if __name__ == "__main__":
    main()
