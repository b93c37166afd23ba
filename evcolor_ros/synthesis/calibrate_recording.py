"""Self-calibration on its own, for a whole recording."""

from collections.abc import Iterable

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Item
from evcolor_ros.synthesis.calibration.sensor_model import SensorReport
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings

_KEYFRAME_EVERY = 3
"""Frames this far apart differ by enough events to measure, and by few enough to add up."""


def calibrate_recording(size: tuple[int, int], items: Iterable[Item]) -> SensorReport:
    """The estimates as they stand at the end. They weigh the last few informative pairs of frames most."""
    pipeline = Pipeline(size, SynthesisSettings(rate=0, keyframe_every=_KEYFRAME_EVERY, method="hold", device="cpu"))
    for _ in pipeline.run(items):
        pass
    report = pipeline.synthesizer.sensor()
    if report is None:
        raise InputError(f"Calibrating takes at least {_KEYFRAME_EVERY + 1} frames in which something moves.")
    return report
