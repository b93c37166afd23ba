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

from evcolor_ros.synthesis.calibration.threshold import TRAITS
from evcolor_ros.synthesis.events.representation import LINEAR, PLANES
from evcolor_ros.synthesis.fusion import per_pixel
from evcolor_ros.synthesis.models.base import KeyframeContext, Method, rough_log_error
from evcolor_ros.synthesis.models.blocks import (
    Conv,
    ConvLstm,
    Modulation,
    Residual,
    Surroundings,
    conv_relu,
    separate,
    unfold,
    zeroed,
)
from evcolor_ros.synthesis.models.image_ops import BLACK_LEVEL, WHITE_LEVEL, enlarge, luma, shrink, warp

ALIGNMENT = 16
"""Each side of a picture must be a multiple of this."""

_FINE, _QUARTER, _EIGHTH, _SIXTEENTH, _HIDDEN, _CONTEXT = 16, 32, 48, 80, 32, 64
_MIXES = 5


class RecurrentState(NamedTuple):
    """R's state. It starts blank at each key-frame."""

    flow: Tensor
    """Where each pixel was in the key-frame: at quarter size, in full-size pixels."""
    hidden: Tensor
    cell: Tensor


class Step(NamedTuple):
    """One step of G and R, short of the full-size picture that a commit does not need."""

    memory: RecurrentState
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
        self.painter = BlendHead()
        self.refines = True
        """False shows what G does alone."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blank(self, key: Tensor) -> RecurrentState:
        batch, _, height, width = key.shape
        state = key.new_zeros(batch, height // 8, width // 8, _HIDDEN, dtype=self.painter.stem.precision).permute(
            0, 3, 1, 2
        )
        return RecurrentState(key.new_zeros(batch, 2, height // 4, width // 4), state, state)

    def flow(self, step: Step) -> Tensor:
        return step.memory.flow

    def step(self, anchor: KeyframeContext, counts: Tensor, ages: Tensor, memory: RecurrentState) -> Step:
        age, length = ages.chunk(2, dim=1)
        context = self.context(torch.cat([anchor.traits, age.clamp(0.02, 8.0).log() / 2, length, (age > 1).float()], 1))

        # At full size, only a few weighted sums of the planes are kept. The first is the change in log brightness.
        fitted = pad(anchor.traits[:, None, :LINEAR], (0, PLANES - LINEAR, 0, _MIXES - 1))
        weights = fitted + self.weights + self.weights_head(context).view_as(fitted)
        mixes = per_pixel(_mixes, counts, weights.view(-1, _MIXES * PLANES, 1, 1), anchor.worth, anchor.log_key)
        change = mixes[:, :1]

        half_change = shrink(change)
        draft_flow, quarter, eighth = self.generator(anchor, shrink(counts), half_change, memory, context)
        if not self.refines:
            return Step(memory._replace(flow=draft_flow), draft_flow, quarter, mixes[:, 1:], change)
        memory, features = self.refiner(anchor, half_change, draft_flow, quarter, eighth, memory, context)
        return Step(memory, draft_flow, features, mixes[:, 1:], change)

    def paint(self, anchor: KeyframeContext, step: Step) -> tuple[Tensor, Tensor]:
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
        self, anchor: KeyframeContext, counts: Tensor, change: Tensor, memory: RecurrentState, context: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        key = anchor.half_key
        seen = self.stem[0](counts, anchor.half_worth, key, _moved(key, memory.flow), change, through=_generator_sees)
        quarter = self.stem[1](seen)
        eighth = self.tune(self.down(quarter), context)
        eighth = self.recall(eighth, memory.hidden, per_pixel(_recalled, shrink(memory.flow), interleaved=eighth.dtype))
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
        anchor: KeyframeContext,
        change: Tensor,
        flow: Tensor,
        quarter: Tensor,
        eighth: Tensor,
        memory: RecurrentState,
        context: Tensor,
    ) -> tuple[RecurrentState, Tensor]:
        key = anchor.half_key
        seen = self.stem(key, _moved(key, flow), anchor.half_backdrop, change, through=_refiner_sees)
        quarter = self.look((quarter + seen).relu_())
        mixed, hidden, cell = self.lstm(eighth + self.down(quarter), memory.hidden, memory.cell)
        lifted = interpolate(self.lift(torch.cat([mixed + eighth, hidden], dim=1)), scale_factor=2)
        features = self.up(self.tune(quarter + lifted, context))
        return RecurrentState(flow + separate(self.flow_head(features)), hidden, cell), features


class BlendHead(nn.Module):
    """R's full-size stage: blends the candidates for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Conv(3 + _MIXES, _FINE, 2, 2, bias=False)
        self.lift = Conv(_QUARTER, _FINE, 1)
        self.body = nn.Sequential(conv_relu(_FINE, _FINE), conv_relu(_FINE, _FINE))
        self.choices_head = zeroed(Conv(_FINE, 6 * 4, 1))

    def forward(self, anchor: KeyframeContext, step: Step) -> tuple[Tensor, Tensor]:
        moved = warp(anchor.key, step.memory.flow)
        seen = self.stem(moved, anchor.log_key, anchor.log_backdrop, step.change, step.mixes, through=_painter_sees)
        seen = interpolate(self.lift(step.features), scale_factor=2).add_(seen)
        choices = unfold(self.choices_head(seen + self.body(seen)))
        painted = per_pixel(_blend, choices, anchor.key, moved, anchor.backdrop, anchor.log_key, step.change)
        return painted[:, :-1], painted[:, -1:]


# The formulas for single pixels. `key`, `moved` and `backdrop` are log lumas, except where they are pictures.


def _mixes(counts: Tensor, weights: Tensor, worth: Tensor, key: Tensor) -> list[Tensor]:
    first, *rest = (worth * (counts * row).sum(1, keepdim=True) for row in weights.split(PLANES, dim=1))
    return [_within_range(key + first) - key, *rest]


def _generator_sees(counts: Tensor, worth: Tensor, key: Tensor, moved: Tensor, change: Tensor) -> list[Tensor]:
    return [(counts * worth).clamp(-5, 5), _centred(key), moved - key, change, change - (moved - key)]


def _recalled(flow: Tensor) -> list[Tensor]:
    return [(flow / 16).clamp(-4, 4)]


def _refiner_sees(key: Tensor, moved: Tensor, backdrop: Tensor, change: Tensor) -> list[Tensor]:
    return [moved - key, moved - key - change, backdrop - key, backdrop - key - change]


def _painter_sees(picture: Tensor, key: Tensor, backdrop: Tensor, change: Tensor, mixes: Tensor) -> list[Tensor]:
    return [_centred(key), 3 * (luma(picture).log() - key), 3 * (backdrop - key), 3 * change, mixes.clamp(-4, 4)]


def _blend(choices: Tensor, held: Tensor, moved: Tensor, backdrop: Tensor, key: Tensor, change: Tensor) -> list[Tensor]:
    """Three pictures and the events, into the picture and its log error."""
    *shares, gain, log_error = choices.split(1, dim=1)
    to_moved, to_backdrop, to_events, saturation = ((2 * share).sigmoid() for share in shares)
    blend = held.lerp(moved, to_moved).lerp(backdrop, to_backdrop * to_backdrop)
    blend_luma = luma(blend)
    light = _within_range(blend_luma.log().lerp(key + change, to_events) + 0.5 * gain).exp()
    if blend.shape[1] == 3:
        # The factor lets colour stay whole without the sigmoid having to saturate.
        light = light + (blend - blend_luma) * ((2.2 * saturation).clamp(max=1.0) * light / blend_luma)
    return [light, log_error - 4]


def _moved(half: Tensor, flow: Tensor) -> Tensor:
    return warp(half, flow.detach(), 1 / 2)


def _centred(log_light: Tensor) -> Tensor:
    return log_light + 1.2


def _within_range(log_light: Tensor) -> Tensor:
    return log_light.clamp(math.log(BLACK_LEVEL) - 0.2, math.log(WHITE_LEVEL) + 0.2)
