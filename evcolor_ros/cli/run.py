import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import require_free
from evcolor_ros.nodes.graphs import definitions as graphs


def run(graph: Literal["car_synthesis", "flicker_capture", "record"], arguments: tuple[str, ...] = (), /) -> None:
    """Start a ROS graph, as `ros2 launch` would.

    Args:
        graph: The launch file's name.
        arguments: Its arguments as NAME:=VALUE, such as source:=drive.bag rate:=20 loop:=true.
    """
    from evcolor_ros.nodes.graphs.standalone import supervise

    pairs = [argument.partition(":=") for argument in arguments]
    for name, separator, _ in pairs:
        require(separator, f"{name!r} is not of the form NAME:=VALUE.")
    sys.exit(supervise(graphs.build(graph, {name: value for name, _, value in pairs})))


def demo(source: Path | None = None, out: Path | None = None) -> None:
    """Run the ROS graph with five frames in six withheld, save a side-by-side video, and score it.

    Args:
        source: A recording. By default, a simulated drive.
        out: The video to write. By default, demo-DATE-TIME.mp4.
    """
    import tempfile

    from evcolor_ros.cli.convert import simulate
    from evcolor_ros.nodes.graphs.standalone import supervise
    from evcolor_ros.simulation.settings import SimConfig

    out = out or Path(f"demo-{datetime.now():%Y%m%d-%H%M%S}.mp4")
    require_free(out, overwrite=False)
    with tempfile.TemporaryDirectory() as scratch:
        # The simulated frames fall on the 20 Hz ticks. A recording's do not, so there the output follows them.
        rate = 0.0 if source else 20.0
        if source is None:
            print("Simulating a drive, so that the simulator takes no time from the graph.")
            source = Path(scratch, "drive.mcap")
            simulate(simulation=SimConfig(), out=source)
        sys.exit(supervise(graphs.demo(source, rate, out)))
