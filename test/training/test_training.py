import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from evcolor_ros import InputError, Synthesizer
from evcolor_ros.recordings.writers.frames import open_frames
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.trainer import train

TINY = TrainConfig(rounds=2, episodes=4, passes=2, batch=2, size=32)


def rounds_run(config, out, **options):
    return [history.rounds_done for history in train(config, out, device="cpu", **options)]


def same_weights(a, b):
    return all(np.array_equal(array, load_file(b)[name]) for name, array in load_file(a).items())


def as_vector(network):
    return torch.nn.utils.parameters_to_vector(parameter.contiguous() for parameter in network.parameters())


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, broken, other = (tmp_path / name for name in ("whole", "broken", "other"))
    rounds_run(TINY, whole)
    rounds_run(replace(TINY, seed=1), other)
    next(train(TINY, broken, device="cpu"))
    with pytest.raises(InputError, match="--resume"):
        rounds_run(TINY, broken)
    with pytest.raises(InputError, match="other settings"):
        rounds_run(replace(TINY, rounds=3), broken, resume=True)
    assert rounds_run(TINY, broken, resume=True) == [2]
    assert same_weights(whole, broken)
    assert not same_weights(whole, other)


def test_a_version_1_checkpoint_resumes_even_on_a_torch_without_muon(tmp_path, monkeypatch):
    next(train(TINY, tmp_path / "run", device="cpu"))
    arrays = load_file(tmp_path / "run.checkpoint")
    arrays = {name: array.copy() for name, array in arrays.items() if not name.startswith("helpers/")}
    settings = {"videos": [], "rounds": 2, "episodes": 4, "passes": 2, "batch": 2, "size": 32, "seed": 0}
    notes = {"format": "evcolor training checkpoint", "version": "1", "rounds_done": "1"}
    save_file(arrays, tmp_path / "old.checkpoint", {**notes, "recipe": json.dumps(settings)})
    monkeypatch.delattr(torch.optim, "Muon", raising=False)
    assert rounds_run(TINY, tmp_path / "old", resume=True) == [2]


def test_the_sample_checkpoint_of_version_1_resumes(samples, evcolor, tmp_path):
    shutil.copyfile(next((samples / "stored").glob("*.checkpoint")), tmp_path / "weights.checkpoint")
    (tmp_path / "cradle.bag").symlink_to(samples / "recordings/dev/newton_cradle.bag")
    settings = "--rounds", 4, "--episodes", 16, "--batch", 4, "--passes", 1, "--init", "shipped"
    evcolor("train", *settings, "--recordings", tmp_path / "cradle.bag", "--out", tmp_path / "weights", "--resume")
    assert isinstance(load_network(tmp_path / "weights"), Network)


def test_weights_trained_on_a_video_serve_synthesis(drive, drive_bag, evcolor, tmp_path):
    with open_frames(tmp_path / "videos/clip.mp4", overwrite=False) as write:
        for frame in drive.frames[:8]:
            write(frame)
    tiny = "--rounds", 1, "--episodes", 2, "--batch", 2, "--passes", 1, "--size", 32
    evcolor("train", "--videos", tmp_path / "videos", *tiny, "--out", tmp_path / "mine")
    with safe_open(tmp_path / "mine", "np") as file:
        assert json.loads(file.metadata()["recipe"])["videos"] == ["videos"]
    printed = evcolor("synthesize", drive_bag, "--weights", tmp_path / "mine", "--rate", 2, "--out", tmp_path / "out")
    assert "4 frames" in printed


def test_fine_tuning_holds_out_the_end_of_one_recording_and_improves_it(drive, evcolor, tmp_path):
    # This camera's events lie five pixels to the side, which is more than the shipped weights have seen.
    shifted = replace(drive, events=replace(drive.events, x=drive.events.x + 5))
    inside = replace(shifted, events=shifted.events[shifted.events.x < drive.size[0]])
    settings = "--rounds", 3, "--episodes", 16, "--passes", 3, "--batch", 4, "--size", 48, "--init", "shipped"
    printed = evcolor("train", *settings, "--recordings", inside.save(tmp_path / "a.bag"), "--out", tmp_path / "tuned")
    before, after = map(float, re.search(r"([\d.]+) dB before, ([\d.]+) dB after", printed).groups())
    assert after > before + 0.2
    with (tmp_path / "tuned.curves.csv").open() as file:
        curve = [float(row["validation_psnr"]) for row in csv.DictReader(file)]
    assert len(curve) == 3
    assert curve[-1] == pytest.approx(after, abs=0.01)


@pytest.mark.parametrize(
    "arguments",
    [
        ("--episodes", 10**9),
        ("--episodes", 60_000, "--size", 256),
        ("--episodes", 2000, "--batch", 2000),
        ("--passes", 10**9),
        ("--rounds", 10**9),
        ("--rounds", 5000, "--preset", "flicker"),
        ("--minutes", "inf"),
        ("--seed", 10**30),
    ],
)
def test_a_run_past_the_limits_is_refused(refusal, tmp_path, arguments):
    assert re.search(r"out of range|or less|at most", refusal("train", *arguments, "--out", tmp_path / "weights"))


def test_a_setting_that_the_preset_would_ignore_is_refused():
    with pytest.raises(InputError, match="restoration preset has no use for init"):
        TrainConfig("restoration", init="shipped")


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        (None, "damaged"),
        ({"format": "something else"}, "not an evcolor synthesis weights file"),
        ({"format": "evcolor synthesis weights", "version": "99"}, "version 99"),
        ({"format": "evcolor synthesis weights", "version": "1"}, "do not fit"),
    ],
)
def test_unusable_weights_are_refused_by_name(tmp_path, notes, cause):
    path = tmp_path / "weights"
    if notes:
        save_file({"a": np.zeros(1)}, path, notes)
    else:
        path.write_bytes(SHIPPED.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path}.*{cause}"):
        Synthesizer(8, 8, weights=path)


def test_two_processes_train_the_same_weights_as_one(evcolor, tmp_path):
    tiny = "--rounds", "2", "--episodes", "32", "--batch", "16", "--passes", "1", "--size", "32", "--device", "cpu"
    evcolor("train", *tiny, "--out", tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        rendezvous = "--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *rendezvous
    command = [*torchrun, "-m", "evcolor_ros", "train", *tiny, "--out", tmp_path / "two"]
    subprocess.run(command, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, check=True)

    torch.manual_seed(0)
    start = as_vector(Network())
    one, two = (as_vector(load_network(tmp_path / name)) for name in ("one", "two"))
    assert (one - two).norm() < 0.05 * (one - start).norm()
