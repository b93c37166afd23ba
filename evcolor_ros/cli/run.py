"""`evcolor run` and `evcolor demo`: the ROS graphs, without `ros2 launch`."""

import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import require_apart, require_free


def run(graph: Literal["car_synthesis", "flicker_capture", "record"], arguments: tuple[str, ...] = (), /) -> None:
    """Start a ROS graph, as `ros2 launch` would.

    Args:
        graph: The launch file's name.
        arguments: Its arguments as NAME:=VALUE, such as source:=drive.bag rate:=20 loop:=true.
    """
    from evcolor_ros.nodes.graphs import definitions
    from evcolor_ros.nodes.graphs.standalone import run_graph

    values = {}
    for argument in arguments:
        name, separator, value = argument.partition(":=")
        require(separator, f"{argument!r} is not of the form NAME:=VALUE.")
        values[name] = value
    sys.exit(run_graph(definitions.build(graph, values)))


def demo(source: Path | None = None, out: Path | None = None) -> None:
    """Run the ROS graph with five frames in six withheld, save a side-by-side video, and score it.

    Args:
        source: A recording. By default, a simulated drive through motion blur, a tunnel and the glare at its exit.
        out: The video to write. By default, demo-DATE-TIME.mp4.
    """
    from evcolor_ros.cli.convert import simulate
    from evcolor_ros.nodes.graphs import definitions
    from evcolor_ros.nodes.graphs.standalone import run_graph
    from evcolor_ros.recordings.settings import ReaderConfig
    from evcolor_ros.simulation.settings import SimConfig

    out = out or Path(f"demo-{datetime.now():%Y%m%d-%H%M%S}.mp4")
    require_free(out, overwrite=False)
    if source is not None:
        require_apart(source, out)
        # Only a camera frame's own time can be scored, and a recording's frames fall on no fixed rate.
        sys.exit(run_graph(definitions.demo(source, rate=0.0, out=out)))
    with tempfile.TemporaryDirectory() as scratch:
        print("Simulating a drive, so that the simulator takes no time from the graph.")
        drive = Path(scratch, "drive.mcap")
        simulate(simulation=SimConfig(hazards=True), reading=ReaderConfig(), out=drive)
        sys.exit(run_graph(definitions.demo(drive, rate=SimConfig.frame_rate, out=out, hazards=True)))
