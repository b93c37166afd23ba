"""The compiled loops against plain torch."""

import logging

import numpy as np
import pytest
import torch
from numba.core.errors import NumbaError
from support.streams import MS, psnr

from evcolor_ros import Synthesizer
from evcolor_ros.synthesis.cpu import backend
from evcolor_ros.synthesis.cpu.backend import CompiledOps
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import to_intensity
from evcolor_ros.synthesis.models.pixel_ops import PixelOps

PLAIN, COMPILED = PixelOps(), CompiledOps(torch.float32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def frames(drive, **options):
    synthesizer = Synthesizer(*drive.size, **options)
    synthesizer.add_events(drive.events)
    for frame in drive.frames[::6]:
        synthesizer.add_keyframe(frame.image, frame.t)
    return np.array([synthesizer.render(ms * MS) for ms in (20, 130, 290, 560)], int)


@pytest.mark.parametrize("grey", [False, True])
def test_whole_frames_agree_with_plain_torch_to_one_level(drive, grey, monkeypatch):
    monkeypatch.setattr("evcolor_ros.synthesis.methods.fastest_precision", lambda device: torch.float32)
    drive = drive.grey() if grey else drive
    assert np.abs(frames(drive) - frames(drive, backend="torch")).max() <= 1


def test_whole_frames_in_bfloat16_are_close_to_plain_torch(drive, monkeypatch):
    monkeypatch.setattr("evcolor_ros.synthesis.methods.fastest_precision", lambda device: torch.bfloat16)
    assert 45 < psnr(frames(drive), frames(drive, backend="torch")) < 80


def test_where_numba_cannot_compile_plain_torch_takes_over(drive, monkeypatch, caplog):
    def fail(*arguments):
        raise NumbaError("no target for this processor")

    monkeypatch.setattr(backend.kernels, "to_rgb", fail)
    with caplog.at_level(logging.WARNING):
        assert np.array_equal(frames(drive), frames(drive, backend="torch"))
    assert caplog.text.count("plain torch") == 1


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_warp(factor):
    image, flow = torch.rand(1, 3, 20, 28), 9 * torch.randn(1, 2, 20 // factor, 28 // factor)
    torch.testing.assert_close(COMPILED.warp(image, flow, 0.5), PLAIN.warp(image, flow, 0.5), atol=1e-4, rtol=0)


def test_a_wild_flow_stays_inside_the_image():
    flow = torch.tensor([1e30, -1e30, torch.inf, torch.nan]).repeat(8).view(1, 2, 4, 4)
    assert COMPILED.warp(torch.ones(1, 1, 16, 16), flow).nan_to_num(1).allclose(torch.ones(1))


def test_the_blend_agrees_far_beyond_the_usual_range_of_the_logits():
    keyframe, warped, background = 0.05 + torch.rand(3, 1, 3, 16, 32)
    context = KeyframeContext.of(keyframe, background, torch.ones(1, 1, 16, 32), torch.zeros(1, 12))
    arguments = context, warped, torch.randn(1, 1, 16, 32), torch.randn(1, 24, 8, 16) ** 5
    torch.testing.assert_close(COMPILED.blend(*arguments), PLAIN.blend(*arguments), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("ops", [PLAIN, COMPILED])
def test_every_level_survives_the_way_to_intensity_and_back(ops):
    levels = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    assert torch.equal(ops.to_rgb(to_intensity(levels)), levels.view(1, 16, 16, 1).expand(-1, -1, -1, 3))
