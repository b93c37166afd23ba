"""The experiments of Cohen et al. on our simulator, with measured spectra.

Usage: python benchmarks/flicker.py [rooms] [paper]
"""

import sys
from dataclasses import replace

import numpy as np
from flicker_scenes import SIZE, board, cie_samples, color_checker, colour_difference, patch_means, record

from evcolor_ros.core.image.colour import to_bytes, to_linear, to_srgb
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene, calibrate
from evcolor_ros.flicker.reconstructor import Reconstructor
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.simulation.sensor_params import SensorParams

PAPER_ROOMS_LUX = (0.4, 10.8, 21.2, 39.2)
PAPER_DISTANCE_CM = 35.56
# What the light gives the scene with all three colours on. The paper states only the room's light.
LAMP_LUX = 1000
SCREEN_LUX = 250
DARK_ROOM = 0.002

DAVIS = Rig(Pattern.load("fast"), SIZE, SensorParams().readout_rate)
# The paper's sensor has a far faster readout. A small one keeps its CNN quick to train.
SMALL = Rig(Pattern.load("paper"), (128, 96), 1e12)


def calibrated(
    rig: Rig, patches: np.ndarray, config: FitConfig, params: SensorParams | None = None
) -> ColourCalibration:
    scene, photo, _ = board(patches, rig.size)
    params = params or SensorParams(readout_rate=rig.readout_rate)
    items = record(scene, rig.pattern, params, DARK_ROOM, cycles=5.3 if rig is DAVIS else 2.3)
    return calibrate([CalibrationScene("chart", items, photo)], rig, config)


def trial(label: str, calibration: ColourCalibration, ambient: float = DARK_ROOM, nearness: float = 1.0) -> None:
    """Print the mean error of a ColorChecker's patches. From farther away, the truth is darker too."""
    rig = calibration.estimator.rig
    scene, photo, labels = board(color_checker(), rig.size, fill=nearness)
    scene[..., :3] *= nearness**2
    truth = patch_means(to_bytes(to_srgb(nearness**2 * to_linear(photo / 255))), labels)

    params = SensorParams(readout_rate=rig.readout_rate)
    items = record(scene, rig.pattern, params, ambient, cycles=3.3 if rig is DAVIS else 1.3, seed=1)
    reconstructor = Reconstructor(*rig.size, calibration)
    means = [patch_means(picture.image, labels) for picture in reconstructor.run(items)]
    if not means:
        print(f"{label}: no picture. {reconstructor.last_refusal}")
        return
    error = np.mean([colour_difference(mean, truth) for mean in means])
    greys_in_order = all((np.diff(mean[-6:].mean(1)) < 0).all() for mean in means)
    print(f"{label}: dE00 {error:.1f}, greys {'in' if greys_in_order else 'OUT OF'} order")


def rooms() -> None:
    """Our estimator on a DAVIS346, in brighter rooms and from farther away."""
    calibration = calibrated(DAVIS, cie_samples(), FitConfig())
    for light_lux in (LAMP_LUX, SCREEN_LUX):
        for room_lux in PAPER_ROOMS_LUX:
            trial(f"Light {light_lux} lux, room {room_lux} lux", calibration, ambient=room_lux / light_lux)
    for farther_cm in (11.18, 23.37, 35.56):
        nearness = PAPER_DISTANCE_CM / (PAPER_DISTANCE_CM + farther_cm)
        trial(f"{farther_cm} cm farther", calibration, nearness=nearness)


def paper() -> None:
    """The paper's two estimators, with three intensities of the light and with one."""
    # Three like flashes cannot be told apart, so the last pause is longer.
    one_intensity = replace(SMALL, pattern=Pattern.of([*SMALL.pattern.steps[:5], {"rgb": [0, 0, 0], "ms": 250}]))
    for estimator in ("linear", "cnn"):
        config = FitConfig(estimator, max_error=255)
        calibration = calibrated(SMALL, cie_samples(), config)
        for room_lux in (PAPER_ROOMS_LUX[0], PAPER_ROOMS_LUX[-1]):
            trial(f"{estimator}, three intensities, room {room_lux} lux", calibration, ambient=room_lux / SCREEN_LUX)
        trial(f"{estimator}, one intensity", calibrated(one_intensity, cie_samples(), config))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("rooms", "paper"):
        {"rooms": rooms, "paper": paper}[part]()
