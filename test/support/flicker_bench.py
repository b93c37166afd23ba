"""Small simulated flicker recordings."""

import cv2
import numpy as np

from evcolor_ros import Progress, Reconstructor
from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.core.image.colour import chart
from evcolor_ros.devices.light.pattern import DARK, Pattern
from evcolor_ros.recordings.writers.rosbag import open_bag
from evcolor_ros.simulation.flicker_rig import AmbientLight, SimulatedRig, scene_of
from evcolor_ros.simulation.sensor_params import SensorParams
from support.streams import EPOCH

SIZE = (96, 64)
FAST = Pattern.load("fast")
PARAMS = SensorParams(on_threshold=0.15, off_threshold=0.15, readout_rate=1e12)


def patches(seed, side=8):
    colours = np.random.default_rng(seed).integers(30, 240, (SIZE[1] // side, SIZE[0] // side, 3), np.uint8)
    return chart(colours, 20, side)


def simulate(picture, pattern=FAST, cycles=5, skip=0, params=PARAMS, ambient=0.03, mains=0.0, then_dark=0, **playing):
    """The light's first step begins at EPOCH, and the recording `skip` nanoseconds later."""
    scene = picture if callable(picture) or picture.shape[2] == 4 else scene_of(picture)
    simulated_rig = SimulatedRig(scene, params, AmbientLight(ambient, mains), np.random.default_rng(0), EPOCH)
    items = list(simulated_rig.play(pattern, range(round(cycles * len(pattern))), **playing))
    if then_dark:
        items += [*simulated_rig.shine(DARK, simulated_rig.sensor.t + then_dark), Progress(simulated_rig.sensor.t)]
    items = [item.split(EPOCH + skip)[1] if hasattr(item, "split") else item for item in items]
    return [item for item in items if np.all(item.t > EPOCH + skip)]


def pictures(calibration, items):
    """The pictures, and why the last cycle gave none."""
    reconstructor = Reconstructor(*SIZE, calibration)
    return list(reconstructor.run(items)), reconstructor.last_refusal


def save(items, path, size=SIZE):
    with open_bag(path, overwrite=False) as write:
        for message in StreamEncoder(size).encode(items):
            write(message)
    return path


def rmse(shown, true):
    return cv2.norm(shown, true) / np.sqrt(true.size)
