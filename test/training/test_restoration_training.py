from itertools import islice

import numpy as np
import pytest
import torch

from evcolor_ros import InputError
from evcolor_ros.synthesis.models.image_ops import warp
from evcolor_ros.synthesis.restoration.weights import load_networks
from evcolor_ros.training.data.assets import gather_assets
from evcolor_ros.training.data.restoration_clips import simulate_clips, sum_between
from evcolor_ros.training.tasks import restoration

TINY = 0.002


def test_a_clips_flow_and_events_lead_from_one_picture_to_a_later_one():
    clips = simulate_clips(gather_assets([], 4, 0, torch.device("cpu")), count=6, size=64, seed=0, fixed_share=0.2)
    before, after = (clips.frames[:, index, None].float() for index in (20, 26))
    flow, events = (torch.stack([sum_between(clip, 20, 26) for clip in field]) for field in (clips.flow, clips.events))
    assert (warp(before, flow) - after).abs().mean() < 0.6 * (before - after).abs().mean()
    log_change = ((after + 10) / (before + 10)).log()
    assert np.corrcoef(events.flatten(), log_change.flatten())[0, 1] > 0.5


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(restoration, "_RECONSTRUCTION_ROUNDS", 2)
    monkeypatch.setattr(restoration, "ROUNDS", 3)
    monkeypatch.setattr(restoration, "_SIZE", 32)

    def rounds(name, seed=0, resume=False):
        return restoration.train_restoration([], tmp_path / name, seed, resume=resume, overwrite=False, effort=TINY)

    list(rounds("whole"))
    list(islice(rounds("halves"), 1))
    with pytest.raises(InputError, match="--resume"):
        list(rounds("halves"))
    with pytest.raises(InputError, match="other settings"):
        list(rounds("halves", seed=1, resume=True))
    assert len(list(rounds("halves", resume=True))) == 2

    whole, halves = (load_networks(tmp_path / name)[0].state_dict() for name in ("whole", "halves"))
    assert all(torch.equal(whole[name], halves[name]) for name in whole)
    assert whole["reconstruction.unet.pixel_head.weight"].any()
    assert whole["deblur.unet.pixel_head.weight"].any()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["halves", "whole"]
