"""What the timing estimator learns from: groups of pixels that share a colour, real or simulated."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.estimators.conditions import MAX_AMBIENT, Conditions
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.fitting.base import TOO_FEW_COLOURS, LabelledScene, ProgressCallback, ignore_progress
from evcolor_ros.flicker.fitting.palettes import random_palette
from evcolor_ros.flicker.fitting.rig_model import RigModel
from evcolor_ros.flicker.motion import Motion, align_steps
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.phase_search import max_phase_error_ms

GROUPS = 64
"""The colours in one sample scene."""
MEMBERS = 8
"""The pixels of one colour."""
MIN_JITTER_MS = 0.03
"""How exactly the tracker places each step of even the steadiest light."""
TRACKED_PHASE_ERROR_MS = 0.35
"""How far the tracker's phase varies with the scene. The condition estimator learns to measure this."""
CORRECTED_PHASE_ERROR_MS = 0.07
"""What is left of that when the colour is estimated."""

_SENSOR_ROWS = 64
_COLOUR_LEVELS = 24  # Real pixels count as one colour if they agree at this many levels per channel.
_REAL_CUTS = 12  # How many times the real cycles are cut, each with another phase error.
_REAL_GROUPS_PER_CUT = 768
_MATCH_NOISE = 0.05  # In sRGB. A wanted colour is matched by any of the real ones near it.

# The shares of the simulated scenes that have each of these.
_SAME_ROOM_SHARE = 0.5
_OTHER_BIASES_SHARE = 0.4
_MAINS_SHARE = 0.08
_STEADY_LIGHT_SHARE = 0.35
_MAX_STEADY_LIGHT_AREA = 0.35
_STEADY_LIGHT_RANGE = (0.15, 20)  # As a share of the RGB light's white.
_SPEED_RANGE = (0.3, 8)  # In pixels for each period.
_FLOW_ERROR = 0.1  # As a share of the speed.

SampleScene = tuple[Floats, Floats, Conditions, NDArray[np.bool_]]
"""One scene of `Samples`."""


class Samples(NamedTuple):
    features: Floats
    """With shape (scenes, GROUPS, MEMBERS, steps * PER_STEP)."""
    colours: Floats
    """sRGB, with shape (scenes, GROUPS, MEMBERS, 3)."""
    conditions: Floats
    """One `Conditions` for each scene."""
    has_steady_light: Floats
    """(scenes, GROUPS): 1 where a lamp or the sun drowns the flicker."""

    @classmethod
    def stack(cls, scenes: Sequence[SampleScene]) -> "Samples":
        features, colours, conditions, has_steady_light = (np.array(x, np.float32) for x in zip(*scenes, strict=True))
        return cls(features.reshape(*colours.shape[:3], -1), colours, conditions, has_steady_light)

    def where(self, chosen: NDArray[np.bool_]) -> "Samples":
        return Samples(*(field[chosen] for field in self))


class ShuffledLayout:
    """Spreads groups of pixels over a simulated sensor, so that no colour has a place of its own in the readout."""

    def __init__(self, groups: int, members: int, random: Generator) -> None:
        self._sources = random.permutation(groups * members).reshape(_SENSOR_ROWS, -1)
        self._places = self._sources.argsort(axis=None).reshape(groups, members)

    def scatter(self, grouped: Floats) -> Floats:
        """From (groups, members, ...) to (height, width, ...)."""
        return grouped.reshape(-1, *grouped.shape[2:])[self._sources]

    def gather(self, image: Floats) -> Floats:
        return image.reshape(-1, *image.shape[2:])[self._places]


def still_samples(
    draw_rig: Callable[[Generator], RigModel],
    scenes: int,
    jitter_ms: float,
    random: Generator,
    progress: ProgressCallback = ignore_progress,
) -> tuple[Samples, Samples]:
    """Simulated scenes under random conditions, with the phase as tracked and as corrected."""
    tracked: list[SampleScene] = []
    corrected: list[SampleScene] = []
    for index in range(scenes):
        progress(index / scenes)
        rig_model = draw_rig(random)
        colours = random_palette(GROUPS, random)[:, None].repeat(MEMBERS, axis=1)
        has_other_biases = random.random() < _OTHER_BIASES_SHARE
        conditions = _random_conditions(rig_model, has_other_biases, random)
        steady_light = _random_steady_light(random)
        mains_depth = random.random() if random.random() < _MAINS_SHARE else 0.0

        layout = ShuffledLayout(GROUPS, MEMBERS, random)
        steady_image = layout.scatter(steady_light[:, None].repeat(MEMBERS, axis=1))
        recorded = rig_model.record(layout.scatter(colours), conditions, random, steady_image, mains_depth)
        jitter = random.normal(0, jitter_ms, len(rig_model.pattern) + 1)
        lag_ms = min(recorded.onset_lag_ms() * random.uniform(0, 1.2), max_phase_error_ms(rig_model.pattern))
        conditions = conditions._replace(phase_error_ms=conditions.phase_error_ms - lag_ms)
        features = recorded.features(conditions.phase_error_ms + jitter)
        tracked.append((layout.gather(features.values), colours, conditions, steady_light > 0))
        if not has_other_biases or len(corrected) == 0:
            features = recorded.features(random.normal(0, CORRECTED_PHASE_ERROR_MS) + jitter)
            corrected.append((layout.gather(features.values), colours, conditions, steady_light > 0))
    return Samples.stack(tracked), Samples.stack(corrected)


def moving_samples(
    draw_rig: Callable[[Generator], RigModel],
    scenes: int,
    jitter_ms: float,
    random: Generator,
    progress: ProgressCallback = ignore_progress,
) -> tuple[Samples, Samples]:
    """The same for textures that slide along the sensor's rows, with their steps aligned. A group is part of a row."""
    tracked: list[SampleScene] = []
    corrected: list[SampleScene] = []
    middle = slice(MEMBERS // 2, MEMBERS // 2 + MEMBERS)  # The alignment needs a margin.
    for index in range(scenes):
        progress(index / scenes)
        rig_model = draw_rig(random)
        surfaces = _random_textures(2 * MEMBERS, random)
        conditions = _random_conditions(rig_model, False, random)
        steady_light = _random_steady_light(random)
        speed = _log_uniform(_SPEED_RANGE, 1, random).item()
        recorded = rig_model.record(surfaces, conditions, random, steady_light[:, None], speed=speed)

        flow = np.zeros((*surfaces.shape[:2], 2), np.float32)
        flow[..., 0] = speed * random.normal(1, _FLOW_ERROR, (GROUPS, 1))
        motion = Motion(flow, np.ones(surfaces.shape[:2], bool))
        jitter = random.normal(0, jitter_ms, len(rig_model.pattern) + 1)
        small_error_ms = random.normal(0, CORRECTED_PHASE_ERROR_MS)
        for rows, error_ms in ((tracked, conditions.phase_error_ms), (corrected, small_error_ms)):
            aligned = align_steps(recorded.features(error_ms + jitter), recorded.cycle, motion)
            rows.append((aligned.values[:, middle], surfaces[:, middle], conditions, steady_light > 0))
    return Samples.stack(tracked), Samples.stack(corrected)


def real_samples(
    scenes: Sequence[LabelledScene],
    conditions: Sequence[Conditions],
    rig: Rig,
    like: Samples,
    phase_error_ms: float,
    random: Generator,
) -> Samples:
    """The rig's own pixels, chosen to resemble the colours of `like`, group by group. So both follow one prior.

    `conditions` are those of each of the `scenes`.
    """
    cuts = max(_REAL_CUTS, len(scenes))
    rows = {}
    for cut in range(cuts):
        visit, scene_index = divmod(cut, len(scenes))
        scene = scenes[scene_index]
        error_ms = random.normal(0, phase_error_ms)
        cycle = scene.cycles[-1 - visit % len(scene.cycles)].delayed(-error_ms)
        features = features_of(cycle, rig.size, rig.readout_rate).values.reshape(scene.known.size, -1)
        colours = scene.colours.reshape(-1, 3)
        label = conditions[scene_index]._replace(phase_error_ms=error_ms)

        groups = same_colour_groups(scene, _REAL_GROUPS_PER_CUT, MEMBERS, random)
        tie_breaker = random.normal(0, 0.003, (len(groups), 3))
        tree = KDTree(colours[groups[:, 0]] + tie_breaker)
        for index in range(cut, len(like.colours), cuts):
            _, nearest = tree.query(random.normal(like.colours[index, :, 0], _MATCH_NOISE))
            rows[index] = (features[groups[nearest]], colours[groups[nearest]], label, np.zeros(GROUPS, bool))
    return Samples.stack([rows[index] for index in sorted(rows)])


def same_colour_groups(scene: LabelledScene, groups: int, members: int, random: Generator) -> NDArray[np.intp]:
    """Flat indices of known pixels, (groups, members). A rare colour is drawn as often as a common one."""
    pixels = np.flatnonzero(scene.known)
    levels = (scene.colours.reshape(-1, 3)[pixels] * _COLOUR_LEVELS).astype(int).clip(0, _COLOUR_LEVELS - 1)
    codes = (levels @ [_COLOUR_LEVELS**2, _COLOUR_LEVELS, 1]).astype(np.uint16)
    order = codes.argsort(kind="stable")
    _, firsts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    usable = np.flatnonzero(counts >= MEMBERS)
    require(len(usable) >= 4, TOO_FEW_COLOURS)
    chosen = np.resize(random.permutation(usable), groups)[:, None]
    return pixels[order[firsts[chosen] + random.integers(counts[chosen], size=(groups, members))]]


def _random_conditions(rig_model: RigModel, has_other_biases: bool, random: Generator) -> Conditions:
    """Mostly near those of the calibration, so that the estimator assumes them where a scene leaves doubt."""
    if random.random() < _SAME_ROOM_SHARE:
        ambient = rig_model.ambient * np.exp(random.normal(0, 0.2))
    else:
        ambient = 3 * MAX_AMBIENT * random.random() ** 3
    return Conditions(
        ambient=ambient,
        log_threshold_ratio=random.uniform(-0.55, 0.55) if has_other_biases else random.normal(0, 0.015),
        phase_error_ms=random.normal(0, TRACKED_PHASE_ERROR_MS),
        red_tint=random.normal(0, 0.3),
        blue_tint=random.normal(0, 0.45),
    )


def _random_steady_light(random: Generator) -> Floats:
    """For each group, the light of a lamp or of the sun on it. Mostly there is none."""
    area = random.uniform(0, _MAX_STEADY_LIGHT_AREA) if random.random() < _STEADY_LIGHT_SHARE else 0.0
    strength = _log_uniform(_STEADY_LIGHT_RANGE, GROUPS, random)
    return (strength * (random.random(GROUPS) < area)).astype(np.float32)


def _log_uniform(limits: tuple[float, float], count: int, random: Generator) -> NDArray[np.float64]:
    low, high = np.log(limits)
    return np.exp(random.uniform(low, high, count))


def _random_textures(width: int, random: Generator) -> Floats:
    """sRGB, (GROUPS, width, 3). Each row has a fine grain and, now and then, two edges to another colour."""
    palette = random_palette(GROUPS, random)
    columns = (np.arange(width) + random.integers(width, size=(GROUPS, 1))) % width
    has_edges = random.random((GROUPS, 1)) < 0.3
    is_other_colour = has_edges & (columns < random.integers(1, width // 2, size=(GROUPS, 1)))
    surfaces = np.where(is_other_colour[..., None], np.roll(palette, 1, axis=0)[:, None], palette[:, None])
    grain = random.normal(0, random.exponential(0.08, (GROUPS, 1, 1)), (GROUPS, width, 1))
    textured = (surfaces * np.exp(grain)).clip(0, 1.3).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(textured, (3, 1), 0.5))  # The lens's blur.
