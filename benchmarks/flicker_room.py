"""Flicker outside the laboratory, on our own simulator: confidence in a difficult room, and the guards.

Usage: python benchmarks/flicker_room.py
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from flicker_scenes import board, cie_samples, colour_difference, record

from evcolor_ros.core.image.colour import to_bytes, to_linear, to_srgb
from evcolor_ros.core.stream import Image
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene, calibrate
from evcolor_ros.flicker.reconstructor import ColourFrame, Reconstructor
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.simulation.flicker_rig import Scene, scene_of
from evcolor_ros.simulation.sensor_params import SensorParams

SIZE = (128, 96)
AMBIENT = 0.03
DAVIS_RATE = 12e6 * SIZE[0] * SIZE[1] / (346 * 260)  # A DAVIS346's readout, for each pixel.
RIGS = {
    "low thresholds": ("fast", SensorParams(0.15, 0.15, readout_rate=1e12)),
    "slow, noisy pixels": ("fast", SensorParams(0.2, 0.22, mismatch=0.12, noise_hz=1, speed=500, readout_rate=1e12)),
    "DAVIS346 readout": ("medium", SensorParams(readout_rate=DAVIS_RATE)),
}
CHART = board(cie_samples(), SIZE)[1]


@dataclass
class Bench:
    params: SensorParams
    calibration: ColourCalibration

    @classmethod
    def calibrated(cls, pattern: str, params: SensorParams) -> "Bench":
        rig = Rig(Pattern.load(pattern), SIZE, params.readout_rate)
        items = record(scene_of(CHART), rig.pattern, params, AMBIENT, cycles=7)
        return cls(params, calibrate([CalibrationScene("chart", items, CHART)], rig, FitConfig()))

    def run(
        self,
        scene: Scene | Callable[[Nanoseconds], Scene],
        ambient: float = AMBIENT,
        threshold_ratio: float = 1.0,
        cycles: float = 4.3,
    ) -> tuple[list[ColourFrame], str | None]:
        """The pictures, and the reason if any cycle gave none."""
        params = self.params._replace(
            on_threshold=threshold_ratio * self.params.on_threshold,
            off_threshold=threshold_ratio * self.params.off_threshold,
        )
        reconstructor = Reconstructor(*SIZE, self.calibration)
        pictures = []
        refusal = None
        for cycle in reconstructor.cycles.run(
            record(scene, reconstructor.rig.pattern, params, ambient, cycles, seed=1)
        ):
            pictures.append(reconstructor.picture(cycle))
            refusal = refusal or reconstructor.fault
        return [picture for picture in pictures if picture], refusal or reconstructor.halted


def random_picture(seed: int) -> Image:
    """Shaded shapes. Their number, brightness, saturation and common cast all vary from seed to seed."""
    random = np.random.default_rng(seed)
    picture = np.full((SIZE[1], SIZE[0], 3), random.uniform(0.1, 1, 3), np.float32)
    for _ in range(int(40 ** random.random())):
        box = (random.random(2) * SIZE).tolist(), random.uniform(8, 70, 2).tolist(), random.uniform(0, 180)
        cv2.ellipse(picture, box, random.uniform(0.05, 1, 3).tolist(), thickness=-1)
    grey = picture.mean(2, keepdims=True)
    picture = grey + random.random() * (picture - grey)
    cast = random.uniform(0.3, 1, 3) ** random.uniform(0, 1.3)
    shading = cv2.resize(random.uniform(0.6, 1, (6, 8)), SIZE, interpolation=cv2.INTER_CUBIC)[..., None]
    return to_bytes(cv2.GaussianBlur(picture * cast / cast.max() * shading * random.uniform(0.3, 1.3), (0, 0), 0.6))


def difficult_room(background: Image, t: Nanoseconds) -> tuple[Scene, Image]:
    """The scene and its true picture, with a mover, gloss, a shadow, a sunlit quarter and a lamp."""
    rows, columns = np.indices(SIZE[::-1])
    mover = (10 - np.hypot(columns - 10 - 40 * t / SECOND, rows - 60)).clip(0, 1)[..., None]
    linear = to_linear(background / 255) * (1 - mover) + mover * [0.6, 0.1, 0.05]
    linear += 2 * np.exp(-((columns - 45) ** 2 + (rows - 22) ** 2) / 30)[..., None]
    picture = to_bytes(to_srgb(linear))
    scene = scene_of(255 * to_srgb(linear))
    scene[76:, 8:44, :3] *= 0.02  # The RGB light does not reach here.
    scene[:48, 64:, 3] *= 2 / AMBIENT  # The sun is twice as strong as the RGB light.
    is_lamp = np.hypot(columns - 16, rows - 18) < 9
    scene[is_lamp, 3] += 20 / AMBIENT
    picture[is_lamp] = 255
    return scene, picture


def confidence(bench: Bench) -> None:
    errors = []
    confidences = []
    for seed in range(4):
        background = random_picture(seed)
        pictures, refusal = bench.run(lambda t, background=background: difficult_room(background, t)[0], cycles=6.3)
        if refusal:
            print(f"  Room {seed} is refused: {refusal}")
        for picture in pictures:
            errors.append(colour_difference(picture.image, difficult_room(background, picture.t)[1]))
            confidences.append(picture.confidence)
    is_wrong = np.array(errors) > 15
    is_sure = np.array(confidences) > 0.8
    print(f"  Over 15 dE00 wrong: {is_wrong.mean():.1%} of all pixels, {is_wrong[is_sure].mean():.2%} of the sure ones")
    print(f"  Sure, at a confidence above 0.8: {is_sure.mean():.0%} of all pixels")


def guards(bench: Bench) -> None:
    refusals = {seed: bench.run(scene_of(random_picture(seed)))[1] for seed in range(100, 150)}
    refusals = {seed: refusal for seed, refusal in refusals.items() if refusal}
    print(f"  Refused on the unchanged rig: {len(refusals)} of 50 scenes", refusals or "")

    chart = scene_of(CHART)
    faults = {
        "thresholds seem higher": bench.run(chart, threshold_ratio=1.3),
        "thresholds seem lower": bench.run(chart, threshold_ratio=0.75),
        "room is too bright": bench.run(chart, ambient=0.5),
        "red LED seems dead": bench.run(chart * np.float32([0, 1, 1, 1])),
        "green LED seems dead": bench.run(chart * np.float32([1, 0, 1, 1])),
        "blue LED seems dead": bench.run(chart * np.float32([1, 1, 0, 1])),
        "green LED is at": bench.run(chart * np.float32([1, 0.5, 1, 1])),
        "red and green LEDs are swapped": bench.run(chart[..., [1, 0, 2, 3]]),
        "dimmer": bench.run(chart * np.float32([0.5, 0.5, 0.5, 1])),
        "brighter": bench.run(chart * np.float32([2, 2, 2, 1])),
    }
    misnamed = {fault: refusal for fault, (_, refusal) in faults.items() if fault not in (refusal or "")}
    print(f"  Named rightly, with the chart in view: {len(faults) - len(misnamed)} of {len(faults)}", misnamed or "")


if __name__ == "__main__":
    for name, (pattern, params) in RIGS.items():
        print(name)
        bench = Bench.calibrated(pattern, params)
        confidence(bench)
        guards(bench)
