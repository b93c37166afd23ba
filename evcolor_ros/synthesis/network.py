"""The generator G and the recurrent refiner R.

They correct physics instead of painting a picture. G says where each pixel was in the key-frame. R
remembers the way there, sharpens that answer, and then chooses for each pixel between the moved
key-frame, the unmoved one, the backdrop and plain integration of the events. Both see luma alone;
colour is carried along, so one set of weights serves grey and colour cameras.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from evcolor_ros.core.tensors import halve
from evcolor_ros.synthesis.calibration import TRAITS
from evcolor_ros.synthesis.layers import (
    Conv,
    ConvLstm,
    Modulation,
    Residual,
    Surroundings,
    conv_relu,
    like,
    separate,
    unfold,
    zeroed,
)
from evcolor_ros.synthesis.light import BLACK_LEVEL, WHITE_LEVEL, enlarge, luma, warp
from evcolor_ros.synthesis.method import Anchor, Method, rough_log_error
from evcolor_ros.synthesis.windows import LINEAR, PLANES

ALIGNMENT = 16
"""Each side of a picture must be a multiple of this."""

_FINE, _QUARTER, _EIGHTH, _SIXTEENTH, _HIDDEN, _CONTEXT = 16, 32, 48, 80, 32, 64
_MIXES = 5


class Memory(NamedTuple):
    """R's state. It starts blank at each key-frame."""

    flow: Tensor
    """Where each pixel was in the key-frame: at quarter size, in full-size pixels."""
    hidden: Tensor
    cell: Tensor


class Step(NamedTuple):
    """One step of G and R, short of the full-size picture that a commit does not need."""

    memory: Memory
    draft_flow: Tensor
    features: Tensor
    mixes: Tensor
    change: Tensor


class Network(Method):
    ignores_noise = True

    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Linear(TRAITS + 3, _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _CONTEXT), nn.SiLU()
        )
        self.weights_head = zeroed(nn.Linear(_CONTEXT, _MIXES * PLANES))
        self.weights = nn.Parameter(torch.randn(_MIXES, PLANES) * 0.4 * (torch.arange(_MIXES) > 0)[:, None])
        self.generator = Generator()
        self.refiner = Refiner()
        self.painter = Painter()
        self.refines = True
        """False shows what G does alone."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blank(self, key: Tensor) -> Memory:
        batch, _, height, width = key.shape
        state = key.new_zeros(batch, height // 8, width // 8, _HIDDEN, dtype=self.painter.stem.precision).permute(
            0, 3, 1, 2
        )
        return Memory(key.new_zeros(batch, 2, height // 4, width // 4), state, state)

    def flow(self, step: Step) -> Tensor:
        return step.memory.flow

    def step(self, anchor: Anchor, counts: Tensor, ages: Tensor, memory: Memory) -> Step:
        age, length = ages.chunk(2, dim=1)
        context = self.context(torch.cat([anchor.traits, age.clamp(0.02, 8.0).log() / 2, length, (age > 1).float()], 1))

        # At full size, only a few weighted sums of the planes are kept. The first is the change in log brightness.
        fitted = pad(anchor.traits[:, None, :LINEAR], (0, PLANES - LINEAR, 0, _MIXES - 1))
        weights = fitted + self.weights + self.weights_head(context).view_as(fitted)
        mixes = _mix(weights, counts).mul_(anchor.worth)
        change = _within_range(anchor.log_key + mixes[:, :1]) - anchor.log_key

        events, half_change = halve(counts).mul_(anchor.half_worth).clamp_(-5, 5), halve(change)
        draft_flow, quarter, eighth = self.generator(anchor, events, half_change, memory, context)
        if not self.refines:
            return Step(memory._replace(flow=draft_flow), draft_flow, quarter, mixes[:, 1:], change)
        memory, features = self.refiner(anchor, half_change, draft_flow, quarter, eighth, memory, context)
        return Step(memory, draft_flow, features, mixes[:, 1:], change)

    def paint(self, anchor: Anchor, step: Step) -> tuple[Tensor, Tensor]:
        if not self.refines:
            return warp(anchor.key, step.draft_flow), rough_log_error(step.change)
        return self.painter.forward(anchor, step)


class Generator(nn.Module):
    """A U-Net that finds the motion within this step and chains it to the motion before."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.ModuleList([conv_relu(PLANES + 4, _QUARTER, size=2, stride=2), conv_relu(_QUARTER, _QUARTER)])
        self.down = conv_relu(_QUARTER, _EIGHTH, stride=2)
        self.tune = Modulation(_EIGHTH, _CONTEXT)
        self.recall = conv_relu(_EIGHTH + _HIDDEN + 2, _EIGHTH, size=1)
        self.wide = nn.Sequential(
            conv_relu(_EIGHTH, _SIXTEENTH, stride=2),
            Residual(_SIXTEENTH),
            Surroundings(_SIXTEENTH),
            Residual(_SIXTEENTH),
            Residual(_SIXTEENTH),
            Conv(_SIXTEENTH, _EIGHTH, 1),
        )
        self.up = nn.Sequential(conv_relu(_EIGHTH, _EIGHTH), Residual(_EIGHTH))
        self.flow_head = zeroed(Conv(_EIGHTH, 2, 1))

    def forward(
        self, anchor: Anchor, events: Tensor, change: Tensor, memory: Memory, context: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        key = anchor.half[:, :1]
        carried = _moved(key, memory.flow) - key
        quarter = self.stem[1](self.stem[0](events, _centred(key), carried, change, change - carried))
        eighth = self.tune(self.down(quarter), context)
        eighth = self.recall(eighth, memory.hidden, like(eighth.dtype, (halve(memory.flow) / 16).clamp(-4, 4)))
        eighth = self.up(eighth + interpolate(self.wide(eighth), scale_factor=2))
        motion = enlarge(4 * separate(self.flow_head(eighth)), 2)
        return motion + warp(memory.flow, motion.detach(), 1 / 4), quarter, eighth


class Refiner(nn.Module):
    """Compares G's draft with the events, through a ConvLSTM, and corrects the motion."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Conv(4, _QUARTER, 2, 2)
        self.look = conv_relu(_QUARTER, _QUARTER)
        self.down = conv_relu(_QUARTER, _EIGHTH, stride=2)
        self.lstm = ConvLstm(_EIGHTH, _HIDDEN)
        self.lift = nn.Sequential(
            conv_relu(_EIGHTH + _HIDDEN, _EIGHTH, size=1), Residual(_EIGHTH), Conv(_EIGHTH, _QUARTER, 1)
        )
        self.tune = Modulation(_QUARTER, _CONTEXT)
        self.up = conv_relu(_QUARTER, _QUARTER)
        self.flow_head = zeroed(Conv(_QUARTER, 2, 1))

    def forward(
        self,
        anchor: Anchor,
        change: Tensor,
        flow: Tensor,
        quarter: Tensor,
        eighth: Tensor,
        memory: Memory,
        context: Tensor,
    ) -> tuple[Memory, Tensor]:
        key = anchor.half[:, :1]
        draft, behind = _moved(key, flow.detach()) - key, anchor.half[:, 1:] - key
        quarter = self.look((quarter + self.stem(draft, draft - change, behind, behind - change)).relu_())
        mixed, hidden, cell = self.lstm(eighth + self.down(quarter), memory.hidden, memory.cell)
        lifted = interpolate(self.lift(torch.cat([mixed + eighth, hidden], dim=1)), scale_factor=2)
        features = self.up(self.tune(quarter + lifted, context))
        return Memory(flow + separate(self.flow_head(features)), hidden, cell), features


class Painter(nn.Module):
    """R's full-size stage: blends the candidates for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Conv(3 + _MIXES, _FINE, 2, 2, bias=False)
        self.lift = Conv(_QUARTER, _FINE, 1)
        self.body = nn.Sequential(conv_relu(_FINE, _FINE), conv_relu(_FINE, _FINE))
        self.choices_head = zeroed(Conv(_FINE, 6 * 4, 1))

    def forward(self, anchor: Anchor, step: Step) -> tuple[Tensor, Tensor]:
        key = anchor.log_key
        moved = warp(anchor.key, step.memory.flow)
        changes = luma(moved).log() - key, anchor.log_backdrop - key, step.change
        seen = self.stem(_centred(key), *(3 * change for change in changes), step.mixes.clamp(-4, 4))
        seen = interpolate(self.lift(step.features), scale_factor=2).add_(seen)
        choices = unfold(self.choices_head(seen + self.body(seen)))
        to_moved, to_backdrop, to_events, saturation = (2 * choices[:, :4]).sigmoid_().chunk(4, dim=1)
        gain, log_error = choices[:, 4:5], choices[:, 5:]

        blend = anchor.key.lerp(moved, to_moved).lerp_(anchor.backdrop, to_backdrop.square())
        blend_luma = luma(blend)
        light = _within_range(blend_luma.log().lerp(key + step.change, to_events).add_(gain, alpha=0.5)).exp_()
        if blend.shape[1] == 3:
            # The factor lets colour stay whole without the sigmoid having to saturate.
            colour = (2.2 * saturation).clamp_(max=1.0) * light / blend_luma
            light = light.addcmul(blend - blend_luma, colour)
        return light, log_error - 4


def _mix(weights: Tensor, planes: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # Fused, this beats so thin a matrix product on a GPU.
        return (weights[..., None, None] * planes[:, None]).sum(2)
    return (weights @ planes.flatten(2)).unflatten(2, planes.shape[2:])


def _moved(half: Tensor, flow: Tensor) -> Tensor:
    return warp(half, flow.detach(), 1 / 2)


def _centred(log_light: Tensor) -> Tensor:
    return log_light + 1.2


def _within_range(log_light: Tensor) -> Tensor:
    return log_light.clamp(math.log(BLACK_LEVEL) - 0.2, math.log(WHITE_LEVEL) + 0.2)
