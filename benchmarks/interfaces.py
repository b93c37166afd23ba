"""The cost of a frame through the library, the command line and ROS, on the built-in drive at several sizes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from evcolor_ros import open_recording
from evcolor_ros.cli.convert import simulate
from evcolor_ros.cli.synthesize import synthesize
from evcolor_ros.recordings.settings import Reading
from evcolor_ros.simulation.settings import Simulation
from evcolor_ros.synthesis.pipeline import Pipeline, warm_up
from evcolor_ros.synthesis.settings import SynthesisSettings

# At 20 Hz with these key-frames, frames would fall on R's commits and cost less than they usually do.
SETTINGS = SynthesisSettings(rate=21, keyframe_every=6)
SECONDS = 3


def library_ms(bag: Path) -> float:
    recording = open_recording(bag)
    items, pipeline, start = list(recording), Pipeline(recording.size, SETTINGS), time.perf_counter()
    frames = sum(1 for _ in pipeline.run(items))
    return (time.perf_counter() - start) / frames * 1e3


def command_ms(bag: Path) -> float:
    """Bag to MP4, start-up aside."""
    start = time.perf_counter()
    synthesize(bag, SETTINGS, Reading(), out=bag.with_suffix(".mp4"), overwrite=True)
    return (time.perf_counter() - start) / (SECONDS * SETTINGS.rate) * 1e3


def topic_hz(bag: Path) -> float:
    """As a best-effort subscriber gets it."""
    arguments = f"source:={bag}", "loop:=true", f"rate:={SETTINGS.rate}", f"keyframe_every:={SETTINGS.keyframe_every}"
    command = sys.executable, "-m", "evcolor_ros", "run", "car_synthesis", *arguments
    node, arrivals, deadline = rclpy.create_node("benchmark"), [], time.monotonic() + 60
    node.create_subscription(
        Image, "/evcolor/rgb", lambda _: arrivals.append(time.monotonic()), qos_profile_sensor_data
    )
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as graph:
        while time.monotonic() < (arrivals[0] + 3 * SECONDS if arrivals else deadline):
            rclpy.spin_once(node, timeout_sec=0.1)
        graph.send_signal(signal.SIGINT)
    node.destroy_node()
    return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def main() -> None:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    rclpy.init()
    warm_up(SETTINGS)
    with tempfile.TemporaryDirectory() as scratch:
        for height in (180, 260, 480):
            bag = Path(scratch, f"{height}.mcap")
            simulate(simulation=Simulation(SECONDS, height), out=bag)
            library, command = (min(timed(bag) for _ in range(3)) for timed in (library_ms, command_ms))
            print(
                f"{open_recording(bag).width}x{height}: library {library:.1f} ms, command {command / library:.2f}x, "
                f"topic {topic_hz(bag):.1f} Hz of {SETTINGS.rate}"
            )


if __name__ == "__main__":
    main()
