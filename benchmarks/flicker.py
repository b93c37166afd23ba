"""The experiments of Cohen et al. on our simulator, with measured spectra and a DAVIS346's readout. All is simulated.

Usage: python benchmarks/flicker.py [ours] [paper]
"""

import sys
import time
from dataclasses import replace
from itertools import product

import cv2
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

PAPER_LUX = (0.4, 10.8, 21.2, 39.2)
LAMP_LUX, SCREEN_LUX = 1000, 250
"""What the light gives the scene with all three colours on. The paper states only the room's light."""
PAPER_DISTANCE_CM = 35.56
DAVIS = Rig(Pattern.load("fast"), SIZE, SensorParams().readout_rate)
SLOW = replace(DAVIS, pattern=Pattern.load("slow"))
# The paper's sensor has a far faster readout. A small one keeps its CNN quick to train.
SMALL = Rig(Pattern.load("paper"), (128, 96), 1e12)


def params_of(rig: Rig, threshold: float = 1.0) -> SensorParams:
    usual = SensorParams(readout_rate=rig.readout_rate)
    if rig.pattern == SLOW.pattern:
        usual = usual._replace(on_threshold=0.1, off_threshold=0.1, speed=500)
    return usual._replace(on_threshold=usual.on_threshold * threshold, off_threshold=usual.off_threshold * threshold)


def calibrated(
    rig: Rig,
    patches: np.ndarray,
    fitting: FitConfig,
    photo: bool = True,
    rooms: tuple[float, ...] = (0.002,),
    params: SensorParams | None = None,
) -> ColourCalibration:
    scene, picture, _ = board(patches, rig.size)
    films = [
        list(record(scene, rig.pattern, params or params_of(rig), room, 5.3 if rig.size == SIZE else 2.3))
        for room in rooms
    ]
    start = time.perf_counter()
    calibration = calibrate(
        [CalibrationScene("chart", items, picture if photo else None) for items in films], rig, fitting
    )
    print(f"Calibrated in {time.perf_counter() - start:.0f} s: RMSE {calibration.error:.1f} on {calibration.held_out}")
    return calibration


def trial(
    label: str,
    calibration: ColourCalibration,
    patches: np.ndarray,
    *,
    ambient: float = PAPER_LUX[0] / LAMP_LUX,
    light: float = 1.0,
    threshold: float = 1.0,
    fill: float = 1.0,
) -> None:
    """Print the errors of single pictures. With another light, they are from a photo at the old exposure."""
    rig = calibration.estimator.rig
    scene, photo, labels = board(patches, rig.size, fill)
    photo = to_bytes(to_srgb(light * to_linear(photo / 255)))
    scene[..., :3] *= light
    reconstructor = Reconstructor(*rig.size, calibration)
    items = record(
        scene, rig.pattern, params_of(rig, threshold), ambient, cycles=5.3 if rig.size == SIZE else 1.3, seed=1
    )
    images = [picture.image for picture in reconstructor.run(items)]
    if not images:
        print(f"  {label:28} stops: {reconstructor.last_refusal}")
        return
    means, true, inside = [patch_means(image, labels) for image in images], patch_means(photo, labels), labels > 0
    by_patch = np.mean([colour_difference(mean, true) for mean in means])
    by_pixel = np.mean([colour_difference(image[inside], photo[inside]) for image in images])
    rmse = np.mean([cv2.norm(image, photo) / np.sqrt(photo.size) for image in images])
    in_order = all((np.diff(mean[-6:].mean(1)) < 0).all() for mean in means)
    greys = f"greys {'in' if in_order else 'OUT OF'} order" if len(true) == 24 else ""
    print(
        f"  {label:28} dE00 {by_patch:.2f} by patch, {by_pixel:.2f} by pixel, RMSE {rmse:.1f}",
        greys,
        reconstructor.readings,
    )


def ours() -> None:
    checker, samples = color_checker(), cie_samples()
    print("Calibrated on the 99 samples of CIE 2017, with a photo. Tested on the ColorChecker.")
    calibration = calibrated(DAVIS, samples, FitConfig())
    for white, lux in product((LAMP_LUX, SCREEN_LUX), PAPER_LUX):
        trial(f"{white} lux, room {lux} lux", calibration, checker, ambient=lux / white)
    for farther_cm in (5.08, 11.18, 17.27, 23.37, 29.46, 35.56):
        nearness = PAPER_DISTANCE_CM / (PAPER_DISTANCE_CM + farther_cm)
        trial(f"{farther_cm} cm farther", calibration, checker, light=nearness**2, fill=nearness)
    for light in (0.5, 2):
        trial(f"{light}x the light", calibration, checker, light=light)
        trial(f"{light}x, the scene as it was", calibration, samples, light=light)
    for threshold in (0.7, 0.9, 1.1, 1.3):
        trial(f"{threshold}x the thresholds", calibration, checker, threshold=threshold)
    print("Calibrated on the 99 samples twice, with the room dark and lit.")
    calibration = calibrated(DAVIS, samples, FitConfig(), rooms=(0.002, PAPER_LUX[-1] / SCREEN_LUX))
    for lux in PAPER_LUX:
        trial(f"{SCREEN_LUX} lux, room {lux} lux", calibration, checker, ambient=lux / SCREEN_LUX)
    print("The same, with the slow pattern and a sensor biased for it.")
    calibration = calibrated(SLOW, samples, FitConfig(), rooms=(0.002, PAPER_LUX[-1] / SCREEN_LUX))
    for lux in PAPER_LUX:
        trial(f"{SCREEN_LUX} lux, room {lux} lux", calibration, checker, ambient=lux / SCREEN_LUX)
    print("Calibrated on the ColorChecker, with no photo.")
    calibration = calibrated(DAVIS, checker, FitConfig(), photo=False)
    trial("the 99 samples", calibration, samples)
    trial("the ColorChecker, smaller", calibration, checker, fill=0.8)
    for light in (0.5, 2):
        trial(f"{light}x the light", calibration, checker, light=light)


def paper() -> None:
    checker, samples = color_checker(), cie_samples()
    # Three like flashes cannot be told apart, so the last pause is longer.
    one_intensity = Pattern.of([*SMALL.pattern.steps[:5], {"rgb": [0, 0, 0], "ms": 250}])
    for name, rig in (("three intensities", SMALL), ("one intensity", replace(SMALL, pattern=one_intensity))):
        for estimator in ("linear", "cnn", "timing"):
            calibration = calibrated(rig, samples, FitConfig(estimator, max_error=255))
            for lux in PAPER_LUX[:: 3 if rig is SMALL else 4]:
                trial(f"{estimator}, {name}, {lux} lux", calibration, checker, ambient=lux / SCREEN_LUX)
    for depth in (0, 2, 16):
        trial(f"cnn of depth {depth}", calibrated(SMALL, samples, FitConfig("cnn", 255, depth=depth)), checker)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("ours", "paper"):
        {"ours": ours, "paper": paper}[part]()
