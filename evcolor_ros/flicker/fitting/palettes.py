"""Random sets of colours, as scenes have them. They are the prior of the timing estimator. All are sRGB, (count, 3)."""

import numpy as np
from numpy.random import Generator

from evcolor_ros.core.image.colour import to_linear, to_srgb
from evcolor_ros.core.stream import Floats

_DARKEST = 0.07  # No surface reflects nothing. So on a sensitive rig, a silent pixel means a lamp or no light.
_VARIED_SHARE = 0.4
_DIM_SHARE = 0.25
_MAX_MATERIALS = 8
_MAX_STRAY_SHARE = 0.2  # Of a natural scene's colours, those that belong to none of its materials.
_MAX_OVERSATURATION = 0.12


def random_palette(count: int, random: Generator) -> Floats:
    varied = _varied(count, random)
    if random.random() < _VARIED_SHARE:
        return varied
    is_stray = random.random((count, 1)) < random.uniform(-_MAX_STRAY_SHARE / 2, _MAX_STRAY_SHARE)
    return np.where(is_stray, varied, _shaded_materials(count, random))


def _varied(count: int, random: Generator) -> Floats:
    """As on charts and toys: unrelated colours, sometimes with a common cast, from dim to brighter than white."""
    vivid = random.uniform(-0.05, 1.05, (count, 3))
    muted = random.uniform(_DARKEST, 1.05, (count, 1)) + (vivid - 0.5) * random.uniform(0, 0.7, (count, 1))
    linear = to_linear(np.where(random.random((count, 1)) < 0.5, vivid, muted).clip(0, 1.05))
    if random.random() < 0.3:
        hue = random.random(3) ** 2
        shades = linear.mean(1, keepdims=True) * hue / hue.max()
        linear = linear + random.uniform(0.3, 0.9) * (shades - linear)
    if random.random() < 0.3:
        linear = linear * np.exp(random.uniform(-1, 1))
    return to_srgb(linear)


def _shaded_materials(count: int, random: Generator) -> Floats:
    """As in natural scenes: a few related hues, each from shadow to highlight."""
    materials = random.integers(1, _MAX_MATERIALS + 1)
    cast = random.normal(0, random.uniform(0, 0.7), 3)
    log_hues = cast + random.normal(0, random.uniform(0, 0.6), (materials, 3))
    material_of_each = random.integers(materials, size=count)
    log_hue = log_hues[material_of_each] + random.normal(0, random.uniform(0.02, 0.15), (count, 3))
    absorption = log_hue.max(1, keepdims=True) - log_hue  # 0 in each colour's strongest channel.
    dark_bias, bright_bias = np.exp(random.uniform(-0.3, 1, 2))
    brightest = random.uniform(0.25, 0.7) if random.random() < _DIM_SHARE else 1.03
    value = _DARKEST + (brightest - _DARKEST) * random.beta(bright_bias, dark_bias, size=(count, 1))

    # A matte surface keeps its hue at any brightness. Gloss pales the highlights, and bounced light deepens shadows.
    matte = value * np.exp(-absorption)
    glossy = value * np.minimum(value, 0.95) ** np.expm1(absorption)
    colours = matte + random.random() * (glossy - matte)

    # Deep colours lie outside sRGB, so photos often hold 0 in a channel.
    oversaturation = random.uniform(0, _MAX_OVERSATURATION) if random.random() < 0.6 else 0.0
    return (colours - oversaturation * (value - colours) / (value + 0.05)).clip(0).astype(np.float32)
