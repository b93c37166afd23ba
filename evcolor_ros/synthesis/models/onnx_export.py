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
from evcolor_ros.synthesis.events.representation import PLANES
from evcolor_ros.synthesis.models.base import KeyframeContext
from evcolor_ros.synthesis.models.network import ALIGNMENT, Network, RecurrentState
from evcolor_ros.synthesis.models.weights import SHIPPED, load_network

INPUTS = ("key", "backdrop", "worth", "traits", "counts", "ages", *RecurrentState._fields)
OUTPUTS = ("rgb", "log_error", *(f"next_{name}" for name in RecurrentState._fields))


class _OneStep(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        key, backdrop, worth, traits, counts, ages, *memory = inputs
        anchor = KeyframeContext.of(key + BLACK_LEVEL, backdrop + BLACK_LEVEL, worth, traits)
        step = self.network.step(anchor, counts, ages, RecurrentState(*memory))
        light, log_error = self.network.paint(anchor, step)
        return (light - BLACK_LEVEL).clamp(0, 1), log_error, *step.memory


@torch.no_grad()
def export_onnx(size: tuple[int, int], weights: Path | None, out: Path, check: Path, overwrite: bool) -> None:
    require_size(*size)
    network = load_network(weights or SHIPPED)
    if not isinstance(network, Network):
        raise InputError(f"{weights} is of the paper preset, which cannot be exported.")
    step, inputs = _OneStep(network).eval(), _example(network, size)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), atomic_output(out, overwrite) as draft:
        warnings.simplefilter("ignore")
        names = {"input_names": INPUTS, "output_names": OUTPUTS}
        torch.onnx.export(step, inputs, draft, opset_version=18, external_data=False, verbose=False, **names)  # type: ignore[arg-type]
    arrays = {name: tensor.numpy() for name, tensor in zip(INPUTS + OUTPUTS, inputs + step(*inputs), strict=True)}
    with atomic_output(check, overwrite) as draft:
        np.savez_compressed(draft, **arrays)  # type: ignore[arg-type]


def _example(network: Network, size: tuple[int, int]) -> tuple[Tensor, ...]:
    """Random, with a memory that is not blank, so that every path counts."""
    random = torch.Generator().manual_seed(0)
    columns, rows = (side + -side % ALIGNMENT for side in size)
    key, backdrop = nn.functional.interpolate(
        torch.rand(2, 3, 8, 8, generator=random), (rows, columns), mode="bilinear"
    ).split(1)
    fit = ThresholdEstimator.blank(key).fit()
    counts = torch.randn(1, PLANES, rows, columns, generator=random).round()
    memory = (0.1 * torch.randn(blank.shape, generator=random) for blank in network.blank(key))
    return key.clone(), backdrop.clone(), fit.worth, fit.traits, counts, torch.tensor([[1.5, 0.5]]), *memory
