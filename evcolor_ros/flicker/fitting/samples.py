"""What the timing estimator learns from: groups of pixels that share a colour, real or simulated."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from evcolor_ros.core.image.colour import to_linear, to_srgb
from evcolor_ros.core.stream import Floats
from evcolor_ros.flicker.fitting.sensor_fit import Conditions, RigModel
from evcolor_ros.flicker.rig import SATURATED

MEMBERS = 8
GROUPS = 64
MAX_AMBIENT = 0.3


class Samples(NamedTuple):
    features: Floats
    """With shape (scenes, GROUPS, MEMBERS, steps, PER_STEP)."""
    colours: Floats
    """sRGB, with shape (scenes, GROUPS, MEMBERS, 3)."""
    conditions: Floats
    """One `Conditions` for each scene."""


def simulate_samples(
    rig: Callable[[np.random.Generator], RigModel], scenes: int, jitter_ms: float, seed: int
) -> Samples:
    """Random scenes under random conditions, less those that swamp the readout."""

    def sample_scene(index: int) -> tuple[Floats, Floats, Conditions] | None:
        random = np.random.default_rng([seed, index])
        rig_model = rig(random)
        colours, conditions = _palette(random).repeat(MEMBERS, axis=0), _conditions(rig_model, random)
        shuffle = random.permutation(len(colours))
        values, busy = rig_model.simulate(colours[shuffle], conditions, int(random.integers(2**62)), 1.0, jitter_ms)
        features = values[shuffle.argsort()].reshape(GROUPS, MEMBERS, *values.shape[1:])
        return (features, colours.reshape(GROUPS, MEMBERS, 3), conditions) if busy.max() < SATURATED + 0.1 else None

    with ThreadPoolExecutor(2) as pool:
        samples = filter(None, pool.map(sample_scene, range(scenes)))
        return Samples(*(np.array(field, np.float32) for field in zip(*samples, strict=True)))


def _conditions(rig_model: RigModel, random: np.random.Generator) -> Conditions:
    """Mostly those of the calibration, so that the estimator assumes them where a scene leaves doubt."""
    ambient = rig_model.ambient if random.random() < 0.25 else 1.2 * MAX_AMBIENT * random.random() ** 1.7
    log_threshold_ratio = random.normal(0, 0.015 if random.random() < 0.7 else 0.35)
    return Conditions(ambient, float(np.clip(log_threshold_ratio, -0.6, 0.6)), *random.normal(0, [0.4, 0.3, 0.45]))


def _palette(random: np.random.Generator) -> Floats:
    """Scenes run from every colour at once to shades of one, and from dim to brighter than white."""
    vivid = random.uniform(-0.05, 1.05, (GROUPS, 3))
    grey = random.random((GROUPS, 1)) * 1.05
    colours = np.where(random.random((GROUPS, 1)) < 0.5, vivid, grey + (vivid - 0.5) * random.random((GROUPS, 1)) * 0.7)
    linear = to_linear(colours.clip(0, 1.05))
    if random.random() < 0.5:
        cast = random.random(3) ** 2
        linear = linear + random.uniform(0.3, 0.9) * (linear.mean(1, keepdims=True) * cast / cast.max() - linear)
    return to_srgb(linear * (np.exp(random.uniform(-1, 1)) if random.random() < 0.3 else 1))
