from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from evcolor_ros import InputError, Synthesizer
from evcolor_ros.recordings.frame_writers import open_frames
from evcolor_ros.synthesis.light import enlarge, to_light, warp
from evcolor_ros.synthesis.network import Network
from evcolor_ros.synthesis.weights import SHIPPED, load_network
from evcolor_ros.training.episodes import simulate_episodes
from evcolor_ros.training.loss import EpisodeLoss
from evcolor_ros.training.materials import gather_materials
from evcolor_ros.training.optimiser import Optimiser
from evcolor_ros.training.settings import Recipe
from evcolor_ros.training.trainer import train

TINY = Recipe(rounds=2, episodes=4, passes=2, batch=2, size=32)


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


@pytest.mark.parametrize("axis", [-1, -2])
def test_the_true_flow_leads_back_to_the_keyframe(episodes, axis):
    mirrored = episodes.mirrored(axis)
    key, truth, flow = to_light(mirrored.key), mirrored.truth[:, 2].float(), enlarge(mirrored.flow[:, 2].float(), 4)
    moved, held = (((picture - truth).abs() * flow[:, 2:]).mean() for picture in (warp(key, flow[:, :2]), key))
    assert moved < 0.7 * held


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        (None, "damaged"),
        ({"format": "something else"}, "not an evcolor synthesis weights file"),
        ({"format": "evcolor synthesis weights", "version": "2"}, "version 2"),
        ({"format": "evcolor synthesis weights", "version": "1"}, "do not fit"),
    ],
)
def test_unusable_weights_are_refused_by_name(tmp_path, notes, cause):
    path = tmp_path / "weights"
    save_file({"a": np.zeros(1)}, path, notes) if notes else path.write_bytes(SHIPPED.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path}.*{cause}"):
        Synthesizer(8, 8, weights=path)
