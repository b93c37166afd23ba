"""What a second camera costs: register simulated rigs, and score synthesis beside that of a single camera.

Usage: PYTHONPATH=test python benchmarks/rig.py
"""

from dataclasses import replace

import numpy as np
from support.camera_pair import TILT, CameraPair, alignment_error, score

from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.registration.refine import register

SECONDS = 4
ROW = "{:34}{:>10}{:>10}{:>13}{:>14}{:>15}"


def main() -> None:
    aligned = {"one camera": CameraPair(), "2x, perfectly aligned": CameraPair(scale=2)}
    warped = CameraPair(scale=2, warp=TILT, delay_ms=10)
    to_register = {
        "homography, 2x, 10 ms": warped,
        "the same, 10 cm apart": replace(warped, baseline_m=0.1),
        "the same, with barrel distortion": replace(warped, baseline_m=0.1, barrel=(-0.15, -0.08)),
    }
    print(ROW.format("", "error px", "delay ms", "residual px", "dB full size", "dB event size"))
    for name, pair in aligned.items():
        print(ROW.format(name, "", "", "", *np.round(score(pair.record(SECONDS), pair.truth), 2)))
    for name, pair in to_register.items():
        items = pair.record(SECONDS)
        found = register(items, pair.truth.events)
        fit = alignment_error(found, pair.truth), found.frame_delay / MILLISECOND, found.residual_px
        print(ROW.format(name, *np.round([*fit, *score(items, found)], 2)))


if __name__ == "__main__":
    main()
