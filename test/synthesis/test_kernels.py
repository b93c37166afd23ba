"""The CPU forms against torch's own, which serve outside inference mode."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.streams import events_at
from torch.nn.functional import avg_pool2d, pixel_shuffle

from evcolor_ros.synthesis.cpu import kernels
from evcolor_ros.synthesis.events.buffer import EventHistory
from evcolor_ros.synthesis.events.representation import PLANES
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.blocks import conv_relu, use_precision
from evcolor_ros.synthesis.models.image_ops import to_intensity, to_uint8, warp


@pytest.fixture(autouse=True, scope="module")
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_warp(factor):
    picture, flow = torch.rand(1, 3, 20, 28), 9 * torch.randn(1, 2, 20 // factor, 28 // factor)
    torch.testing.assert_close(kernels.warp(picture, flow, factor, 0.5), warp(picture, flow, 0.5), atol=1e-4, rtol=0)


def test_a_wild_flow_stays_inside_the_picture():
    flow = torch.tensor([1e30, -1e30, torch.inf, torch.nan]).repeat(8).view(1, 2, 4, 4)
    assert kernels.warp(torch.ones(1, 1, 16, 16), flow, 4, 1).nan_to_num(1).allclose(torch.ones(1))


def test_halve_and_unfold():
    planes = torch.randn(1, 8, 30, 22)
    torch.testing.assert_close(kernels.halve(planes), avg_pool2d(planes, 2))
    assert torch.equal(kernels.unfold(planes.bfloat16()), pixel_shuffle(planes.bfloat16().float(), 2))


def every_operator(positive, signed, uniform):
    first, *_ = positive.split(1, dim=1)
    yield (positive * uniform - signed).sum(1, keepdim=True) / 7
    yield from (positive.log(), signed.exp(), (1 - signed).sigmoid(), 2 / first, 1.0 * (signed < first))
    yield positive.lerp(uniform, signed.clamp(0, 1)).clamp(signed.minimum(first), signed.maximum(first))


@pytest.mark.parametrize("interleaved", [None, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [(2, 3), (2, 8), (7, 9)])
def test_a_compiled_formula_gives_what_torch_gives(size, interleaved):
    inputs = torch.randn(1, 3, *size).exp(), 9 * torch.randn(1, 1, *size[::-1]).mT, torch.rand(1, 3, 1, 1)
    with torch.inference_mode():
        compiled = per_pixel(every_operator, *inputs, interleaved=interleaved)
    tolerance = 1e-2 if interleaved == torch.bfloat16 else 1e-5
    expected = torch.cat(list(every_operator(*inputs)), dim=1)
    torch.testing.assert_close(compiled.float(), expected, rtol=tolerance, atol=1e-4)
    assert compiled.stride(1) == (1 if interleaved else size[0] * size[1])


def test_any_number_of_threads_gives_the_same_result():
    picture, flow, results, before = torch.rand(1, 3, 200, 208), torch.randn(1, 2, 50, 52), [], torch.get_num_threads()
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        with torch.inference_mode():
            results.append(to_uint8(kernels.halve(warp(picture, flow))))
    assert torch.equal(results[0], results[1])
    assert (results[1].int() - to_uint8(avg_pool2d(warp(picture, flow), 2))).abs().max() <= 1


@torch.inference_mode()
def test_a_compiled_formula_refuses_inputs_of_unlike_size():
    with pytest.raises(AssertionError):
        per_pixel(every_operator, torch.ones(1, 3, 8, 8), torch.ones(1, 1, 1, 8), torch.ones(1, 3, 1, 1))


@torch.inference_mode()
def test_every_level_survives_the_way_to_light_and_back():
    levels = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    assert torch.equal(to_uint8(to_intensity(levels)), levels.expand(1, 3, 16, 16))


def test_a_packed_convolution_serves_any_size():
    layer = conv_relu(4, 16, stride=2).eval()
    use_precision(layer, torch.float32)
    for planes in (torch.randn(1, 4, 16, 16), torch.randn(1, 4, 48, 32)):
        with torch.inference_mode():
            fast = layer(planes)
        torch.testing.assert_close(fast, layer(planes))


@given(st.lists(st.lists(st.integers(0, 40), max_size=9), max_size=12), st.integers(-1, 40))
def test_the_history_counts_any_window_however_its_blocks_fall(packets, forgotten):
    with patch("evcolor_ros.synthesis.events.buffer._BLOCK", 8):
        history = EventHistory(np.ones((1, 41), bool), 41)
        for times in packets:
            history.add(events_at(times, x=np.array(times, int), y=np.zeros(len(times), int)))
    history.forget(forgotten)
    planes, bounds = np.ones((PLANES, 1, 41), np.float32), np.arange(PLANES)[:, None] * [2, 3] + [0, 5]
    history.count(bounds, planes)
    for plane, (start, end) in zip(planes, bounds, strict=True):
        kept = [t for times in packets for t in times if max(start, forgotten) < t <= end]
        assert plane[0].tolist() == np.bincount(np.array(kept, int), minlength=41).tolist()
