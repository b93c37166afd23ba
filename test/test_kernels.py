"""The CPU forms against torch's own, which serve outside inference mode."""

import pytest
import torch
from torch.nn.functional import pixel_shuffle

from evcolor_ros.synthesis import kernels
from evcolor_ros.synthesis.layers import conv_relu, use_precision
from evcolor_ros.synthesis.light import warp


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_warp(factor):
    picture, flow = torch.rand(1, 3, 20, 28), 9 * torch.randn(1, 2, 20 // factor, 28 // factor)
    torch.testing.assert_close(kernels.warp(picture, flow, factor, 0.5), warp(picture, flow, 0.5), atol=1e-4, rtol=0)


def test_a_wild_flow_stays_inside_the_picture():
    flow = torch.tensor([1e30, -1e30, torch.inf, torch.nan]).repeat(8).view(1, 2, 4, 4)
    assert kernels.warp(torch.ones(1, 1, 16, 16), flow, 4, 1).nan_to_num(1).allclose(torch.ones(1))


def test_interleave_and_unfold():
    planes = torch.randn(1, 8, 30, 22)
    interleaved = kernels.interleave(planes.split([1, 5, 2], dim=1))
    torch.testing.assert_close(interleaved, planes.bfloat16())
    assert torch.equal(kernels.unfold(interleaved), pixel_shuffle(interleaved.float(), 2))


def test_a_packed_convolution_serves_any_size():
    layer = conv_relu(4, 16, stride=2).eval()
    use_precision(layer, torch.float32)
    for planes in (torch.randn(1, 4, 16, 16), torch.randn(1, 4, 48, 32)):
        with torch.inference_mode():
            fast = layer(planes)
        torch.testing.assert_close(fast, layer(planes))
