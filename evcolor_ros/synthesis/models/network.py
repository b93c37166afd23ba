"""The generator G, the recurrent refiner R and R's blend head.

Pini et al. regress the whole image. These networks keep the two roles, but only say where to take each pixel from:

    flow   = R(G(key-frame, events))            where each pixel was in the key-frame
    warped = key-frame(x + flow(x))
    output = blend of key-frame, warped, background and key-frame * exp(C * events)

They see luma alone. Colour is carried along with the pixels, so one set of weights serves grey and colour cameras.
A tensor's name gives its resolution: `quarter` is (B, C, H / 4, W / 4).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from evcolor_ros.synthesis.calibration.threshold import SENSOR_FEATURES
from evcolor_ros.synthesis.events.representation import EVENT_BINS, REGRESSION_BINS
from evcolor_ros.synthesis.models.base import Method, rough_log_error
from evcolor_ros.synthesis.models.blocks import ContextPool, ConvLSTM, ConvReLU, FiLM, Residual, zero_initialised
from evcolor_ros.synthesis.models.context import KeyframeContext
from evcolor_ros.synthesis.models.image_ops import upsample
from evcolor_ros.synthesis.models.pixel_ops import BLEND_OUTPUTS, EVENT_FEATURES

SIZE_MULTIPLE = 16
"""Each side of an image must be a multiple of this."""

# Channels, at each resolution and in the ConvLSTM and the conditioning vector.
_HALF = 16
_QUARTER = 32
_EIGHTH = 48
_SIXTEENTH = 80
_HIDDEN = 32
_CONDITION = 64

_TIME_FEATURES = 3
_AGE_RANGE = (0.02, 8.0)
"""In steps. Training saw no key-frame older than this."""
_TYPICAL_FLOW_PX = 16
_MAX_FLOW_INPUT = 4
_GENERATOR_FLOW_SCALE = 4


class RecurrentState(NamedTuple):
    """R's state. It starts at zero at each key-frame."""

    flow: Tensor
    """Where each pixel was in the key-frame: (B, 2, H / 4, W / 4), in full-size pixels."""
    hidden: Tensor
    """(B, 32, H / 8, W / 8), as is `cell`."""
    cell: Tensor


class NetworkOutput(NamedTuple):
    """One step of G and R, short of the full-size image, which a commit does not need."""

    state: RecurrentState
    generator_flow: Tensor
    quarter: Tensor
    log_change: Tensor
    event_features: Tensor


class Network(Method):
    commits_on_grid = True
    has_noise_gate = True

    def __init__(self) -> None:
        super().__init__()
        self.condition = nn.Sequential(
            nn.Linear(SENSOR_FEATURES + _TIME_FEATURES, _CONDITION),
            nn.SiLU(),
            nn.Linear(_CONDITION, _CONDITION),
            nn.SiLU(),
        )
        self.bin_weights_head = zero_initialised(nn.Linear(_CONDITION, (1 + EVENT_FEATURES) * EVENT_BINS))
        bin_weights = 0.4 * torch.randn(1 + EVENT_FEATURES, EVENT_BINS)
        bin_weights[0] = 0  # The change in log intensity starts as the calibration gives it.
        self.bin_weights = nn.Parameter(bin_weights)
        self.generator = FlowGenerator()
        self.refiner = RecurrentRefiner()
        self.blend_head = BlendHead()
        self.refines = True
        """False shows what G does alone."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def initial_state(self, keyframe: Tensor) -> RecurrentState:
        batch, _, height, width = keyframe.shape
        flow = keyframe.new_zeros(batch, 2, height // 4, width // 4)
        zeros = self.refiner.conv_in.weight.new_zeros(batch, height // 8, width // 8, _HIDDEN).permute(0, 3, 1, 2)
        return RecurrentState(flow, hidden=zeros, cell=zeros)

    def forward(
        self, context: KeyframeContext, event_bins: Tensor, ages: Tensor, state: RecurrentState
    ) -> NetworkOutput:
        ops = self.ops
        condition = self.condition(torch.cat([context.sensor_features, _time_features(ages)], dim=1))

        # Integrate the events since the key-frame.
        log_change, event_features = ops.weigh_events(context, event_bins, self._bin_weights(context, condition))
        half_log_change = ops.halve(log_change)

        # G compares that with the key-frame as warped so far, and finds the motion within this step.
        log_warped = ops.warp(context.half_log_keyframe, state.flow.detach(), scale=1 / 2)
        generator_input = ops.generator_input(context, event_bins, log_warped, half_log_change)
        motion, quarter, eighth = self.generator(generator_input, state.hidden, ops.halve(state.flow), condition)
        generator_flow = motion + ops.warp(state.flow, motion.detach(), scale=1 / 4)
        if not self.refines:
            state = state._replace(flow=generator_flow)
            return NetworkOutput(state, generator_flow, quarter, log_change, event_features)

        # R compares again, with G's flow, and corrects it.
        log_warped = ops.warp(context.half_log_keyframe, generator_flow.detach(), scale=1 / 2)
        refiner_input = ops.refiner_input(context, log_warped, half_log_change)
        correction, quarter, hidden, cell = self.refiner(refiner_input, quarter, eighth, state, condition)
        state = RecurrentState(generator_flow + correction, hidden, cell)
        return NetworkOutput(state, generator_flow, quarter, log_change, event_features)

    def decode(self, context: KeyframeContext, output: NetworkOutput) -> tuple[Tensor, Tensor]:
        ops = self.ops
        warped = ops.warp(context.keyframe, output.state.flow)
        if not self.refines:
            return warped, rough_log_error(output.log_change)
        blend_input = ops.blend_input(context, warped, output.log_change, output.event_features)
        blend_outputs = self.blend_head(blend_input, output.quarter)
        return ops.blend(context, warped, output.log_change, blend_outputs)

    def flow(self, output: NetworkOutput) -> Tensor:
        return output.state.flow

    def _bin_weights(self, context: KeyframeContext, condition: Tensor) -> Tensor:
        """(B, 1 + EVENT_FEATURES, EVENT_BINS). The first row corrects the weights that the calibration has fitted."""
        fitted = context.sensor_features[:, None, :REGRESSION_BINS]
        fitted = pad(fitted, (0, EVENT_BINS - REGRESSION_BINS, 0, EVENT_FEATURES))
        return fitted + self.bin_weights + self.bin_weights_head(condition).view_as(fitted)


class FlowGenerator(nn.Module):
    """G: a U-Net from half to a sixteenth of the size."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_in = nn.Sequential(ConvReLU(EVENT_BINS + 4, _QUARTER, size=2, stride=2), ConvReLU(_QUARTER, _QUARTER))
        self.down = ConvReLU(_QUARTER, _EIGHTH, stride=2)
        self.film = FiLM(_EIGHTH, _CONDITION)
        self.fuse_state = ConvReLU(_EIGHTH + _HIDDEN + 2, _EIGHTH, size=1)
        self.bottleneck = nn.Sequential(
            ConvReLU(_EIGHTH, _SIXTEENTH, stride=2),
            Residual(_SIXTEENTH),
            ContextPool(_SIXTEENTH),
            Residual(_SIXTEENTH),
            Residual(_SIXTEENTH),
            nn.Conv2d(_SIXTEENTH, _EIGHTH, 1),
        )
        self.up = nn.Sequential(ConvReLU(_EIGHTH, _EIGHTH), Residual(_EIGHTH))
        self.flow_head = zero_initialised(nn.Conv2d(_EIGHTH, 2, 1))

    def forward(self, half: Tensor, hidden: Tensor, flow: Tensor, condition: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The motion within this step, at a quarter of the size, and the features at a quarter and an eighth.

        `hidden` and `flow` are R's from the last commit, at an eighth of the size.
        """
        quarter = self.conv_in(half)
        eighth = self.film(self.down(quarter), condition)
        flow = (flow / _TYPICAL_FLOW_PX).clamp(-_MAX_FLOW_INPUT, _MAX_FLOW_INPUT)
        flow = flow.to(eighth.dtype, memory_format=torch.channels_last)
        eighth = self.fuse_state(torch.cat([eighth, hidden, flow], dim=1))
        eighth = self.up(eighth + interpolate(self.bottleneck(eighth), scale_factor=2))
        motion = _GENERATOR_FLOW_SCALE * _as_flow(self.flow_head(eighth))
        return upsample(motion, 2), quarter, eighth


class RecurrentRefiner(nn.Module):
    """R: a smaller U-Net on top of G's features, with a ConvLSTM at an eighth of the size."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_in = nn.Conv2d(4, _QUARTER, 2, stride=2)
        self.encode = ConvReLU(_QUARTER, _QUARTER)
        self.down = ConvReLU(_QUARTER, _EIGHTH, stride=2)
        self.lstm = ConvLSTM(_EIGHTH, _HIDDEN)
        self.bottleneck = nn.Sequential(
            ConvReLU(_EIGHTH + _HIDDEN, _EIGHTH, size=1),
            Residual(_EIGHTH),
            nn.Conv2d(_EIGHTH, _QUARTER, 1),
        )
        self.film = FiLM(_QUARTER, _CONDITION)
        self.up = ConvReLU(_QUARTER, _QUARTER)
        self.flow_head = zero_initialised(nn.Conv2d(_QUARTER, 2, 1))

    def forward(
        self, half: Tensor, quarter: Tensor, eighth: Tensor, state: RecurrentState, condition: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The correction to G's flow and the features, both at a quarter, and the next hidden and cell state."""
        quarter = self.encode((quarter + self.conv_in(half)).relu_())
        recurrent, hidden, cell = self.lstm(eighth + self.down(quarter), state.hidden, state.cell)
        eighth = self.bottleneck(torch.cat([recurrent + eighth, hidden], dim=1))
        quarter = self.up(self.film(quarter + interpolate(eighth, scale_factor=2), condition))
        return _as_flow(self.flow_head(quarter)), quarter, hidden, cell


class BlendHead(nn.Module):
    """R's last stage. It works at half size, and gives BLEND_OUTPUTS numbers for each of a position's four pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_in = nn.Conv2d(4 + EVENT_FEATURES, _HALF, 2, stride=2, bias=False)
        self.project = nn.Conv2d(_QUARTER, _HALF, 1)
        self.body = nn.Sequential(ConvReLU(_HALF, _HALF), ConvReLU(_HALF, _HALF))
        self.conv_out = zero_initialised(nn.Conv2d(_HALF, 4 * BLEND_OUTPUTS, 1))

    def forward(self, full: Tensor, quarter: Tensor) -> Tensor:
        half = self.conv_in(full) + interpolate(self.project(quarter), scale_factor=2)
        return self.conv_out(half + self.body(half))


def padded_shape(height: int, width: int) -> tuple[int, int]:
    return height + -height % SIZE_MULTIPLE, width + -width % SIZE_MULTIPLE


def _time_features(ages: Tensor) -> Tensor:
    """(B, 3): the key-frame's age, the step's length, and whether a state has been committed since the key-frame."""
    age, length = ages.chunk(2, dim=1)
    return torch.cat([age.clamp(*_AGE_RANGE).log() / 2, length, (age > length).float()], dim=1)


def _as_flow(features: Tensor) -> Tensor:
    """Flow stays float32, whatever the precision of the convolutions."""
    return features.float().contiguous()
