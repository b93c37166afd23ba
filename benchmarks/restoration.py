"""How well restoration shows a scene that the frame camera does not, and what that costs.

Usage: python benchmarks/restoration.py RECORDING... [--cases blur glare dark none good speed]

The events are each recording's own. Its frames are spoiled, and the originals are the truth.

blur   Each key-frame is the mean of five frames, one in every eight, and time is scaled so that this lasts 25 ms. The
       exposure is not given. The figure is dB over the double integral, with the true exposure and its best threshold.
glare  Every second frame, brightened until two thirds of it clip. The figure is the edge agreement in the clipped part.
dark   Every second frame, at 1/60 of the light, with read noise. The figure is the edge agreement.
none   No frames. The figure is the edge agreement.
good   Every sixth frame, as it is. The figure is dB over `restore=False`, on the other frames.
speed  The CPU time of 20 Hz output in each case, over that of the same stream with `restore=False`.

Edge agreement is 2 cov(a, b) / (var a + var b) of the band-passed lumas, each scaled to the range that it uses. It is 0
for a blank picture and 1 for the truth, and is taken over the last two thirds of a recording.
"""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from evcolor_ros import Events, Frame, Synthesizer, open_recording
from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.image.metrics import psnr, squared_error
from evcolor_ros.core.stream import Floats, Image, as_rgb
from evcolor_ros.core.units import MILLISECOND

FRAME_PERIOD = 5 * MILLISECOND
FRAMES_PER_EXPOSURE = 5
FRAMES_PER_KEYFRAME = 8
THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.45)
BAND_SIGMAS = (1, 6)
OUTPUT_PERIOD = 50 * MILLISECOND
TIMING_RUNS = 3


@dataclass(frozen=True)
class Scene:
    size: tuple[int, int]
    events: Events
    frames: list[Frame]

    @classmethod
    def read(cls, path: Path) -> "Scene":
        recording = open_recording(path)
        items = list(recording)
        events = Events.join([item for item in items if isinstance(item, Events)])
        return cls((recording.width, recording.height), events, [item for item in items if isinstance(item, Frame)])

    def synthesizer(self, restore: bool) -> Synthesizer:
        synthesizer = Synthesizer(*self.size, restore=restore)
        synthesizer.add_events(self.events)
        for frame in self.frames:
            synthesizer.add_keyframe(frame.image, frame.t)
        return synthesizer

    def rendered(self, truths: list[Frame], restore: bool = True) -> list[Image]:
        synthesizer = self.synthesizer(restore)
        return [synthesizer.render(truth.t) for truth in truths]

    def net_events(self, start: int, end: int) -> Floats:
        events = self.events.split(start)[1].split(end)[0]
        counts = np.zeros(self.size[::-1], np.float32)
        np.add.at(counts, (events.y, events.x), np.where(events.polarity, 1, -1))
        return counts


def blurred(scene: Scene) -> tuple[Scene, list[Frame]]:
    """The spoiled scene, and the truths from the end of each exposure to the middle of the next."""
    origin = scene.frames[0].t
    scale = FRAME_PERIOD / np.median(np.diff([frame.t for frame in scene.frames]))
    events = replace(scene.events, t=origin + ((scene.events.t - origin) * scale).astype(np.int64))
    frames = [replace(frame, t=origin + int((frame.t - origin) * scale)) for frame in scene.frames]
    keyframes: list[Frame] = []
    truths: list[Frame] = []
    middle = FRAMES_PER_EXPOSURE // 2
    for first in range(0, len(frames) - FRAMES_PER_EXPOSURE + 1, FRAMES_PER_KEYFRAME):
        exposed = frames[first : first + FRAMES_PER_EXPOSURE]
        keyframes.append(Frame(exposed[middle].t, to_levels(np.mean([frame.image for frame in exposed], axis=0))))
        truths += frames[first + FRAMES_PER_EXPOSURE - 1 : first + FRAMES_PER_KEYFRAME + middle]
    return Scene(scene.size, events, keyframes), truths


def double_integral(scene: Scene, t: int, threshold: float) -> Image:
    keyframe = [frame for frame in scene.frames if frame.t <= t][-1]
    instants = keyframe.t + FRAME_PERIOD * (np.arange(FRAMES_PER_EXPOSURE) - FRAMES_PER_EXPOSURE // 2)
    *exposed, wanted = (
        np.exp(np.clip(threshold * scene.net_events(instants[0], end), -3, 3)) for end in (*instants, t)
    )
    intensity = as_rgb(keyframe.image) / 255 + BLACK_LEVEL
    return to_levels(255 * (intensity * (wanted / np.mean(exposed, axis=0))[..., None] - BLACK_LEVEL))


def clip_level(scene: Scene) -> float:
    scored = scene.frames[len(scene.frames) // 3 :]
    return max(float(np.percentile([luma(frame.image) for frame in scored], 33)), 0.04)


def blinded(scene: Scene, case: str) -> Scene:
    random = np.random.default_rng(0)
    shown = [] if case == "none" else scene.frames[::2]
    if case == "glare":
        gain = 1 / clip_level(scene)
        images = [gain * frame.image for frame in shown]
    else:
        images = [frame.image / 60 + random.normal(2, 2, frame.image.shape) for frame in shown]
    return replace(scene, frames=[Frame(f.t, to_levels(image)) for f, image in zip(shown, images, strict=True)])


def to_levels(levels: np.ndarray) -> Image:
    return np.asarray(levels.round().clip(0, 255), np.uint8)


def luma(image: Image) -> Floats:
    return np.asarray(cv2.cvtColor(as_rgb(image).astype(np.float32) / 255, cv2.COLOR_RGB2GRAY), np.float32)


def band_passed(images: list[Image]) -> Floats:
    lumas = [luma(image) for image in images]
    darkest, brightest = np.percentile(lumas, [1, 99])
    fine, coarse = (np.stack([cv2.GaussianBlur(y, (0, 0), sigma) for y in lumas]) for sigma in BAND_SIGMAS)
    return np.asarray((fine - coarse) / max(brightest - darkest, 0.25))


def quality(images: list[Image], truths: list[Frame]) -> float:
    return psnr([squared_error(image, truth.image) for image, truth in zip(images, truths, strict=True)])


def score(scene: Scene, case: str) -> float:
    if case == "blur":
        spoiled, truths = blurred(scene)
        classical = max(quality([double_integral(spoiled, f.t, c) for f in truths], truths) for c in THRESHOLDS)
        return quality(spoiled.rendered(truths), truths) - classical
    if case == "good":
        thinned = replace(scene, frames=scene.frames[::6])
        truths = [frame for index, frame in enumerate(scene.frames) if index % 6]
        return quality(thinned.rendered(truths), truths) - quality(thinned.rendered(truths, restore=False), truths)

    truths = scene.frames[max(len(scene.frames) // 3, 1) :]
    true_lumas = np.stack([luma(truth.image) for truth in truths])
    scored = (true_lumas < 0.98) & (true_lumas > (clip_level(scene) if case == "glare" else -1))
    ours = band_passed(blinded(scene, case).rendered(truths))[scored]
    true = band_passed([truth.image for truth in truths])[scored]
    return float(2 * np.mean(ours * true) / (np.mean(ours**2) + np.mean(true**2)))


def seconds(scene: Scene, restore: bool) -> float:
    synthesizer = scene.synthesizer(restore)
    first = scene.frames[0].t if scene.frames else int(scene.events.t[0])
    start = time.process_time()
    for tick in range(first // OUTPUT_PERIOD + 1, int(scene.events.t[-1]) // OUTPUT_PERIOD):
        synthesizer.render(tick * OUTPUT_PERIOD)
    return time.process_time() - start


def print_speeds(name: str, scene: Scene) -> None:
    """The recording should have blurred frames, so that `as recorded` times the sharpening."""
    thinned = replace(scene, frames=scene.frames[::2])
    streams = {"as recorded": thinned} | {case: blinded(scene, case) for case in ("glare", "dark", "none")}
    runs = [[seconds(thinned, False), *(seconds(s, True) for s in streams.values())] for _ in range(TIMING_RUNS)]
    plain, *restored = np.min(runs, axis=0)
    print(f"{name:20}", *(f"{case} {took / plain:.2f}x " for case, took in zip(streams, restored, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path, nargs="+")
    cases = ("blur", "glare", "dark", "none", "good", "speed")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    scenes = {path.stem: Scene.read(path) for path in arguments.recordings}
    for case in arguments.cases:
        print(case)
        if case == "speed":
            for name, scene in scenes.items():
                print_speeds(name, scene)
            continue
        scores = {name: score(scene, case) for name, scene in scenes.items()}
        for name, value in (scores | {"mean": np.mean(list(scores.values()))}).items():
            print(f"{name:20} {value:5.2f}")


if __name__ == "__main__":
    main()
