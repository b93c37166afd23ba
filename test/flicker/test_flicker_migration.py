"""Calibrations of format version 1 give the colours that they always gave."""

import json

import cv2
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from support.flicker_bench import FAST, rmse

from evcolor_ros import InputError, Reconstructor, open_recording
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.estimators.denoiser import Denoiser

INPUTS = 48
LAYERS = {
    "sense": (80, INPUTS),
    "decide.1": (48, 80),
    "decide.3": (48, 48),
    "decide.5": (6, 48),
    "disguise.0": (32, 3),
    "disguise.2": (3, 32),
    "survey.0": (64, INPUTS),
    "survey.2": (64, 64),
    "survey.4": (32, 64),
    "conclude.0": (64, 32),
    "conclude.2": (5, 64),
}
OTHERS = {"centre": (INPUTS,), "whitening": (INPUTS, INPUTS), "offset": (5,), "realism": (80,), "tune.weight": (80, 5)}


def version_1_arrays():
    random = np.random.default_rng(0)
    shapes = dict(OTHERS)
    for layer, shape in LAYERS.items():
        shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[:1]}
    arrays = {name: tensor.contiguous().numpy() for name, tensor in Denoiser().state_dict(prefix="denoiser.").items()}
    for model in ("model", "elsewhere"):
        arrays |= {f"{model}.{name}": random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    arrays["rooms"] = np.array([-0.5, 0.25])
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def save_version_1(arrays, path):
    rig = {"pattern": FAST.steps, "pattern_name": "fast", "size": [8, 8], "readout_rate": 1e12}
    notes = {
        "format": "evcolor flicker calibration",
        "version": "1",
        "rig": json.dumps(rig),
        "fitting": json.dumps({"estimator": "timing", "max_error": 30.0, "steps": 0, "depth": 8, "seed": 0}),
        "result": json.dumps({"error": 9.5, "held_out": "the last scene, held out", "trigger_lead": None}),
    }
    named = {f"estimator.{name}": array for name, array in arrays.items()}
    save_file({**named, "view": np.zeros((24, 32, 3), np.float32)}, path, notes)
    return path


def through(arrays, model, layers, x):
    """Version 1's linear layers, with SiLU between them."""
    for index, layer in enumerate(layers):
        x = x / (1 + np.exp(-x)) if index else x
        x = x @ arrays[f"{model}.{layer}.weight"].T + arrays[f"{model}.{layer}.bias"]
    return x


@torch.no_grad()
def test_the_networks_of_a_version_1_file_compute_what_they_did(tmp_path):
    arrays = version_1_arrays()
    estimator = ColourCalibration.load(save_version_1(arrays, tmp_path / "old.cal")).estimator
    features = np.random.default_rng(1).normal(size=(20, INPUTS)).astype(np.float32)

    whitened = (features - arrays["model.centre"]) @ arrays["model.whitening"]
    pooled = through(arrays, "model", ["survey.0", "survey.2", "survey.4"], whitened).mean(0)
    conditions = through(arrays, "model", ["conclude.0", "conclude.2"], pooled) - arrays["model.offset"]
    assert np.allclose(estimator.condition_estimator(torch.from_numpy(features)), conditions, atol=1e-3)

    for old, new in (("model", estimator.model), ("elsewhere", estimator.wide_ambient_model)):
        whitened = (features - arrays[f"{old}.centre"]) @ arrays[f"{old}.whitening"]
        hidden = through(arrays, old, ["sense"], whitened) + 5 * arrays[f"{old}.realism"]
        hidden += arrays[f"{old}.tune.weight"] @ (conditions * [1, 0, 1, 1, 1])
        expected = through(arrays, old, ["decide.1", "decide.3", "decide.5"], hidden / (1 + np.exp(-hidden)))
        outputs = new(torch.from_numpy(features), torch.from_numpy(conditions), torch.ones(4))
        assert np.allclose(outputs[:, :6], expected, atol=1e-2)
    assert estimator.ambient_range.tolist() == [-0.5, 0.25]


def test_a_version_1_file_with_a_weight_missing_is_refused_by_name(tmp_path):
    arrays = version_1_arrays()
    del arrays["model.realism"]
    with pytest.raises(InputError, match=r"old\.cal holds weights that do not fit"):
        ColourCalibration.load(save_version_1(arrays, tmp_path / "old.cal"))


@pytest.mark.parametrize(("name", "limit"), [("timing", 11), ("linear", 52)])
def test_calibrations_from_release_0_2_still_give_their_colours(samples, name, limit):
    recording = open_recording(samples / "flicker/iebcs_rgbw/colorchecker.bag")
    truth = cv2.imread(str(samples / "flicker/iebcs_rgbw/colorchecker.png"))[..., ::-1]
    pictures = list(Reconstructor(*recording.size, samples / f"stored/{name}.cal").run(recording))
    assert len(pictures) == 2
    assert max(rmse(picture.image, truth) for picture in pictures) < limit
