import csv
import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from evcolor_ros import InputError, Synthesizer
from evcolor_ros.recordings.writers.frames import open_frames
from evcolor_ros.synthesis.models.image_ops import to_intensity, upsample, warp
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.training.data.assets import gather_materials
from evcolor_ros.training.data.simulated import simulate_episodes
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.loss import EpisodeLoss
from evcolor_ros.training.tasks.optimiser import Optimiser
from evcolor_ros.training.trainer import train

TINY = TrainConfig(rounds=2, episodes=4, passes=2, batch=2, size=32)


@pytest.fixture(scope="module")
def episodes():
    return simulate_episodes(gather_materials([], 16, 0, torch.device("cpu")), samples=16, size=48, seed=0)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, broken, other = (tmp_path / name for name in ("whole", "broken", "other"))
    list(train(TINY, whole, device="cpu"))
    list(train(replace(TINY, seed=1), other, device="cpu"))
    next(train(TINY, broken, device="cpu"))
    with pytest.raises(InputError, match="--resume"):
        next(train(TINY, broken, device="cpu"))
    with pytest.raises(InputError, match="other settings"):
        next(train(replace(TINY, rounds=3), broken, device="cpu", resume=True))
    assert [done for done, _ in train(TINY, broken, device="cpu", resume=True)] == [2]
    assert all(np.array_equal(array, load_file(broken)[name]) for name, array in load_file(whole).items())
    assert not all(np.array_equal(array, load_file(other)[name]) for name, array in load_file(whole).items())


def test_weights_trained_on_a_video_serve_synthesis(drive, drive_bag, evcolor, tmp_path):
    with open_frames(tmp_path / "clip.mp4", overwrite=False) as write:
        for frame in drive.frames[:8]:
            write(frame)
    tiny = "--rounds", 1, "--episodes", 2, "--batch", 2, "--passes", 1, "--size", 32
    evcolor("train", "--videos", tmp_path, *tiny, "--out", tmp_path / "mine")
    assert "4 frames" in evcolor(
        "synthesize", drive_bag, "--weights", tmp_path / "mine", "--rate", 2, "--out", tmp_path / "out"
    )


def test_training_improves_the_pictures_and_the_shipped_weights_are_better_still(episodes):
    torch.manual_seed(0)
    network, history = Network(), []
    loss, optimiser = EpisodeLoss(network, compiled=False), Optimiser(network)
    for _ in range(8):
        value, psnr = loss(*episodes)
        value.backward()
        optimiser.step(progress=0.1)
        history.append(psnr.item())
    assert history[0] + 0.5 < history[-1] < EpisodeLoss(load_network(SHIPPED), compiled=False)(*episodes)[1] - 1


def test_the_loss_compiles_as_one_graph_as_training_on_a_gpu_needs(episodes, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    network, few = load_network(SHIPPED).train(), [field[:2] for field in episodes]
    compiled, plain = (EpisodeLoss(network, compiled)(*few)[0].item() for compiled in (True, False))
    assert compiled == pytest.approx(plain)


@pytest.mark.parametrize("axis", [-1, -2])
def test_the_true_flow_leads_back_to_the_keyframe(episodes, axis):
    mirrored = episodes.mirrored(axis)
    key, truth, flow = (
        to_intensity(mirrored.key),
        mirrored.truth[:, 2].float(),
        upsample(mirrored.flow[:, 2].float(), 4),
    )
    moved, held = (((picture - truth).abs() * flow[:, 2:]).mean() for picture in (warp(key, flow[:, :2]), key))
    assert moved < 0.7 * held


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
    save_file({"a": np.zeros(1)}, path, notes) if notes else path.write_bytes(SHIPPED.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path}.*{cause}"):
        Synthesizer(8, 8, weights=path)


def test_two_processes_train_the_same_weights_as_one(tmp_path):
    tiny = "--rounds", "2", "--episodes", "32", "--batch", "16", "--passes", "1", "--size", "32", "--device", "cpu"
    one = sys.executable, "-m", "evcolor_ros", "train", *tiny, "--out"
    with socket.create_server(("127.0.0.1", 0)) as free:
        rendezvous = "--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])
    two = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *rendezvous, *one[1:]
    for command, name in ((one, "one"), (two, "two")):
        subprocess.run([*command, tmp_path / name], env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, check=True)
    torch.manual_seed(0)
    start = torch.nn.utils.parameters_to_vector(p.contiguous() for p in Network().parameters())
    a, b = (
        torch.nn.utils.parameters_to_vector(p.contiguous() for p in load_network(tmp_path / name).parameters())
        for name in ("one", "two")
    )
    assert (a - b).norm() < 0.05 * (a - start).norm()


def test_fine_tuning_on_a_recording_improves_one_held_out(drive, tmp_path):
    # The frames of this camera have the opposite polarity, which the shipped weights have to unlearn.
    odd = replace(drive, frames=[replace(frame, image=255 - frame.image) for frame in drive.frames])
    first, second = (
        replace(odd, frames=frames).save(tmp_path / f"{i}.bag")
        for i, frames in enumerate((odd.frames[:15], odd.frames[15:]))
    )
    recipe = TrainConfig(
        recordings=(first,), validation=(second,), init="shipped", rounds=3, episodes=16, passes=3, batch=4, size=48
    )
    list(train(recipe, tmp_path / "tuned", device="cpu"))
    with (tmp_path / "tuned.curves.csv").open() as file:
        curve = [float(row["validation_psnr"]) for row in csv.DictReader(file)]
    assert len(curve) == 3
    assert curve[-1] > curve[0] + 0.1


@pytest.mark.parametrize("event_frames", ["polarity_sum", "log_difference"])
def test_the_paper_preset_learns_resumes_and_serves_synthesis(drive, drive_bag, tmp_path, event_frames):
    recipe = TrainConfig(
        "paper",
        recordings=(drive_bag,),
        event_frames=event_frames,
        width=4,
        rounds=4,
        episodes=16,
        passes=5,
        batch=4,
        size=32,
    )
    whole = [psnr for _, psnr in train(recipe, tmp_path / "whole", device="cpu")]
    next(train(recipe, tmp_path / "broken", device="cpu"))
    list(train(recipe, tmp_path / "broken", device="cpu", resume=True))
    assert whole[1] > whole[0]
    assert whole[3] > whole[2]
    assert all(
        np.array_equal(a, load_file(tmp_path / "broken")[name]) for name, a in load_file(tmp_path / "whole").items()
    )

    pictures = []
    for events in (drive.events, replace(drive.events, polarity=~drive.events.polarity)):
        synthesizer = Synthesizer(*drive.size, weights=tmp_path / "whole")
        synthesizer.add_keyframe(drive.frames[0].image, 0)
        synthesizer.add_events(events)
        pictures.append(synthesizer.render(drive.frames[3].t))
    assert pictures[0].shape == (96, 128, 3)
    assert not np.array_equal(*pictures)


def test_a_checkpoint_with_the_first_releases_notes_resumes(tmp_path):
    next(train(TINY, tmp_path / "run", device="cpu"))
    recipe = '{"videos": [], "rounds": 2, "episodes": 4, "passes": 2, "batch": 2, "size": 32, "seed": 0}'
    notes = {"format": "evcolor training checkpoint", "version": "1", "rounds_done": "1", "recipe": recipe}
    save_file(
        {name: a.copy() for name, a in load_file(tmp_path / "run.checkpoint").items()},
        tmp_path / "old.checkpoint",
        notes,
    )
    assert [done for done, _ in train(TINY, tmp_path / "old", device="cpu", resume=True)] == [2]


def test_mixed_precision_gives_nearly_the_same_loss(episodes):
    network = load_network(SHIPPED).train()
    exact = EpisodeLoss(network, compiled=False)(*episodes)[1].item()
    loss, psnr = EpisodeLoss(network, compiled=False, precision=torch.bfloat16)(*episodes)
    loss.backward()
    assert 0 < abs(psnr.item() - exact) < 0.1
    assert all(parameter.grad.dtype == torch.float32 for parameter in network.parameters())
