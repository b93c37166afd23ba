import os
from pathlib import Path

import pytest
from hypothesis import settings
from support.streams import Drive

from evcolor_ros import open_recording
from evcolor_ros.cli.main import main
from evcolor_ros.simulation.settings import SimConfig

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 70)  # Apart from a developer's own graph.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """Public recordings, which are not part of the project."""
    folder = os.environ.get("EVCOLOR_SAMPLES")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EVCOLOR_SAMPLES names no folder of sample files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def drive():
    return Drive.of(open_recording("sim", simulation=SimConfig(seconds=1.5, height=96)))


@pytest.fixture(scope="session")
def drive_bag(drive, tmp_path_factory):
    return drive.save(tmp_path_factory.mktemp("drive") / "drive.bag")


@pytest.fixture
def evcolor(capsys):
    """Runs a command in this process and returns what it printed."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(evcolor):
    """Runs a command that must fail, and returns its one line."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            evcolor(*arguments)
        assert isinstance(stop.value.code, str)
        assert "\n" not in stop.value.code
        return stop.value.code

    return run


@pytest.fixture
def ros():
    pytest.importorskip("rclpy")
    from support.ros_bench import Bench

    with Bench() as bench:
        yield bench
