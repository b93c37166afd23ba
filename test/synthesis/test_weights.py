import logging

import numpy as np
import pytest
import torch
from support.streams import MS

from evcolor_ros import Synthesizer
from evcolor_ros.core.files.versioned import StoredFormat
from evcolor_ros.synthesis.models.weights import SHIPPED, WEIGHTS, load_network
from evcolor_ros.torch_utils import choose_device, to_arrays

# The layers as release 0.2.0 named them, in the network's order.
VERSION_1_LAYERS = """
context.0 context.2 weights_head generator.stem.0.0 generator.stem.1.0 generator.down.0 generator.tune.head
generator.recall.0 generator.wide.0.0 generator.wide.1.layer.0 generator.wide.2.layer.0 generator.wide.3.layer.0
generator.wide.4.layer.0 generator.wide.5 generator.up.0.0 generator.up.1.layer.0 generator.flow_head refiner.stem
refiner.look.0 refiner.down.0 refiner.lstm.mix.0 refiner.lstm.gates refiner.lift.0.0 refiner.lift.1.layer.0
refiner.lift.2 refiner.tune.head refiner.up.0 refiner.flow_head painter.stem painter.lift painter.body.0.0
painter.body.1.0 painter.choices_head
"""


def test_weights_of_version_1_load_into_the_right_layers(tmp_path):
    expected = load_network(SHIPPED).state_dict()
    names = ["weights"] + [f"{layer}.{part}" for layer in VERSION_1_LAYERS.split() for part in ("weight", "bias")]
    names.remove("painter.stem.bias")
    arrays = dict(zip(names, to_arrays(expected).values(), strict=True))
    StoredFormat(WEIGHTS.name, version=1).save(tmp_path / "old.safetensors", arrays, {}, overwrite=False)
    torch.testing.assert_close(load_network(tmp_path / "old.safetensors").state_dict(), expected, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["tuned.safetensors", "paper.safetensors"])
def test_weights_that_release_0_2_wrote_still_render(samples, drive, name):
    synthesizer = Synthesizer(*drive.size, weights=samples / "stored" / name)
    synthesizer.add_keyframe(drive.frames[0].image, 0)
    synthesizer.add_events(drive.events)
    assert not np.array_equal(synthesizer.render(100 * MS), drive.frames[0].image)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA does not work")
def test_auto_falls_back_to_the_cpu_when_cuda_is_visible_but_unusable(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with caplog.at_level(logging.WARNING):
        assert choose_device("auto").type == "cpu"
    assert "CUDA" in caplog.text
