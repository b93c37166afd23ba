"""Colour RMSE on folders of flicker recordings, such as those of other simulators.

Usage: python benchmarks/flicker_recordings.py [--estimator NAME] [--pan PIXELS_PER_SECOND] FOLDER...

A folder holds pattern.yaml, and chart.bag with its photo chart.png, to calibrate on. Each other NAME.bag is scored
against NAME.png. If there is also a NAME_still.bag, then NAME.bag is a pan to the right, which shows NAME.png in place
at PAN_START. Each picture is compared with the scene at its own stamp.
"""

from pathlib import Path

import cv2
import numpy as np
import tyro

from evcolor_ros import Reconstructor, open_recording
from evcolor_ros.core.units import SECOND
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene, calibrate
from evcolor_ros.flicker.rig import Rig, readout_rate
from evcolor_ros.flicker.settings import EstimatorName, FitConfig
from evcolor_ros.recordings.readers.base import read_picture

PAN_START = 1_600_000_000 * SECOND


def calibrated(folder: Path, estimator: EstimatorName) -> ColourCalibration:
    chart = open_recording(folder / "chart.bag")
    rig = Rig(Pattern.load(folder / "pattern.yaml"), chart.size, readout_rate(chart.size, 0))
    scene = CalibrationScene("chart", chart, read_picture(folder / "chart.png"))
    return calibrate([scene], rig, FitConfig(estimator, max_error=255))


def score(bag: Path, calibration: ColourCalibration, speed: float) -> float:
    """The mean RMSE of all the pictures, on the scale of 0 to 255."""
    recording = open_recording(bag)
    scene = read_picture(bag.with_name(bag.stem.removesuffix("_still") + ".png")).astype(np.float32)
    reconstructor = Reconstructor(*recording.size, calibration)
    errors = []
    confidences = []
    for picture in reconstructor.run(recording):
        shift = np.array([[1, 0, speed * (picture.t - PAN_START) / SECOND], [0, 1, 0]])
        truth = cv2.warpAffine(scene, shift, recording.size, borderMode=cv2.BORDER_REFLECT)
        errors.append(np.sqrt(np.mean((picture.image - truth) ** 2)))
        confidences.append(picture.confidence.mean())
    if not errors:
        raise SystemExit(f"{bag} gives no picture. {reconstructor.last_refusal}")
    print(f"  {bag.stem}: {len(errors)} pictures, RMSE {np.mean(errors):.1f}, confidence {np.mean(confidences):.2f}")
    return float(np.mean(errors))


def main(folders: list[Path], /, estimator: EstimatorName = "timing", pan: float = 30.0) -> None:
    for folder in folders:
        print(folder.name)
        calibration = calibrated(folder, estimator)
        errors = []
        for bag in sorted(folder.glob("*.bag")):
            if bag.stem != "chart":
                is_pan = bag.with_stem(f"{bag.stem}_still").exists()
                errors.append(score(bag, calibration, pan if is_pan else 0.0))
        print(f"  mean RMSE {np.mean(errors):.1f}")


if __name__ == "__main__":
    tyro.cli(main)
