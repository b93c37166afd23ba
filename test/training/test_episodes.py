from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from evcolor_ros import Frame
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.events.representation import NET_BIN, STEP
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity, upsample, warp
from evcolor_ros.synthesis.models.network import Network
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network
from evcolor_ros.training.data import random_camera
from evcolor_ros.training.data.assets import gather_assets
from evcolor_ros.training.data.clips import RecordedClip, gather_split
from evcolor_ros.training.data.recorded import recorded_episodes
from evcolor_ros.training.data.simulated import simulate_episodes
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.loss import SequenceLoss
from evcolor_ros.training.tasks.optimiser import Optimiser


@pytest.fixture(scope="module")
def episodes():
    return simulate_episodes(gather_assets([], 16, 0, torch.device("cpu")), count=16, size=48, seed=0)


def test_training_improves_the_pictures_and_the_shipped_weights_are_better_still(episodes):
    torch.manual_seed(0)
    network = Network()
    optimiser = Optimiser(network)
    psnrs = []
    for _ in range(8):
        loss, psnr = SequenceLoss(network)(*episodes)
        loss.backward()
        optimiser.step(progress=0.1)
        psnrs.append(psnr.item())
    _, shipped_psnr = SequenceLoss(load_network(SHIPPED))(*episodes)
    assert psnrs[0] + 0.5 < psnrs[-1] < shipped_psnr - 1


def test_the_loss_compiles_as_one_graph_as_training_on_a_gpu_needs(episodes, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    network = load_network(SHIPPED).train()
    two_episodes = [field[:2] for field in episodes]
    compiled, plain = (SequenceLoss(network, compiled=flag)(*two_episodes)[0].item() for flag in (True, False))
    assert compiled == pytest.approx(plain)


def test_mixed_precision_gives_nearly_the_same_loss(episodes):
    network = load_network(SHIPPED).train()
    _, exact_psnr = SequenceLoss(network)(*episodes)
    loss, psnr = SequenceLoss(network, mixed_precision=True)(*episodes)
    loss.backward()
    assert 0 < abs(psnr - exact_psnr) < 0.1
    assert all(parameter.grad.dtype == torch.float32 for parameter in network.parameters())


@pytest.mark.parametrize("axis", [-1, -2])
def test_the_true_flow_leads_back_to_the_keyframe(episodes, axis):
    mirrored = episodes.mirrored(axis)
    keyframe = to_intensity(mirrored.keyframe)
    truth = mirrored.truth[:, 2].float()
    flow, is_known = upsample(mirrored.flow[:, 2].float(), 4).split([2, 1], dim=1)
    warped_error, held_error = (((image - truth).abs() * is_known).mean() for image in (warp(keyframe, flow), keyframe))
    assert warped_error < 0.7 * held_error


def test_an_ideal_cameras_events_add_up_to_its_frames(monkeypatch):
    monkeypatch.setattr(random_camera, "_IDEAL_SHARE", 1.0)
    episodes = simulate_episodes(gather_assets([], 4, 0, torch.device("cpu")), count=4, size=32, seed=0)
    keyframe = luma(to_intensity(episodes.keyframe))
    truth = luma(episodes.truth[:, -1].float())
    integrated = keyframe * (episodes.contrast_threshold * episodes.event_bins[:, -1, NET_BIN, None]).exp()
    unclipped = keyframe.maximum(truth) < 0.7
    assert (integrated - truth)[unclipped].abs().mean() < 0.25 * (keyframe - truth)[unclipped].abs().mean()


@pytest.mark.parametrize("frame_gap_ms", [None, 7, 50, 399])
def test_each_step_starts_at_the_last_commit(episodes, drive, frame_gap_ms):
    if frame_gap_ms:
        frames = [Frame(i * frame_gap_ms * 10**6, frame.image) for i, frame in enumerate(drive.frames[:8])]
        episodes = recorded_episodes([RecordedClip(frames, drive.events)], count=24, size=32, seed=0)
        frame_numbers = (episodes.ages[..., 0] * STEP / (frame_gap_ms * 10**6))[episodes.scored > 0]
        assert frame_numbers == pytest.approx(frame_numbers.round(), abs=1e-3)
    assert episodes.scored.sum(1).min() >= 1
    age, length = episodes.ages.unbind(2)
    last_commit = (age * episodes.commits).cummax(1).values
    assert (age - length)[:, 1:] == pytest.approx(last_commit[:, :-1], abs=1e-4)
    assert length.max() <= 1


def test_the_held_out_frames_are_the_last_and_none_is_learned_from(drive, drive_bag):
    config = TrainConfig(recordings=(drive_bag,))
    learned, held_out = gather_split(config, ReaderConfig(), min_frames=2)
    learned_times, held_times = ([frame.t for clip in clips for frame in clip.frames] for clips in (learned, held_out))
    assert (len(learned_times), len(held_times)) == (25, 6)
    assert max(learned_times) < min(held_times)
    assert gather_split(replace(config, holdout=0), ReaderConfig(), min_frames=2)[1] == []


def test_holding_out_whole_recordings_obeys_span_and_a_holdout_of_zero():
    config = TrainConfig(recordings=tuple(Path(name) for name in "abcde"), span=(0.0, 0.8))
    learned, held_out = config.split()
    assert (len(learned), held_out) == (4, ((Path("e"), (0.0, 0.8)),))
    learned, held_out = replace(config, holdout=0).split()
    assert (len(learned), held_out) == (5, ())
