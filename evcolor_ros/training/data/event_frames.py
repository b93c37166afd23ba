"""Examples for the networks of Pini et al.: consecutive frames, and one event frame between each two."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.core.accumulation import net_events
from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Events, Frame, as_rgb
from evcolor_ros.synthesis.models.image_ops import luma
from evcolor_ros.synthesis.models.pini import polarity_frame
from evcolor_ros.training.data.batch import Batch
from evcolor_ros.training.data.clips import RecordedClip
from evcolor_ros.training.settings import TrainConfig

SEQUENCE_LENGTH = 6
"""The frames that are synthesized after a key-frame."""


def event_frame_sequences(clips: Sequence[RecordedClip], count: int, config: TrainConfig, random: Generator) -> Batch:
    """Frames, uint8 (count, 7, 3, H, W), and event frames, float16 (count, 6, 1, H, W).

    They are whole frames at the height `config.size`. If the recordings differ in shape, all are cut to the narrowest.
    """
    widths = [_width_at(clip.frames[0], config.size) for clip in clips]
    narrowest = min(widths)
    all_frames = []
    all_event_frames = []
    for index in random.integers(len(clips), size=count):
        clip = clips[index]
        size = widths[index], config.size
        first = random.integers(len(clip.frames) - SEQUENCE_LENGTH)
        chosen = clip.frames[first : first + SEQUENCE_LENGTH + 1]
        frames = torch.from_numpy(np.stack([resized(as_rgb(frame.image), size) for frame in chosen])).movedim(3, 1)
        if config.event_frames == "polarity_sum":
            event_frames = _polarity_frames(clip.events, chosen, size)
        else:
            event_frames = (luma(frames / 255) + BLACK_LEVEL).log().diff(dim=0)
        left = random.integers(widths[index] - narrowest + 1)
        all_frames.append(frames[..., left : left + narrowest])
        all_event_frames.append(event_frames[..., left : left + narrowest].half())
    return torch.stack(all_frames), torch.stack(all_event_frames)


def _width_at(frame: Frame, height: int) -> int:
    """A multiple of 16, rounded so as to give the paper's sizes: 256x192 for a DAVIS346, and 416x128 for KITTI."""
    frame_width, frame_height = frame.size
    return 16 * max(int(frame_width / frame_height * height / 16 + 0.25), 1)


def _polarity_frames(events: Events, frames: Sequence[Frame], size: tuple[int, int]) -> Tensor:
    cuts = events.t.searchsorted([frame.t for frame in frames], "right")
    sums = [resized(net_events(events[start:end], frames[0].size), size) for start, end in pairwise(cuts)]
    return polarity_frame(torch.from_numpy(np.stack(sums))[:, None])
