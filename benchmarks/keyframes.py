"""The key-frames that `on_demand` saves, against a fixed interval of equal PSNR over all frames.

Usage: python benchmarks/keyframes.py [RECORDING...]
With none, a simulated drive that waits for 2 s between two stretches of 2 s.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evcolor_ros import Frame, open_recording
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.stream import Item
from evcolor_ros.core.units import MILLISECOND, SECOND
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import drive
from evcolor_ros.simulation.video_to_events import Footage, simulate_events
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings


def stop_and_go() -> Footage:
    for view in drive(SimConfig(seconds=4, height=180)):
        yield replace(view, t=view.t + 2 * SECOND * (view.t > 2 * SECOND))
        if view.t == 2 * SECOND:
            yield from (replace(view, t=view.t + i * 50 * MILLISECOND) for i in range(1, 41))


def run(items: list[Item], **settings: object) -> tuple[int, float]:
    frames = {item.t: item for item in items if isinstance(item, Frame)}
    pipeline = Pipeline(next(iter(frames.values())).size, SynthesisSettings(rate=0, **settings))
    quality = psnr(squared_error(shot.frame.image, frames[shot.frame.t].image) for shot in pipeline.run(items))
    return pipeline.counts["keyframes"], quality


def streams() -> Iterator[tuple[str, list[Item]]]:
    yield from ((path, list(open_recording(path))) for path in sys.argv[1:])
    if not sys.argv[1:]:
        yield "stop and go", list(simulate_events(stop_and_go(), SimConfig()))


if __name__ == "__main__":
    for name, items in streams():
        used, quality = run(items, on_demand=True)
        counts, qualities = zip(*(run(items, keyframe_every=every) for every in (20, 12, 8, 6, 4, 3, 2)), strict=True)
        fixed = np.interp(quality, np.maximum.accumulate(qualities), counts, np.nan, np.nan)
        print(f"{name}: {used} key-frames for {quality:.1f} dB, against {fixed:.1f}: {1 - used / fixed:.0%} saved")
