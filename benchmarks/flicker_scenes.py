"""Simulated flicker recordings of surfaces with measured spectra, from colour-science."""

import warnings
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from evcolor_ros.core.image.colour import chart, to_bytes, to_srgb
from evcolor_ros.core.stream import Item
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.simulation.flicker_rig import AmbientLight, Scene, SimulatedRig
from evcolor_ros.simulation.sensor_params import SensorParams

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It lists the optional packages that it lacks.
    import colour
    from colour.quality.cfi2017 import load_TCS_CIE2017

SIZE = (346, 260)

_SHAPE = colour.SpectralShape(400, 700, 5)
_NM = _SHAPE.wavelengths


def _sampled(spectrum: colour.SpectralDistribution) -> np.ndarray:
    return np.interp(_NM, spectrum.wavelengths, spectrum.values)


def _lights() -> np.ndarray:
    """A measured three-LED lamp cut into an equally strong red, green and blue, and a white LED for the room."""
    lamp = _sampled(colour.SDS_LIGHT_SOURCES["3-LED-1 (457/540/605)"])
    leds = lamp * np.array([_NM >= 580, (_NM >= 495) & (_NM < 580), _NM < 495])
    lights = np.vstack([leds, _sampled(colour.SDS_ILLUMINANTS["LED-B3"])]) * _NM  # A photodiode counts photons.
    return lights / lights.sum(1, keepdims=True) / [[3], [3], [3], [1]]


def surfaces(reflectances: np.ndarray) -> np.ndarray:
    """For each reflectance, the four values of a `Scene`, then its linear sRGB under daylight."""
    observer = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"].copy().align(_SHAPE).values
    weights = _sampled(colour.SDS_ILLUMINANTS["D65"])[:, None] * observer
    rgb = colour.XYZ_to_sRGB(reflectances @ weights / weights[:, 1].sum(), apply_cctf_encoding=False)
    return np.concatenate([reflectances @ _lights().T, rgb], axis=-1).astype(np.float32)


def color_checker() -> np.ndarray:
    patches = colour.SDS_COLOURCHECKERS["BabelColor Average"].values()
    return surfaces(np.array([_sampled(patch) for patch in patches])).reshape(4, 6, -1)


def cie_samples() -> np.ndarray:
    """The 99 samples of CIE 2017, then nine greys."""
    samples = load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)).copy().align(_SHAPE).values.T
    greys = np.geomspace(0.02, 0.9, 9)[:, None] * np.ones(len(_NM))
    return surfaces(np.random.default_rng(0).permutation(np.vstack([samples, greys]))).reshape(9, 12, -1)


def board(patches: np.ndarray, size: tuple[int, int] = SIZE, fill: float = 1.0) -> tuple[Scene, np.ndarray, np.ndarray]:
    """A chart before a dark grey wall: the scene, its photo, and the middle of each patch numbered from 1."""
    rows, columns = patches.shape[:2]
    side = int(fill * min(size[0] / columns, size[1] / rows))
    picture = chart(patches, surfaces(np.full(len(_NM), 0.02)), side)
    top, left = (size[1] - rows * side) // 2, (size[0] - columns * side) // 2
    whole = np.tile(surfaces(np.full(len(_NM), 0.1)), (size[1], size[0], 1))
    whole[top : top + rows * side, left : left + columns * side] = picture
    labels = np.zeros(size[::-1], np.uint8)
    labels[top : top + rows * side, left : left + columns * side] = chart(
        np.arange(1, rows * columns + 1).reshape(rows, columns, 1), 0, side
    )[..., 0]
    labels *= cv2.erode(labels, np.ones((side // 4 | 1,) * 2, np.uint8)) == labels
    return whole[..., :4].copy(), to_bytes(to_srgb(whole[..., 4:])), labels


def record(
    scene: Scene | Callable[[Nanoseconds], Scene],
    pattern: Pattern,
    params: SensorParams,
    ambient: float,
    cycles: float,
    seed: int = 0,
) -> Iterator[Item]:
    """The events after a warm-up, in which the pixels forget how the simulation began."""
    simulated_rig = SimulatedRig(scene, params, AmbientLight(ambient), np.random.default_rng(seed))
    first = 2 * len(pattern) if pattern.period < SECOND else 2
    for _ in simulated_rig.play(pattern, range(first)):
        pass
    yield from simulated_rig.play(pattern, range(first, first + round(cycles * len(pattern))))


def colour_difference(shown: np.ndarray, true: np.ndarray) -> np.ndarray:
    """CIEDE2000 between sRGB values from 0 to 255."""
    return colour.delta_E(*(colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb / 255)) for rgb in (shown, true)), "CIE 2000")


def patch_means(picture: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([picture[labels == label].mean(0) for label in range(1, labels.max() + 1)])
