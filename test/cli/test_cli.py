import json
import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from support import PROJECT
from support.streams import EPOCH, EVENT_ARRAY, MS, events_at, pngs, psnr, ros1_event_array, write_bag

from evcolor_ros import Frame
from evcolor_ros.recordings.writers.frames import open_frames


def test_info_counts(drive, drive_bag, evcolor):
    summary = json.loads(evcolor("info", drive_bag, "--json"))
    expected = {"width": 128, "height": 96, "events": len(drive.events), "on_events": drive.events.polarity.sum()}
    assert {name: summary[name] for name in expected} == expected
    assert "31 colour" in evcolor("info", drive_bag)


def test_chosen_times_each_get_a_png_in_name_order(drive, drive_bag, evcolor, tmp_path):
    (tmp_path / "times.txt").write_text("1600000000.1\n1600000000.3\n1600000009\n")
    evcolor("synthesize", drive_bag, "--at", tmp_path / "times.txt", "--keyframe-every", 6, "--out", tmp_path / "out")
    between, keyframe, _ = pngs(tmp_path / "out")
    assert psnr(between, drive.frames[2].image) > 26
    assert np.array_equal(keyframe, drive.frames[6].image)


def test_side_by_side_video_is_h264_at_the_rate_asked_for(drive, drive_bag, evcolor, tmp_path):
    evcolor("synthesize", drive_bag, "--rate", 10, "--keyframe-every", 6, "--side-by-side", "--out", tmp_path / "a.mp4")
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].codec_context.name == "h264"
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(16) / 10)
    keyframe, _, result = np.hsplit(frames[2].to_ndarray(format="rgb24"), 3)
    assert min(psnr(keyframe, drive.frames[0].image), psnr(result, drive.frames[4].image)) > 22


def test_odd_sizes_and_clock_jumps_make_a_playable_video(tmp_path):
    with open_frames(tmp_path / "odd.mp4", overwrite=False, rate=20) as write:
        for ms in (500, 550, 0, 50):
            write(Frame(ms * MS, np.zeros((33, 35, 3), np.uint8)))
    with av.open(tmp_path / "odd.mp4") as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx([0, 0.05, 0.1, 0.15])


def test_bag_output_has_rgb_and_its_camera_info(drive_bag, evcolor, tmp_path):
    evcolor("synthesize", drive_bag, "--rate", 2, "--out", tmp_path / "out.mcap")
    with AnyReader([tmp_path / "out.mcap"]) as bag:
        messages = [(c.topic, t, bag.deserialize(raw, c.msgtype)) for c, t, raw in bag.messages()]
    assert [t - EPOCH for topic, t, _ in messages if topic == "/evcolor/rgb"] == [0, 500 * MS, 1000 * MS, 1500 * MS]
    assert {(topic, m.width, m.header.frame_id) for topic, _, m in messages} == {
        ("/evcolor/rgb", 128, "davis"),
        ("/evcolor/camera_info", 128, "davis"),
    }


@pytest.mark.parametrize("suffix", [".bag", ".mcap", ".db3", ".aedat4", ".hdf5", ".raw", ".txt", ".mp4", ".docx"])
@pytest.mark.parametrize("content", [None, b"", bytes(range(256)) * 9])
def test_a_missing_empty_or_foreign_file_is_named(refusal, tmp_path, suffix, content):
    path = tmp_path / f"input{suffix}"
    if content is not None:
        path.write_bytes(content)
    assert str(path) in refusal("synthesize", path, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda d: (m for m in d.messages() if m[1] != EVENT_ARRAY), "no event topic"),
        (lambda d: [("/events", EVENT_ARRAY, EPOCH, ros1_event_array(events_at([]), d.size))], "no events"),
        (lambda d: [*d.messages("/front/events"), *d.messages("/rear/events")], "/front/events, /rear/events"),
        (lambda d: replace(d, size=(64, 48)).messages(), "128x96 but the events are 64x48"),
    ],
)
def test_an_unusable_bag_gets_one_line_naming_the_cause(drive, refusal, tmp_path, fault, cause):
    assert cause in refusal("synthesize", write_bag(tmp_path / "a.bag", fault(drive)), "--out", tmp_path / "out.mp4")
    assert [file.name for file in tmp_path.iterdir()] == ["a.bag"]


def test_a_bag_with_no_frames_gives_grey_pictures_unless_restoration_is_off(drive, evcolor, refusal, tmp_path):
    bag = replace(drive, frames=[]).save(tmp_path / "a.bag")
    assert "no image topic" in refusal("synthesize", bag, "--no-restore", "--out", tmp_path / "out")
    evcolor("synthesize", bag, "--rate", 5, "--out", tmp_path / "out")
    pictures = pngs(tmp_path / "out")
    assert len(pictures) == 7
    assert np.ptp(pictures, axis=3).max() == 0
    assert pictures[-1].std() > 10


@pytest.mark.parametrize("option", [("--rate", "-1"), ("--rate", "nan"), ("--keyframe-every", 0), ("--weights", "no")])
def test_bad_options_are_refused(drive_bag, refusal, tmp_path, option):
    refusal("synthesize", drive_bag, *option, "--out", tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    script = "import sys, evcolor_ros.cli.main; print({'torch', 'numba', 'cv2', 'rclpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_converting_a_bag_loads_neither_numba_nor_torch(drive_bag, tmp_path):
    script = "import sys, evcolor_ros.cli.main as cli; cli.main(); print({'torch', 'numba'} & set(sys.modules))"
    command = [sys.executable, "-c", script, "convert", drive_bag, "--out", tmp_path / "a.mcap"]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


def test_the_library_example_runs(drive, drive_bag, tmp_path):
    subprocess.run([sys.executable, PROJECT / "examples/synthesize.py", drive_bag], cwd=tmp_path, check=True)
    assert np.array_equal(pngs(tmp_path), [drive.frames[-1].image])


def test_the_doctor_says_what_is_wrong_and_how_to_mend_it(evcolor, capsys, tmp_path):
    with pytest.raises(SystemExit):
        evcolor("doctor", "--port", tmp_path / "unplugged", "--rate", 1)
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert list(lines) == ["ROS", "launch", "USB", "camera", "light", "speed"]
    assert "FAILED" in lines["light"]
    assert "unplugged" in lines["light"]
    assert "frames a second" in lines["speed"]


def test_a_missing_extra_names_the_interpreter_and_the_command(refusal, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    message = refusal("synthesize", "sim", "--cluster", "127.0.0.1:1", "--out", tmp_path / "out")
    assert f"{sys.executable} -m pip install '.[cluster]'" in message


def test_shell_completion_knows_the_commands(evcolor, tmp_path):
    with pytest.raises(SystemExit):
        evcolor("--tyro-write-completion", "bash", tmp_path / "evcolor")
    assert "keyframe-every" in (tmp_path / "evcolor").read_text()
    subprocess.run(["bash", "-n", tmp_path / "evcolor"], check=True)


def test_no_command_opens_a_connection(drive_bag, tmp_path):
    commands = [
        ["info", drive_bag, "--calibrate"],
        ["synthesize", drive_bag, "--rate", 2, "--out", tmp_path / "a.mp4"],
        ["evaluate", drive_bag, "--span", 0, 0.2, "--out", tmp_path / "report"],
        ["convert", drive_bag, "--out", tmp_path / "a.mcap"],
        ["train", "--rounds", 1, "--episodes", 2, "--batch", 2, "--passes", 1, "--size", 32, "--out", tmp_path / "w"],
    ]
    program = f"""
import os, sys
sys.addaudithook(lambda name, _: name in ("socket.connect", "socket.sendto", "socket.getaddrinfo") and os._exit(9))
from evcolor_ros.cli.main import main
for words in {[list(map(str, words)) for words in commands]}:
    main(words)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
