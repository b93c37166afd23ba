"""Files that are cut short, disks that fill up, and Ctrl-C."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest
from support import SUPPORT
from support.streams import Drive

from evcolor_ros import open_recording

COMMAND = sys.executable, "-m", "evcolor_ros"


@pytest.mark.parametrize("suffix", [".bag", ".mcap", ".db3"])
def test_a_cut_bag_gives_what_came_before_the_cut_and_says_so(drive_bag, evcolor, tmp_path, caplog, suffix):
    whole = drive_bag
    if suffix == ".mcap":
        whole = tmp_path / "whole.mcap"
        evcolor("convert", drive_bag, "--out", whole)
    elif suffix == ".db3":
        evcolor("convert", drive_bag, "--out", tmp_path / "whole")
        whole = tmp_path / "whole/whole.db3"
    cut = tmp_path / f"cut{suffix}"
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size * 6 // 10])
    kept, full = (Drive.of(open_recording(path)) for path in (cut, whole))
    assert 0.5 < len(kept.events) / len(full.events) < 0.7
    assert np.array_equal(kept.events.t, full.events.t[: len(kept.events)])
    assert np.array_equal(kept.frames[-1].image, full.frames[len(kept.frames) - 1].image)
    assert f"cut{suffix} is cut short" in caplog.text


def test_a_cut_aedat4_file_gives_what_came_before_the_cut_and_says_so(samples, evcolor, tmp_path, caplog):
    pytest.importorskip("aedat")
    data = (samples / "formats/davis346.aedat4").read_bytes()
    (tmp_path / "cut.aedat4").write_bytes(data[: len(data) // 2])
    assert 30_000 < json.loads(evcolor("info", tmp_path / "cut.aedat4", "--json"))["events"] < 50_000
    assert "cut.aedat4 is cut short" in caplog.text


@pytest.mark.parametrize("name", ["out.mp4", "out.mcap"])
def test_a_full_disk_spares_the_earlier_output(drive_bag, tmp_path, name):
    (tmp_path / name).write_bytes(b"earlier")
    run = subprocess.run(
        [*COMMAND, "synthesize", drive_bag, "--out", tmp_path / name, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr.count("\n")) == (1, 1), run.stderr
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(name, b"earlier")]


def test_a_recorder_finishes_its_bag_before_the_disk_is_full(ros, drive, drive_bag, tmp_path):
    ros.run("player", source=drive_bag, loop="true")
    recorder = ros.run("recorder", out=tmp_path / "run", min_free_mb=shutil.disk_usage(tmp_path).free // 10**6 - 400)
    ros.until(lambda: int(ros.values("recorder").get("messages", 0)) > 100)
    with tempfile.TemporaryFile(dir=tmp_path) as ballast:
        os.posix_fallocate(ballast.fileno(), 0, 800 * 10**6)
        assert recorder.wait() == 1
    assert "left on the disk" in recorder.output
    recording = open_recording(tmp_path / "run")
    assert len(Drive.of(recording).frames) > 5
    assert recording.reader.damage is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_spares_the_earlier_output(drive_bag, tmp_path, number):
    (tmp_path / "out.mp4").write_bytes(b"earlier")
    run = subprocess.Popen(
        [*COMMAND, "synthesize", drive_bag, "--rate", "5000", "--out", tmp_path / "out.mp4", "--overwrite"]
    )
    while not list(tmp_path.glob(".*/*.mp4")):
        assert run.poll() is None
        time.sleep(0.05)
    run.send_signal(number)
    assert run.wait() == 130
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_fuzzed_messages_decode_or_are_refused_with_bounds_checks_on(tmp_path):
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, SUPPORT / "fuzz.py", "150"], env=environment, check=True)
