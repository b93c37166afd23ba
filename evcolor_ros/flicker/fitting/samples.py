"""What the timing estimator learns from: groups of pixels that share a colour, real or simulated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evcolor_ros.core.errors import require
from evcolor_ros.core.image.colour import to_linear, to_srgb
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.flicker.estimators.conditions import MAX_AMBIENT, Conditions
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.fitting.base import TOO_FEW_COLOURS, LabelledScene, ProgressCallback, ignore_progress
from evcolor_ros.flicker.fitting.rig_model import RigModel
from evcolor_ros.flicker.rig import SATURATED, Rig

GROUPS = 64
"""The colours in one sample scene."""
MEMBERS = 8
"""The pixels of one colour."""
MIN_JITTER_MS = 0.03
"""How exactly the tracker places each step of even the steadiest light."""

_PHASE_SHIFTS = 12  # How many times the real cycles are cut with another phase error.
_SCENES_PER_SHIFT = 16
_REAL_PHASE_ERROR_MS = 0.3
_COLOUR_LEVELS = 24  # Pixels count as one colour if they agree at this many levels per channel.


class Samples(NamedTuple):
    features: Floats
    """With shape (scenes, GROUPS, MEMBERS, steps * PER_STEP)."""
    colours: Floats
    """sRGB, with shape (scenes, GROUPS, MEMBERS, 3)."""
    conditions: Floats
    """One `Conditions` for each scene."""


def simulated_samples(
    draw_rig: Callable[[Generator], RigModel],
    scenes: int,
    jitter_ms: float,
    random: Generator,
    progress: ProgressCallback = ignore_progress,
) -> Samples:
    """Random scenes under random conditions, less those that swamp the readout."""
    rows = []
    for index in range(scenes):
        progress(index / scenes)
        rig_model = draw_rig(random)
        colours = _random_palette(random)[:, None].repeat(MEMBERS, axis=1)
        conditions = _random_conditions(rig_model, random)
        values, busy = rig_model.simulate(colours, conditions, random, jitter_ms, randomise=True)
        if busy.max() < SATURATED + 0.1:
            rows.append((values.reshape(GROUPS, MEMBERS, -1), colours, conditions))
    return _stacked(rows)


def real_samples(
    scenes: Sequence[LabelledScene], conditions: Sequence[Conditions], rig: Rig, random: Generator
) -> Samples:
    """The rig's own pixels, with the phase errors that the tracker can make. `conditions` are those of each scene."""
    rows = []
    for index in range(max(_PHASE_SHIFTS, len(scenes))):
        visit, scene_index = divmod(index, len(scenes))
        scene = scenes[scene_index]
        cycle = scene.cycles[-1 - visit % len(scene.cycles)]
        shift_ms = random.normal(0, _REAL_PHASE_ERROR_MS)
        shifted = replace(cycle, starts=cycle.starts - round(shift_ms * MILLISECOND))
        features = features_of(shifted, rig.size, rig.readout_rate).values.reshape(scene.known.size, -1)
        unshifted = conditions[scene_index]
        label = unshifted._replace(phase_error_ms=unshifted.phase_error_ms + shift_ms)
        groups = same_colour_groups(scene, _SCENES_PER_SHIFT * GROUPS, MEMBERS, random)
        for pixels in groups.reshape(-1, GROUPS, MEMBERS):
            rows.append((features[pixels], scene.colours.reshape(-1, 3)[pixels], label))
    return _stacked(rows)


def same_colour_groups(scene: LabelledScene, groups: int, members: int, random: Generator) -> NDArray[np.intp]:
    """Flat indices of known pixels, (groups, members). A rare colour is drawn as often as a common one."""
    pixels = np.flatnonzero(scene.known)
    levels = (scene.colours.reshape(-1, 3)[pixels] * _COLOUR_LEVELS).astype(int).clip(0, _COLOUR_LEVELS - 1)
    codes = levels @ [_COLOUR_LEVELS**2, _COLOUR_LEVELS, 1]
    order = codes.argsort(kind="stable")
    _, firsts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    usable = np.flatnonzero(counts >= MEMBERS)
    require(len(usable) >= 4, TOO_FEW_COLOURS)
    chosen = np.resize(random.permutation(usable), groups)[:, None]
    return pixels[order[firsts[chosen] + random.integers(counts[chosen], size=(groups, members))]]


def _stacked(rows: Sequence[tuple[Floats, Floats, Conditions]]) -> Samples:
    return Samples(*(np.array(field, np.float32) for field in zip(*rows, strict=True)))


def _random_conditions(rig_model: RigModel, random: Generator) -> Conditions:
    """Mostly near those of the calibration, so that the estimator assumes them where a scene leaves doubt."""
    is_same_room = random.random() < 0.25
    has_other_biases = random.random() < 0.3
    return Conditions(
        ambient=rig_model.ambient if is_same_room else 1.2 * MAX_AMBIENT * random.random() ** 1.7,
        log_threshold_ratio=float(np.clip(random.normal(0, 0.35 if has_other_biases else 0.015), -0.6, 0.6)),
        phase_error_ms=random.normal(0, 0.4),
        red_tint=random.normal(0, 0.3),
        blue_tint=random.normal(0, 0.45),
    )


def _random_palette(random: Generator) -> Floats:
    """sRGB, (GROUPS, 3). Scenes run from every colour at once to shades of one, and from dim to brighter than white."""
    vivid = random.uniform(-0.05, 1.05, (GROUPS, 3))
    muted = random.uniform(0, 1.05, (GROUPS, 1)) + (vivid - 0.5) * random.uniform(0, 0.7, (GROUPS, 1))
    linear = to_linear(np.where(random.random((GROUPS, 1)) < 0.5, vivid, muted).clip(0, 1.05))
    if random.random() < 0.5:
        hue = random.random(3) ** 2
        shades = linear.mean(1, keepdims=True) * hue / hue.max()
        linear = linear + random.uniform(0.3, 0.9) * (shades - linear)
    if random.random() < 0.3:
        linear = linear * np.exp(random.uniform(-1, 1))
    return to_srgb(linear)
