import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import av
import pytest

from evcolor_ros import InputError
from evcolor_ros.cli.batch.ledger import Ledger
from evcolor_ros.cli.batch.workers import local_workers


@pytest.fixture
def bags(drive_bag, tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.bag").symlink_to(drive_bag)
    return [tmp_path / f"{name}.bag" for name in "abc"]


def frames(video):
    with av.open(video) as container:
        return container.streams.video[0].frames


def test_a_batch_carries_on_past_a_bad_file_and_resumes_once_it_is_mended(bags, drive_bag, evcolor, refusal, tmp_path):
    bags[0].unlink()
    bags[0].write_text("not a bag")
    command = "synthesize", *bags, "--rate", 4, "--out", tmp_path / "out"
    assert "1 of 3" in refusal(*command)
    assert "--resume" in refusal(*command)
    assert "other settings" in refusal(*command, "--resume", "--keyframe-every", 2)
    made = (tmp_path / "out/b.mp4").stat().st_mtime_ns
    bags[0].write_bytes(drive_bag.read_bytes())
    assert "1 done, 2 done before" in evcolor(*command, "--resume")
    assert [frames(tmp_path / f"out/{name}.mp4") for name in "abc"] == [7] * 3
    assert (tmp_path / "out/b.mp4").stat().st_mtime_ns == made


def test_resuming_does_not_take_what_other_settings_made_for_finished(bags, drive_bag, evcolor, refusal, tmp_path):
    command = "synthesize", *bags[:2], "--jobs", 1, "--method", "hold", "--out", tmp_path / "out", "--overwrite"
    evcolor(*command, "--rate", 2)
    bags[0].unlink()
    refusal(*command, "--rate", 4)
    bags[0].symlink_to(drive_bag)
    assert "1 done, 1 done before" in evcolor(*command, "--rate", 4, "--resume")
    assert frames(tmp_path / "out/a.mp4") == 7


def test_names_that_differ_only_in_a_dot_get_an_output_each(drive_bag, evcolor, tmp_path):
    recordings = [tmp_path / name for name in ("run.1.bag", "run_1.bag", "run.2.bag")]
    for recording in recordings:
        recording.symlink_to(drive_bag)
    evcolor("synthesize", *recordings, "--jobs", 1, "--method", "hold", "--rate", 2, "--out", tmp_path / "out")
    assert sorted(video.name for video in tmp_path.glob("out/*.mp4")) == ["run.1.mp4", "run_1.mp4", "run_2.mp4"]


def test_a_version_1_ledger_resumes_though_settings_have_been_added(tmp_path):
    (tmp_path / "batch.json").write_text(json.dumps({"version": 1, "settings": {"suffix": "", "a": {"rate": 4}}}))
    outputs = {tmp_path / "x.bag": tmp_path / "x"}
    Ledger(tmp_path, {"suffix": "", "a": {"rate": 4, "new": 1}}, outputs).resume()
    with pytest.raises(InputError, match="other settings"):
        Ledger(tmp_path, {"suffix": "", "a": {"rate": 5, "new": 1}}, outputs).resume()


def test_resuming_does_not_take_another_recordings_output_for_finished(tmp_path):
    Ledger(tmp_path, {"suffix": ""}, {Path("run.1.bag"): tmp_path / "run_1"}).begin(overwrite=False)
    with pytest.raises(InputError, match="other recordings"):
        Ledger(tmp_path, {"suffix": ""}, {Path("run_1.bag"): tmp_path / "run_1"}).resume()


def test_a_batch_carries_on_past_a_crash(tmp_path):
    job = partial(exec, "import os; os._exit(1) if path == 'b' else open(path, 'w').close()")
    with local_workers(1, 3) as workers:
        futures = [workers.submit(job, {"path": "b" if name == "b" else tmp_path / name}) for name in "abc"]
        assert [bool(future.exception()) for future in futures] == [False, True, False]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]


def test_evaluate_takes_many_recordings(bags, evcolor, tmp_path):
    evcolor("evaluate", *bags[:2], "--span", 0, 0.3, "--jobs", 1, "--out", tmp_path / "out")
    a, b = (json.loads((tmp_path / f"out/{name}/scores.json").read_text())["methods"] for name in "ab")
    assert a == b


def test_a_cluster_finishes_though_a_worker_is_killed_mid_job(bags, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as cluster:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        worker += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        options = "--rate", "100", "--out", tmp_path / "out", "--cluster", cluster.scheduler_address
        first = subprocess.Popen(worker)
        run = subprocess.Popen([sys.executable, "-m", "evcolor_ros", "synthesize", *bags, *options])
        while not list(tmp_path.glob("out/.evcolor-*")):
            assert (run.poll(), first.poll()) == (None, None)
            time.sleep(0.02)
        first.kill()
        second = subprocess.Popen(worker)
        try:
            assert run.wait(120) == 0
        finally:
            second.kill()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.mp4", "b.mp4", "batch.json", "c.mp4"]
    assert len({frames(video) for video in tmp_path.glob("out/*.mp4")}) == 1
