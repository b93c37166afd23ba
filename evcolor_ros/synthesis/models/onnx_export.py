"""One step of the network as an ONNX graph. docs/library.md says how to feed it."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnxscript  # noqa: F401 (torch would report its absence only after a long wait.)
import torch
from torch import Tensor, nn

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.files.atomic import atomic_output
from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.stream import require_size
from evcolor_ros.synthesis.calibration.threshold import ThresholdEstimator
from evcolor_ros.synthesis.events.representation import EVENT_BINS
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.network import Network, RecurrentState, padded_shape
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network

INPUTS = ("key", "backdrop", "worth", "traits", "counts", "ages", "flow", "hidden", "cell")
"""The graph's names for the arguments of `_OneStep.forward`. Users' programs depend on them."""
OUTPUTS = ("rgb", "log_error", "next_flow", "next_hidden", "next_cell")


class _OneStep(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        keyframe: Tensor,
        background: Tensor,
        contrast_threshold: Tensor,
        sensor_features: Tensor,
        event_bins: Tensor,
        ages: Tensor,
        flow: Tensor,
        hidden: Tensor,
        cell: Tensor,
    ) -> tuple[Tensor, ...]:
        """Images are RGB from 0 to 1."""
        context = KeyframeContext.of(
            keyframe + BLACK_LEVEL, background + BLACK_LEVEL, contrast_threshold, sensor_features
        )
        output = self.network(context, event_bins, ages, RecurrentState(flow, hidden, cell))
        intensity, log_error = self.network.decode(context, output)
        return (intensity - BLACK_LEVEL).clamp(0, 1), log_error, *output.state


@torch.no_grad()
def export_onnx(size: tuple[int, int], weights: Path | None, out: Path, check: Path, overwrite: bool) -> None:
    """Write the graph to `out`, and a set of inputs with torch's outputs to `check`."""
    require_size(*size)
    network = load_network(weights or SHIPPED)
    if not isinstance(network, Network):
        raise InputError(f"{weights} is of the paper preset, which cannot be exported.")
    step = _OneStep(network).eval()
    inputs = _example_inputs(network, size)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), atomic_output(out, overwrite) as draft:
        warnings.simplefilter("ignore")
        torch.onnx.export(
            step,
            inputs,
            draft,
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=18,
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    arrays = {name: tensor.numpy() for name, tensor in zip(INPUTS + OUTPUTS, inputs + step(*inputs), strict=True)}
    with atomic_output(check, overwrite) as draft:
        np.savez_compressed(draft, **arrays)  # type: ignore[arg-type]


def _example_inputs(network: Network, size: tuple[int, int]) -> tuple[Tensor, ...]:
    """Random, with a state that is not zero, so that every path counts."""
    random = torch.Generator().manual_seed(0)
    shape = padded_shape(height=size[1], width=size[0])
    keyframe = nn.functional.interpolate(torch.rand(1, 3, 8, 8, generator=random), shape, mode="bilinear")
    background = nn.functional.interpolate(torch.rand(1, 3, 8, 8, generator=random), shape, mode="bilinear")
    fit = ThresholdEstimator.empty(keyframe).fit()
    contrast_threshold = fit.threshold * torch.ones(1, 1, *shape)
    event_bins = torch.randn(1, EVENT_BINS, *shape, generator=random).round()
    ages = torch.tensor([[1.5, 0.5]])
    state = [0.1 * torch.randn(zeros.shape, generator=random) for zeros in network.initial_state(keyframe)]
    return keyframe, background, contrast_threshold, fit.sensor_features, event_bins, ages, *state
