"""The building block of the two small per-pixel networks."""

from torch import nn


def mlp_layers(*widths: int) -> list[nn.Module]:
    """Linear layers from each width to the next, with SiLU between them and none at the end."""
    layers: list[nn.Module] = []
    for inputs, outputs in zip(widths, widths[1:], strict=False):
        layers += [nn.Linear(inputs, outputs), nn.SiLU(inplace=True)]
    return layers[:-1]
