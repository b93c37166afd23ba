import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from evcolor_ros import Synthesizer
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.models.pini import PaperNetwork, PaperShape, PaperState
from evcolor_ros.synthesis.models.weights import load_network
from evcolor_ros.torch_utils import to_arrays
from evcolor_ros.training.distributed import ProcessGroup
from evcolor_ros.training.settings import TrainConfig
from evcolor_ros.training.tasks.pini import PiniTask
from evcolor_ros.training.trainer import train


@pytest.fixture
def config(drive_bag):
    tiny = {"width": 4, "rounds": 4, "episodes": 16, "passes": 5, "batch": 4, "size": 32}
    return TrainConfig("paper", recordings=(drive_bag,), holdout=0.25, **tiny)


def inputs_of(module):
    """A list that fills with the first argument of each call."""
    inputs = []
    module.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    return inputs


@pytest.mark.parametrize("event_frames", ["polarity_sum", "log_difference"])
def test_the_paper_preset_learns_resumes_and_serves_synthesis(config, drive, tmp_path, event_frames):
    config = replace(config, event_frames=event_frames)
    *_, history = train(config, tmp_path / "whole", device="cpu")
    psnrs = [row["training_psnr"] for row in history.curves]
    assert psnrs[1] > psnrs[0]  # G's stage.
    assert psnrs[3] > psnrs[2]  # R's stage.

    next(train(config, tmp_path / "broken", device="cpu"))
    list(train(config, tmp_path / "broken", device="cpu", resume=True))
    whole, resumed = (load_file(tmp_path / name) for name in ("whole", "broken"))
    assert all(np.array_equal(array, resumed[name]) for name, array in whole.items())

    pictures = []
    for events in (drive.events, drive.events[::2]):
        synthesizer = Synthesizer(*drive.size, weights=tmp_path / "whole")
        synthesizer.add_keyframe(drive.frames[0].image, 0)
        synthesizer.add_events(events)
        pictures.append(synthesizer.render(drive.frames[3].t))
    assert pictures[0].shape == (96, 128, 3)
    assert not np.array_equal(*pictures)


def test_in_training_g_starts_from_true_frames_and_r_from_the_keyframe(config):
    task = PiniTask(config, ReaderConfig(), ProcessGroup(torch.device("cpu")))
    frames, event_frames = task.examples(2, seed=0)
    task.learn((frames, event_frames), progress=0.9, random=np.random.default_rng(0))  # Begins R's stage.
    generator_inputs, refiner_inputs = inputs_of(task.network.generator), inputs_of(task.network.refiner)
    task.learn((frames, event_frames), progress=0.9, random=np.random.default_rng(0))
    assert torch.equal(torch.cat(generator_inputs)[:, :3], frames[0, :6] / 255)
    assert len(refiner_inputs) == 7
    assert torch.equal(refiner_inputs[0], frames[:1, 0] / 255)


def test_validation_stops_each_stage_and_the_best_round_is_kept(config, tmp_path, monkeypatch):
    scores = iter([20, 21, *[19] * 6, 22, 25, *[24] * 5])
    monkeypatch.setattr(PiniTask, "_validate", lambda *_, **__: float(next(scores)))
    checkpoints = []
    for history in train(replace(config, rounds=100, episodes=4, passes=1), tmp_path / "weights", device="cpu"):
        arrays = load_file(tmp_path / "weights.checkpoint")
        checkpoints.append({name: array.copy() for name, array in arrays.items() if "head" in name})
        rounds = history.rounds_done
    assert (rounds, history.final_psnr) == (14, 25)
    saved = load_file(tmp_path / "weights")
    for name, best_round in (("generator.head.bias", 2), ("refiner.head.bias", 9)):
        assert np.array_equal(saved[name], checkpoints[best_round - 1][f"network/{name}"])


def test_version_1_weights_run_without_the_keyframe_that_their_r_never_saw(tmp_path):
    shape = {"width": 2, "event_frames": "polarity_sum", "step_length": 50_000_000}
    notes = {"format": "evcolor synthesis weights", "version": "1", "paper": json.dumps(shape)}
    current = PaperNetwork(PaperShape(**shape, refiner_sees_keyframe=True))
    save_file(to_arrays(current.state_dict()), tmp_path / "old", notes)
    for network, refiner_calls in ((load_network(tmp_path / "old"), 1), (current, 2)):
        refiner_inputs = inputs_of(network.refiner)
        network.next_frame(PaperState(torch.rand(1, 3, 16, 16), ()), torch.zeros(1, 1, 16, 16))
        assert len(refiner_inputs) == refiner_calls
