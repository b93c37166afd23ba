"""The player's pacing and its choice of topics, without ROS."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.streams import EPOCH, MS

from evcolor_ros import InputError
from evcolor_ros.codecs.messages import Message
from evcolor_ros.nodes.common.playback import Pacer, choose_other_topics, end_to_end

IMU = "sensor_msgs/msg/Imu"


class Playing:
    """Plays a message every 10 ms of a recording through a pacer, in a thread."""

    def __init__(self, speed, paused):
        self.stop = threading.Event()
        self.pacer = Pacer(self.stop, speed, paused)
        self.played = []
        self.done = ThreadPoolExecutor(1).submit(self._play)

    def _play(self):
        for ms in range(0, 300, 10):
            self.pacer.wait_until(EPOCH + ms * MS)
            if not self.stop.is_set():
                self.played.append(ms)

    def settle_at(self, count):
        deadline = time.monotonic() + 30
        while len(self.played) < count and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(0.05)
        return self.played


@pytest.fixture
def play():
    started = []
    yield lambda **options: started.append(Playing(**options)) or started[-1]
    for playing in started:
        playing.stop.set()


def test_each_step_plays_its_duration_and_resume_plays_the_rest(play):
    playing = play(speed=100, paused=True)
    assert playing.settle_at(0) == []
    playing.pacer.step(50 * MS)
    assert playing.settle_at(5) == [0, 10, 20, 30, 40]
    for _ in range(2):
        playing.pacer.step(25 * MS)
    assert playing.settle_at(10)[5:] == [50, 60, 70, 80, 90]
    playing.pacer.resume()
    assert playing.settle_at(30) == list(range(0, 300, 10))
    with pytest.raises(InputError, match="Pause it first"):
        playing.pacer.step(50 * MS)


def test_a_new_speed_cuts_short_the_wait_in_progress(play):
    playing = play(speed=0.0001, paused=False)  # 100 s for each message.
    assert playing.settle_at(1) == [0]
    playing.pacer.set_speed(100)
    assert len(playing.settle_at(30)) == 30


def test_a_pause_is_not_made_up_for_with_a_burst(play):
    playing = play(speed=1, paused=True)
    time.sleep(0.3)
    resumed = time.monotonic()
    playing.pacer.resume()
    playing.done.result()
    assert time.monotonic() - resumed > 0.28


def test_passes_follow_each_other_in_playback_time():
    one_pass = [Message("a", IMU, t, b"") for t in (100, 130)]
    assert [message.t for message in end_to_end([one_pass] * 3)] == [100, 130, 131, 161, 162, 192]


def test_commands_and_the_graphs_own_topics_are_not_replayed():
    types = {
        "/davis/left/imu": IMU,
        "camera/imu": IMU,
        "/davis/left/velocity": "geometry_msgs/msg/TwistStamped",
        "/cmd_vel": "geometry_msgs/msg/TwistStamped",
        "/base/drive": "geometry_msgs/msg/Twist",
        "/goal_pose": "geometry_msgs/msg/PoseStamped",
        "/servo_node/delta_twist_cmds": "geometry_msgs/msg/TwistStamped",
        "/arm/jointSetpoints": "sensor_msgs/msg/JointState",
        "/evcolor/restored": "std_msgs/msg/Header",
        "/clock": "rosgraph_msgs/msg/Clock",
        "/evcolor/rgb": "sensor_msgs/msg/Image",
    }
    names, left_out = choose_other_topics(types, "/car1", "/car1/evcolor")
    assert names == {
        "/davis/left/imu": "/car1/davis/left/imu",
        "camera/imu": "camera/imu",
        "/davis/left/velocity": "/car1/davis/left/velocity",
    }
    assert [entry.split()[0] for entry in left_out] == list(types)[3:]
