"""`RestorationOps` as compiled loops, for batches of one. Each applies the same formulas to a row in one pass."""

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from evcolor_ros.core.image.colour import luma
from evcolor_ros.core.stream import Floats
from evcolor_ros.synthesis.cpu.backend import CompiledOps, as_plane, as_planes
from evcolor_ros.synthesis.cpu.kernels import pixel_shuffle_row, rgb_rows
from evcolor_ros.synthesis.cpu.layout import Features, as_features, store_pixel
from evcolor_ros.synthesis.cpu.parallel import for_each_row
from evcolor_ros.synthesis.cpu.scalar_math import INLINE
from evcolor_ros.synthesis.models.elementwise import log
from evcolor_ros.synthesis.restoration import formulas
from evcolor_ros.synthesis.restoration.deblur_network import DEBLUR_INPUTS, INSTANTS
from evcolor_ros.synthesis.restoration.formulas import compressed, deblur_change_input
from evcolor_ros.synthesis.restoration.pixel_ops import OUTPUTS, Observation, RestorationOps
from evcolor_ros.synthesis.restoration.reconstruction_network import RECONSTRUCTION_INPUTS
from evcolor_ros.synthesis.restoration.weights import RestorationNetworks
from evcolor_ros.torch_utils import fastest_precision

_INSTANTS = len(INSTANTS)


def accelerate(networks: RestorationNetworks) -> None:
    """Run the convolutions in the fastest precision, and the work around them as compiled loops."""
    precision = fastest_precision(torch.device("cpu"))
    networks.to(precision)
    for unet in (networks.reconstruction.unet, networks.deblur.unet):
        unet.ops = CompiledRestorationOps(precision)


class CompiledRestorationOps(CompiledOps, RestorationOps):
    def reconstruction_input(
        self, events: Tensor, traces: Tensor, picture: Tensor, log_error: Tensor, seen: Observation
    ) -> tuple[Tensor, Tensor]:
        out = self._features(RECONSTRUCTION_INPUTS, like=picture)
        change = torch.empty(picture.shape)
        planes = map(as_plane, (picture, log_error, *seen, change))
        _reconstruction_input(out.shape[2], as_planes(events), as_planes(traces), *planes, as_features(out))
        return out, change

    def reconstruction_output(
        self, outputs: Tensor, picture: Tensor, change: Tensor, warped: Tensor, seen: Observation
    ) -> tuple[Tensor, Tensor]:
        new_picture = torch.empty(picture.shape)
        log_error = torch.empty(picture.shape)
        planes = map(as_plane, (picture, change, warped, seen.luma, seen.weight, new_picture, log_error))
        _reconstruction_output(picture.shape[2], as_features(outputs), *planes)
        return new_picture, log_error

    def deblur_input(
        self, keyframe: Tensor, background: Tensor, log_changes: Tensor, elapsed: Tensor
    ) -> tuple[Tensor, Tensor]:
        out = self._features(DEBLUR_INPUTS, like=keyframe)
        log_sharpening = torch.empty(keyframe.shape)
        planes = map(as_plane, (keyframe, background, log_sharpening))
        _deblur_input(out.shape[2], as_planes(log_changes), np.float32(elapsed.item()), *planes, as_features(out))
        return out, log_sharpening

    def deblur_output(
        self, outputs: Tensor, keyframe: Tensor, warped: Tensor, background: Tensor, log_sharpening: Tensor
    ) -> tuple[Tensor, Tensor]:
        sharp = torch.empty(keyframe.shape)
        log_error = torch.empty(log_sharpening.shape)
        pictures = map(as_planes, (keyframe, warped, background, sharp))
        _deblur_output(sharp.shape[2], as_features(outputs), *pictures, as_plane(log_sharpening), as_plane(log_error))
        return sharp, log_error


def _reconstruction_input_row(
    y: int,
    events: Floats,
    traces: Floats,
    picture: Floats,
    log_error: Floats,
    seen: Floats,
    weight: Floats,
    clipped: Floats,
    change: Floats,
    out: Features,
) -> None:
    width = picture.shape[1]
    counts = np.empty((len(events) + len(traces), width), np.float32)
    for index in range(len(counts)):
        source = events[index, y] if index < len(events) else traces[index - len(events), y]
        for x in range(width):
            counts[index, x] = compressed(source[x])
    for x in range(width):
        change[y, x] = formulas.integrated_change(picture[y, x], events[0, y, x] + events[1, y, x] + events[2, y, x])
    row = out[y]
    for x in range(width):
        # A tuple's length is known when compiling, which lets the stores be vectorised.
        of_events = counts[0, x], counts[1, x], counts[2, x]
        of_traces = counts[3, x], counts[4, x], counts[5, x], counts[6, x], counts[7, x], counts[8, x]
        observation = seen[y, x], weight[y, x], clipped[y, x]
        of_pictures = formulas.reconstruction_input(picture[y, x], log_error[y, x], change[y, x], *observation)
        store_pixel(row, x, of_events + of_traces + of_pictures)


def _reconstruction_output_row(
    y: int,
    outputs: Features,
    picture: Floats,
    change: Floats,
    warped: Floats,
    seen: Floats,
    weight: Floats,
    new_picture: Floats,
    log_error: Floats,
) -> None:
    values = pixel_shuffle_row(y, outputs, picture.shape[1], OUTPUTS)
    for x in range(picture.shape[1]):
        new_picture[y, x], log_error[y, x] = formulas.reconstruction_output(
            _at(values, x), picture[y, x], change[y, x], warped[y, x], seen[y, x], weight[y, x]
        )


def _deblur_input_row(
    y: int,
    log_changes: Floats,
    elapsed: np.float32,
    keyframe: Floats,
    background: Floats,
    log_sharpening: Floats,
    out: Features,
) -> None:
    width = keyframe.shape[1]
    for x in range(width):
        total = np.float32(0)
        for index in range(1, _INSTANTS):
            total += formulas.earlier_brightness(log_changes[index, y, x])
        log_sharpening[y, x] = -log(total / np.float32(_INSTANTS - 1))
    changes = np.empty((_INSTANTS, width), np.float32)
    for index in range(_INSTANTS):
        for x in range(width):
            changes[index, x] = deblur_change_input(log_changes[index, y, x], log_sharpening[y, x])
    row = out[y]
    for x in range(width):
        early = changes[0, x], changes[1, x], changes[2, x], changes[3, x]
        late = changes[4, x], changes[5, x], changes[6, x]
        pictures = formulas.deblur_input(keyframe[y, x], background[y, x], log_sharpening[y, x], elapsed)
        store_pixel(row, x, early + late + pictures)


def _deblur_output_row(
    y: int,
    outputs: Features,
    keyframe: Floats,
    warped: Floats,
    background: Floats,
    sharp: Floats,
    log_sharpening: Floats,
    log_error: Floats,
) -> None:
    width = keyframe.shape[2]
    values = pixel_shuffle_row(y, outputs, width, OUTPUTS)
    lumas = _luma_row(keyframe, y), _luma_row(warped, y), _luma_row(background, y)
    sharp_luma = np.empty(width, np.float32)
    for x in range(width):
        sharp_luma[x], log_error[y, x] = formulas.deblur_output(
            _at(values, x), lumas[0][x], lumas[1][x], lumas[2][x], log_sharpening[y, x]
        )
    for channel in range(len(sharp)):
        for x in range(width):
            candidates = warped[channel, y, x], warped[channel, y, x], background[channel, y, x]
            sharp[channel, y, x] = formulas.deblur_blend(_at(values, x), *candidates)
    blend_luma = _luma_row(sharp, y)
    for channel in range(len(sharp)):
        for x in range(width):
            sharp[channel, y, x] = formulas.with_hue(sharp_luma[x], sharp[channel, y, x], blend_luma[x])


@register_jitable(**INLINE)
def _at(values: Floats, x: int) -> tuple[np.float32, ...]:
    return values[0, x], values[1, x], values[2, x], values[3, x], values[4, x]


@register_jitable(**INLINE)
def _luma_row(image: Floats, y: int) -> Floats:
    red, green, blue = rgb_rows(image, y)
    row = np.empty(len(red), np.float32)
    for x in range(len(row)):
        row[x] = luma(red[x], green[x], blue[x])
    return row


_reconstruction_input = for_each_row(_reconstruction_input_row)
_reconstruction_output = for_each_row(_reconstruction_output_row)
_deblur_input = for_each_row(_deblur_input_row)
_deblur_output = for_each_row(_deblur_output_row)
