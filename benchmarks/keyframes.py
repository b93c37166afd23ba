"""The key-frames that `on_demand` saves, against a fixed interval of equal PSNR over all frames.

Usage: python benchmarks/keyframes.py [RECORDING...]
With none, a simulated drive that waits for 2 s between two stretches of 2 s.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from evcolor_ros import Frame, open_recording
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.stream import Item
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.simulation.footage import Footage
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import drive
from evcolor_ros.simulation.video_to_events import simulate_events
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings

STOP_AT = 2 * SECOND
WAIT = 2 * SECOND
FRAME_PERIOD = 50 * MILLISECOND
FIXED_INTERVALS = (20, 12, 8, 6, 4, 3, 2)


def stop_and_go() -> Footage:
    for view in drive(SimConfig(seconds=4, height=180)):
        yield view if view.t <= STOP_AT else replace(view, t=view.t + WAIT)
        if view.t == STOP_AT:
            for waited in range(FRAME_PERIOD, WAIT + 1, FRAME_PERIOD):
                yield replace(view, t=STOP_AT + waited)


def keyframes_and_psnr(items: list[Item], **settings: Any) -> tuple[int, float]:
    frames = {item.t: item for item in items if isinstance(item, Frame)}
    pipeline = Pipeline(next(iter(frames.values())).size, SynthesisSettings(rate=0, **settings))
    errors = [squared_error(output.frame.image, frames[output.t].image) for output in pipeline.run(items)]
    return pipeline.counts["keyframes"], psnr(errors)


def compare(name: str, items: list[Item]) -> None:
    used, quality = keyframes_and_psnr(items, on_demand=True)
    counts, qualities = zip(*(keyframes_and_psnr(items, keyframe_every=n) for n in FIXED_INTERVALS), strict=True)
    fixed = np.interp(quality, np.maximum.accumulate(qualities), counts, left=np.nan, right=np.nan)
    print(f"{name}: {used} key-frames for {quality:.1f} dB, against {fixed:.1f}: {1 - used / fixed:.0%} saved")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        compare(path, list(open_recording(path)))
    if not sys.argv[1:]:
        compare("stop and go", list(simulate_events(stop_and_go(), SimConfig())))
