import signal

import numpy as np
import pytest
from support.streams import EPOCH, MS, Drive, random_events

from evcolor_ros import Frame, Progress, open_recording
from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.topic_names import EVENTS, INFO, OWN_FRAMES

SIZE = 64, 48


@pytest.mark.parametrize(("name", "second_name"), [("run.mcap", "run_2.mcap"), ("run#1", "run#1_2")])
def test_a_killed_recorder_leaves_a_bag_under_its_own_name(ros, tmp_path, monkeypatch, name, second_name):
    from sensor_msgs.msg import CameraInfo, Image, PointCloud2

    from evcolor_ros.nodes.common.node import RESPAWN_VARIABLE

    types = {INFO: CameraInfo, OWN_FRAMES: Image, EVENTS: PointCloud2}
    publishers = {topic: ros.node.create_publisher(kind, f"/{topic}", 100) for topic, kind in types.items()}
    parameters = {"out": f"'{tmp_path / name}'", "events": f"/{EVENTS}"}
    recorder = ros.run("recorder", **parameters)
    ros.until(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))

    encoder = StreamEncoder(SIZE)
    sent = []

    def send_and_check(condition):
        t = EPOCH + len(sent) * 10 * MS
        sent.append(random_events(20, seed=len(sent), size=SIZE, start=t + 1000, span_us=9000))
        for item in (Frame(t, np.zeros(SIZE[::-1], np.uint8)), sent[-1], Progress(t + 10 * MS)):
            for message in encoder.feed(item):
                publishers[message.topic].publish(message.raw)
        return condition()

    ros.until(lambda: send_and_check(lambda: "Recording" in ros.says("recorder")))
    # Far less than the megabyte at which an MCAP chunk would be written anyway.
    ros.until(lambda: last_event_t(tmp_path / name) == sent[-1].t[-1])
    recorder.child.send_signal(signal.SIGKILL)
    recorder.wait()
    assert last_event_t(tmp_path / name) == sent[-1].t[-1]
    assert [entry.name for entry in tmp_path.iterdir()] == [name]

    monkeypatch.setenv(RESPAWN_VARIABLE, "1")
    ros.run("recorder", **parameters)
    ros.until(lambda: send_and_check((tmp_path / second_name).exists))


def last_event_t(path):
    try:
        return Drive.of(open_recording(path)).events.t[-1]
    except ValueError:  # Nothing has been flushed yet.
        return None
