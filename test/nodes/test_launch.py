"""The launch files under the real `ros2 launch`, built by colcon. PyPI has neither, so these need a ROS install."""

import os
import re
import shutil
import signal
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from support import PROJECT
from support.streams import MS

pytest.importorskip("launch_ros")
pytest.importorskip("colcon_core")

from sensor_msgs.msg import Image
from support.ros_bench import stamp

# A robot's own launch file. Its `namespace`, `device` and `start` have nothing to do with ours.
PARENT = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace
from launch_ros.substitutions import FindPackageShare


def include(robot, arguments):
    source = PythonLaunchDescriptionSource([FindPackageShare("evcolor_ros"), "/launch/{graph}.launch.py"])
    return GroupAction([PushRosNamespace(robot), IncludeLaunchDescription(source, launch_arguments=arguments.items())])


def generate_launch_description():
    return LaunchDescription([
        DeclareLaunchArgument("namespace", default_value="parents_own"),
        DeclareLaunchArgument("device", default_value="/dev/ttyUSB0"),
        DeclareLaunchArgument("start", default_value="true"),
        DeclareLaunchArgument("use_sim_time", default_value="true"),
        ExecuteProcess(cmd=["sleep", "600"], name="stand_in"),
        OpaqueFunction(function=lambda context: [include(*entry) for entry in {robots!r}.items()]),
    ])
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    @cache
    def build(*options):
        folder = tmp_path_factory.mktemp("workspace")
        shutil.copytree(PROJECT, folder / "src/evcolor_ros", symlinks=True, ignore=shutil.ignore_patterns(".*"))
        subprocess.run([sys.executable, "-m", "colcon", "build", *options], cwd=folder, check=True)
        return folder

    return build


@pytest.fixture
def launch(ros, workspace):
    def start(*words, build_options=()):
        script = 'cd "$0" && source install/setup.bash && exec ros2 launch "$@"'
        environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
        return ros.start("bash", "-c", script, workspace(*build_options), *words, env=environment)

    return start


@pytest.fixture
def launch_parent(launch, tmp_path):
    def start(graph, robots, *arguments):
        (tmp_path / "robot.launch.py").write_text(PARENT.format(graph=graph, robots=robots))
        return launch(tmp_path / "robot.launch.py", *arguments)

    return start


def running(launched, executable):
    """The process ids of the launch's living processes of that name, oldest first."""
    started = re.findall(rf"\[{executable}-\d+\]: process started with pid \[(\d+)\]", launched.output)
    return [int(pid) for pid in started if not re.search(rf"\[pid {pid}\b", launched.output)]


@pytest.mark.parametrize("build_options", [(), ("--symlink-install",)], ids=["copied", "linked"])
def test_alone_it_publishes_rgb_and_ends_with_the_recording_with_no_warning(ros, launch, drive_bag, build_options):
    frames = ros.listen(Image, "/front/rgb")
    arguments = f"source:={drive_bag}", "rate:=10", "keyframe_every:=6", "namespace:=front"
    launched = launch("evcolor_ros", "car_synthesis.launch.py", *arguments, build_options=build_options)
    ros.until(launched.has_ended)
    assert launched.wait() == 0
    assert min(np.diff([stamp(frame) for frame in frames])) == 100 * MS
    assert not re.search("ERROR|WARN", launched.output), launched.output


def test_alone_it_fails_when_a_node_does(launch):
    launched = launch("evcolor_ros", "car_synthesis.launch.py", "source:=topics", "keyframe_every:=0")
    assert launched.wait() != 0
    assert re.search("keyframe_every is .*(at least 1|from 1)", launched.output)


def test_with_no_argument_it_waits_and_says_what_to_do(ros, launch):
    launched = launch("evcolor_ros", "car_synthesis.launch.py")
    ros.until(lambda: "source:=PATH" in launched.output)
    assert launched.interrupt() == 0
    assert "died" not in launched.output


def test_show_args_gives_the_nodes_defaults(launch):
    launched = launch("evcolor_ros", "car_synthesis.launch.py", "--show-args")
    assert launched.wait() == 0
    defaults = dict(re.findall(r"'(\w+)':\n.*\n\s+\(default: '(.*)'\)", launched.output))
    expected = {"rate": "20", "loop": "false", "device": "auto", "event_rates": "20", "namespace": "evcolor"}
    assert expected.items() <= defaults.items()


def test_included_twice_the_topics_are_separate_and_the_parent_outlives_an_end_and_a_kill(
    ros, launch_parent, drive_bag
):
    first, second = (ros.listen(Image, f"/{robot}/evcolor/rgb") for robot in ("car1", "car2"))
    source = str(drive_bag)
    robots = {"car1": {"source": source, "rate": "10"}, "car2": {"source": source, "loop": "true"}}
    launched = launch_parent("car_synthesis", robots, "namespace:=from_the_command_line", "keyframe_every:=6")

    ros.until(lambda: first and second and len(running(launched, "synthesis")) == 1)
    second.clear()
    ros.until(lambda: len(second) > 10)
    assert {stamp(frame) % (100 * MS) for frame in first} == {0}
    assert {stamp(frame) % (100 * MS) for frame in second} == {0, 50 * MS}
    assert ros.get_parameter("/car2/evcolor/synthesis", "use_sim_time") is True
    assert ros.get_parameter("/car2/evcolor/synthesis", "keyframe_every") == 6

    os.kill(running(launched, "accumulator")[-1], signal.SIGKILL)
    ros.until(lambda: not running(launched, "synthesis") and not running(launched, "player"))
    ros.pause(1)
    assert running(launched, "stand_in")
    assert launched.interrupt() == 0


def test_a_parents_start_does_not_light_the_light_and_a_respawned_light_is_dark(ros, launch_parent, tmp_path):
    (tmp_path / "small.yaml").write_text("/**/stage: {ros__parameters: {height: 48}}")
    arguments = {"source": "sim", "params_file": str(tmp_path / "small.yaml"), "max_respawns": "1"}
    launched = launch_parent("flicker_capture", {"idle": arguments, "lit": {**arguments, "start": "true"}})
    ros.until(lambda: "Playing" in ros.says("lit/evcolor/flicker_controller"))
    ros.until(lambda: "dark" in ros.says("idle/evcolor/flicker_controller"))

    os.kill(running(launched, "flicker_controller")[-1], signal.SIGKILL)
    ros.until(lambda: "dark" in ros.says("lit/evcolor/flicker_controller"))
    ros.pause(2)
    assert "dark" in ros.says("lit/evcolor/flicker_controller")

    os.kill(running(launched, "flicker_controller")[-1], signal.SIGKILL)
    ros.until(lambda: len(running(launched, "stage")) == 1)
    assert running(launched, "stand_in")
    assert launched.interrupt() == 0
