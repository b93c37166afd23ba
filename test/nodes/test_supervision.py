"""The graphs' arguments, and what follows when a node exits. No node runs here."""

import signal
import time

import pytest

from evcolor_ros import InputError
from evcolor_ros.nodes.common.process_tuning import segment_size
from evcolor_ros.nodes.graphs.definitions import build
from evcolor_ros.nodes.graphs.supervision import Supervisor

KILLED = -signal.SIGKILL


def test_a_live_node_is_respawned_three_times_in_ten_minutes(monkeypatch):
    node = build("car_synthesis", {"source": "topics"})[0]
    supervisor = Supervisor()
    assert [supervisor.should_respawn(node, KILLED) for _ in range(3)] == [True] * 3
    later = time.monotonic() + 601
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert [supervisor.should_respawn(node, KILLED) for _ in range(4)] == [True, True, True, False]
    assert "evcolor/synthesis failed" in supervisor.failure


@pytest.mark.parametrize(
    ("arguments", "returncode", "has_failed"),
    [
        ({"source": "sim"}, KILLED, True),
        ({"source": "sim"}, 0, False),
        ({"source": "topics"}, 1, True),
        ({"source": "topics"}, -signal.SIGTERM, False),
        ({"source": "topics", "max_respawns": "0"}, KILLED, True),
    ],
)
def test_any_other_exit_stops_the_graph(arguments, returncode, has_failed):
    supervisor = Supervisor()
    assert not supervisor.should_respawn(build("car_synthesis", arguments)[0], returncode)
    assert (supervisor.is_stopping, bool(supervisor.failure)) == (True, has_failed)


def test_arguments_reach_their_nodes_and_the_accumulator_can_be_left_out():
    arguments = {"source": "sim", "use_sim_time": "true", "device": "cpu", "threads": "1", "accumulator": "false"}
    player, synthesis = build("car_synthesis", arguments)
    assert player.parameters["use_sim_time"] is True
    assert synthesis.parameters == {"events": "camera/events", "use_sim_time": True, "device": "cpu", "threads": 1}


@pytest.mark.parametrize("other", [{"source": "camera"}, {"registration": "rig.yaml"}, {"record": "out.mcap"}])
def test_stereo_refuses_what_it_cannot_do_for_two_cameras(other):
    with pytest.raises(InputError, match="stereo"):
        build("car_synthesis", {"source": "sim", "stereo": "true", **other})


@pytest.mark.parametrize("content", ["a: [1\n", "rate: 3\n", "/**:\n\tros__parameters:\n", "\xff\x00\x01"])
def test_a_malformed_parameter_file_gets_one_line(refusal, tmp_path, content):
    pytest.importorskip("rclpy")
    (tmp_path / "bad.yaml").write_text(content)
    line = refusal("run", "car_synthesis", "source:=sim", f"params_file:={tmp_path / 'bad.yaml'}")
    assert "bad.yaml is not a ROS parameter file" in line


def test_a_stereo_graph_fits_in_dockers_shared_memory_with_room_for_vga_images():
    segment = segment_size(free_bytes=64 << 20)
    assert len(build("car_synthesis", {"source": "sim", "stereo": "true"})) * segment < 48 << 20
    assert segment > 5 * 640 * 480 * 3
