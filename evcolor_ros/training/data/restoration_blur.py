"""Training examples for the deblurring network: a long exposure of a clip, whose length it is told only roughly.

The numbers in this file are the training distribution.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.restoration.deblur_network import INSTANTS
from evcolor_ros.training.data.restoration_clips import SUBFRAMES, SimulatedClips, sum_between, working_pixels


class BlurExample(NamedTuple):
    """The arguments of `DeblurNetwork.forward` and its true results, without the batch axis."""

    keyframe: Tensor
    background: Tensor
    log_changes: Tensor
    elapsed: Tensor
    truth: Tensor
    flow: Tensor


def blur_example(clips: SimulatedClips, random: Generator) -> BlurExample:
    index = random.integers(len(clips.frames))
    frames = clips.frames[index]
    # Exposures and times are in sub-frames.
    assumed_exposure = np.exp(random.uniform(np.log(5), np.log(40)))
    true_exposure = assumed_exposure * np.exp(random.normal(0, 0.2) if random.random() < 0.8 else 0)
    if random.random() < 0.08:  # A sharp frame that was taken for a blurred one.
        true_exposure *= random.uniform(0, 0.4)
    stamp = random.uniform(0.6 * assumed_exposure, SUBFRAMES - 1 - 0.55 * assumed_exposure)
    elapsed = float(np.clip(random.uniform(-0.5, 3.5), 0, 1))
    wanted = round(stamp + elapsed * assumed_exposure / 2)

    gain = min(np.exp(random.normal(-0.4, 0.65)), 1.6) / 255
    noise = np.exp(random.uniform(np.log(0.001), np.log(0.012)))
    frame_lead = random.normal(0, 0.04) * assumed_exposure * (random.random() < 0.5)

    def photograph(middle: float, exposure: float) -> Tensor:
        # Lamps that flicker, as most LEDs do, leave several copies of an edge rather than a smear.
        flashes = random.integers(4, 10) if random.random() < 0.3 else max(round(exposure), 1)
        instants = middle + frame_lead + exposure * ((np.arange(flashes) + 0.5) / flashes - 0.5)
        light = gain * frames[instants.round().clip(0, SUBFRAMES - 1).astype(int)].float().mean(0, keepdim=True)
        grain = torch.from_numpy(random.standard_normal(light.shape, np.float32))
        return (light + noise * grain).clamp(0, 1) + BLACK_LEVEL

    keyframe = photograph(stamp, true_exposure)
    earlier = [
        photograph(random.uniform(0, SUBFRAMES), true_exposure / 3) for _ in range(random.choice([0, 0, 2, 2, 4]))
    ]
    threshold = float(clips.threshold[index]) * np.exp(random.normal(0, 0.25))
    if not earlier:
        threshold = TYPICAL_THRESHOLD
    starts = (stamp + assumed_exposure * np.array(INSTANTS)).round().clip(0, wanted).astype(int)
    working = working_pixels(0.15, frames.shape[1], random)
    shown = int(np.clip(round(wanted + frame_lead), 0, SUBFRAMES - 1))
    net_events = torch.stack([sum_between(clips.events[index], start, wanted) for start in starts])
    return BlurExample(
        keyframe=keyframe,
        background=torch.stack([keyframe, *earlier]).median(0).values,
        log_changes=threshold * working * net_events,
        elapsed=torch.full((1, 1, 1), elapsed),
        truth=(gain * frames[shown, None]).clamp(0, 1) + BLACK_LEVEL,
        flow=sum_between(clips.flow[index], round(stamp), wanted),
    )
