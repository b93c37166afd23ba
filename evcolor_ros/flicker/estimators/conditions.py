"""What changes on an unchanged rig, such as the room's light, estimated from the whole view.

    conditions = head(mean over pixels i of encoder(features_i)) - offset

No one pixel can tell a brighter room from a paler surface. Many pixels of different colours can.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from evcolor_ros.flicker.estimators.layers import mlp_layers

MAX_AMBIENT = 0.3
"""The brightest room that a calibration covers, as a share of the RGB light's white."""

# These bring each condition to a range of about -1 to 1, for the networks.
_AMBIENT_KNEE = 0.06  # Ambient light is encoded linearly below this share, and logarithmically above.
_AMBIENT_GAIN = 2.5
_THRESHOLD_GAIN = 5
_PHASE_GAIN = 2.5  # Per millisecond.
_TINT_GAIN = 8


class Conditions(NamedTuple):
    ambient: float
    """The room's light, as a share of the RGB light's white."""
    log_threshold_ratio: float = 0.0
    """The logarithm of the contrast thresholds over the calibrated ones."""
    phase_error_ms: float = 0.0
    """How much later the steps began than the tracker says."""
    red_tint: float = 0.0
    """The logarithm of the room's red over its green."""
    blue_tint: float = 0.0
    """The logarithm of the room's blue over its green."""


CONDITION_COUNT = len(Conditions._fields)
AMBIENT = Conditions._fields.index("ambient")
THRESHOLD = Conditions._fields.index("log_threshold_ratio")
PHASE = Conditions._fields.index("phase_error_ms")


class ConditionEstimator(nn.Module):
    offset: Tensor
    """The network's error on the real rig's chart, encoded."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*mlp_layers(inputs, 64, 64, 32))
        self.head = nn.Sequential(*mlp_layers(32, 64, CONDITION_COUNT))
        self.register_buffer("offset", torch.zeros(CONDITION_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        """From a sample of a scene's pixels, (..., pixels, inputs), to encoded conditions, (..., CONDITION_COUNT)."""
        return self.head(self.encoder(features).mean(-2)) - self.offset


def encode(conditions: Tensor) -> Tensor:
    """`Conditions` along the last axis, on scales of about 1. A tint matters only as far as the room is lit."""
    ambient, log_threshold_ratio, phase_error_ms, red_tint, blue_tint = conditions.unbind(-1)
    encoded = (
        _AMBIENT_GAIN * (ambient / _AMBIENT_KNEE).log1p() - 1,
        _THRESHOLD_GAIN * log_threshold_ratio,
        _PHASE_GAIN * phase_error_ms,
        _TINT_GAIN * ambient * red_tint,
        _TINT_GAIN * ambient * blue_tint,
    )
    return torch.stack(encoded, dim=-1)


def decode(encoded: Tensor) -> Conditions:
    """The inverse of `encode`, for one scene."""
    ambient = _AMBIENT_KNEE * float(((encoded[AMBIENT] + 1).clamp(min=0.01) / _AMBIENT_GAIN).expm1())
    _, threshold, phase, red, blue = encoded.tolist()
    tint_gain = _TINT_GAIN * ambient
    return Conditions(ambient, threshold / _THRESHOLD_GAIN, phase / _PHASE_GAIN, red / tint_gain, blue / tint_gain)
