"""`evcolor convert` and `evcolor simulate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from evcolor_ros.core.errors import require
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig

if TYPE_CHECKING:
    from evcolor_ros.recordings.recording import Recording


def convert(recording: Path, /, reading: ReaderConfig, *, out: Path, overwrite: bool = False) -> None:
    """Turn any recording into a ROS 2 bag that needs no custom message package.

    Args:
        recording: Anything that `evcolor info` reads.
        out: An .mcap file, or a name with no suffix for an SQLite bag folder.
        overwrite: Replace an existing output.
    """
    from evcolor_ros.recordings.recording import open_recording

    _write(open_recording(recording, **asdict(reading)), out, overwrite)


def simulate(
    footage: Path = Path("sim"), /, *, simulation: SimConfig, reading: ReaderConfig, out: Path, overwrite: bool = False
) -> None:
    """Simulate an event camera watching footage, and write a ROS 2 bag.

    Args:
        footage: A video, a folder of pictures, a KITTI or Cityscapes folder, or `sim` for the built-in drive.
        out: An .mcap file, or a name with no suffix for an SQLite bag folder.
        overwrite: Replace an existing output.
    """
    from evcolor_ros.recordings.recording import open_recording

    source = open_recording(footage, simulation=simulation, **asdict(reading))
    require(source.reader.simulated, f"{footage} has events already. `evcolor convert` turns it into a bag.")
    _write(source, out, overwrite)


def _write(source: "Recording", out: Path, overwrite: bool) -> None:
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.recordings.writers.conversion import write_recording

    write_recording(source, with_progress(source, source.duration), out, overwrite)
    print(f"Wrote {out}")
    left_out = source.unplayable_topics(stereo=True)
    if left_out:
        print(f"Left out, as ROS 2 has no standard type for them: {', '.join(left_out)}")
