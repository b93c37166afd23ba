"""The README's headline: PSNR on withheld frames, beside holding the key-frame and tuned event integration.

Usage: python benchmarks/quality.py FOLDER_OR_RECORDING...

A folder stands for the recordings in it. docs/benchmarks.md names the public ones that the README's figure is from.
Every sixth frame is a key-frame, and the squared error on the others is pooled over each recording. `classical` is

    I(t) = (key-frame + b) * exp(C * sum of p_i * exp(-2 pi f (t - t_i))) - b,

over the events since the key-frame, with the threshold C and the cut-off f that suit that very recording best. With
f = 0 it is plain integration, and otherwise the complementary filter of Scheerlinck et al.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from evcolor_ros import Events, Frame, open_recording
from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.image.metrics import psnr
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import SECOND
from evcolor_ros.evaluation.evaluate import evaluate
from evcolor_ros.evaluation.pixel_metrics import to_floats
from evcolor_ros.evaluation.settings import EvalConfig
from evcolor_ros.recordings.recording import Recording
from evcolor_ros.simulation.settings import SimConfig

KEYFRAME_EVERY = 6
THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.45)
CUTOFFS_HZ = (0.0, 0.5)
MAX_LOG_CHANGE = 3.0
"""Bounds what a hot pixel can do to the classical methods."""
RECORDING_SUFFIXES = (".bag", ".mcap", ".aedat4", ".hdf5", ".h5")


def withheld_frames(recording: Recording) -> Iterator[tuple[Frame, Events, Frame]]:
    """Each withheld frame, after its key-frame and the events between the two. The recording is held in memory."""
    items = list(recording)
    events = Events.join([item for item in items if isinstance(item, Events)]).in_order()
    frames = [item for item in items if isinstance(item, Frame)]
    for index, frame in enumerate(frames):
        if index % KEYFRAME_EVERY:
            keyframe = frames[index - index % KEYFRAME_EVERY]
            start, end = events.t.searchsorted([keyframe.t, frame.t], "right")
            yield keyframe, events[start:end], frame


def faded_sum(events: Events, frame: Frame, cutoff_hz: float) -> Floats:
    """The polarities at each pixel, each faded by its age at `frame`: (height, width, 1)."""
    width, height = frame.size
    weights = np.where(events.polarity, 1, -1) * np.exp(-2 * math.pi * cutoff_hz * (frame.t - events.t) / SECOND)
    pixels = events.y.astype(np.intp) * width + events.x
    return np.bincount(pixels, weights, width * height).reshape(height, width, 1).astype(np.float32)


def tuned_classical_psnr(recording: Recording) -> float:
    errors = defaultdict(list)
    for keyframe, events, frame in withheld_frames(recording):
        start = to_floats(keyframe.image) + BLACK_LEVEL
        true = to_floats(frame.image)
        for cutoff_hz in CUTOFFS_HZ:
            polarities = faded_sum(events, frame, cutoff_hz)
            for threshold in THRESHOLDS:
                gain = np.exp((threshold * polarities).clip(-MAX_LOG_CHANGE, MAX_LOG_CHANGE))
                shown = (start * gain - BLACK_LEVEL).clip(0, 1)
                errors[cutoff_hz, threshold].append(float(np.square(shown - true).mean()))
    return max(map(psnr, errors.values()))


def scores(path: Path) -> list[float]:
    recording = open_recording(path)
    methods = evaluate(recording, EvalConfig(keyframe_every=KEYFRAME_EVERY), SimConfig()).summary["methods"]
    classical = tuned_classical_psnr(recording)
    ours = methods["network"]["pooled_psnr"]
    return [methods["hold"]["pooled_psnr"], classical, ours, ours - classical]


def recordings_at(path: Path) -> list[Path]:
    """A folder that is itself one recording, such as a ROS 2 bag, stands for itself."""
    if not path.is_dir() or (path / "metadata.yaml").exists():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in RECORDING_SUFFIXES) or [path]


def main() -> None:
    paths = [path for argument in sys.argv[1:] for path in recordings_at(Path(argument))]
    if not paths:
        sys.exit(__doc__)
    print(f"{'PSNR, dB':24}{'hold':>10}{'classical':>10}{'evcolor':>10}{'gain':>10}")
    row_format = "{:24}{:10.2f}{:10.2f}{:10.2f}{:+10.2f}"
    rows = []
    for path in paths:
        rows.append(scores(path))
        print(row_format.format(path.stem, *rows[-1]), flush=True)
    print(row_format.format("mean", *map(fmean, zip(*rows, strict=True))))


if __name__ == "__main__":
    main()
