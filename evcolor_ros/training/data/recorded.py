"""Episodes cut from recordings. The later frames are the truth, and the true flow is unknown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Frame, as_rgb
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import STEP, TOTAL_BIN
from evcolor_ros.synthesis.keyframe_update import start_at_keyframe, to_tensor
from evcolor_ros.synthesis.models.baselines import Hold
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES
from evcolor_ros.synthesis.models.image_ops import to_intensity, to_uint8
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.state import Keyframe, SynthesisState
from evcolor_ros.synthesis.step import count_bins
from evcolor_ros.training.data.batch import (
    QUERIES,
    Episodes,
    ages_in_steps,
    commit_times,
    concatenate,
    is_image,
    step_starts,
)
from evcolor_ros.training.data.clips import RecordedClip

_MAX_AGE = QUERIES * STEP
_MAX_FRAMES_AHEAD = 6
_KEYFRAME_INTERVALS = (2, 3, 4, 6, 6, 6)
"""In frames, between the earlier key-frames that calibrate the sensor. One is drawn for each episode."""
_KNOWN_KEYFRAMES = (1, 2, 3, BACKGROUND_KEYFRAMES)
_CROPS_PER_EPISODE = 6
_NOISE_VARIANCE = 1e-4
"""Assumed of every recording's frames: a standard deviation of 2.5 levels."""

_CPU = torch.device("cpu")


@torch.no_grad()
def recorded_episodes(clips: Sequence[RecordedClip], count: int, size: int, seed: int) -> Episodes:
    random = np.random.default_rng(seed)
    starts = [
        (clip, index)
        for clip in clips
        for index in range(len(clip.frames) - 1)
        if 0 < clip.frames[index + 1].t - clip.frames[index].t <= _MAX_AGE
    ]
    require(starts, f"The frames are over {_MAX_AGE // MILLISECOND} ms apart, which is too far to learn from.")
    crops: list[Episodes] = []
    while len(crops) < count:
        clip, index = starts[random.integers(len(starts))]
        episode = _whole_episode(clip, index, random)
        crops += [_crop(episode, size, random) for _ in range(_CROPS_PER_EPISODE)]
    return Episodes(*concatenate(crops[:count], _CPU))


def _whole_episode(clip: RecordedClip, index: int, random: Generator) -> Episodes:
    """The episode whose key-frame is `clip.frames[index]`, at the recording's full size."""
    keyframe = clip.frames[index]
    shape = keyframe.image.shape[:2]
    events = EventBuffer(np.ones(shape, bool), padded_shape(*shape))
    events.add(clip.events)
    newest_first = clip.frames[index :: -int(random.choice(_KEYFRAME_INTERVALS))]
    state = _state_after(newest_first[: random.choice(_KNOWN_KEYFRAMES)][::-1], events)

    later_frames = {frame.t - keyframe.t: frame for frame in clip.frames[index + 1 : index + 1 + _MAX_FRAMES_AHEAD]}
    times, commits = _query_times(sorted(later_frames), random)
    starts = step_starts(times, commits)
    event_bins = [
        count_bins(events, replace(state, t=keyframe.t + start), keyframe.t + t)
        for start, t in zip(starts, times, strict=True)
    ]
    truths = [to_tensor(as_rgb(later_frames.get(t, keyframe).image), _CPU) for t in times]
    is_repeat = np.diff(times, prepend=0) == 0
    return Episodes(
        keyframe=to_uint8(state.context.keyframe),
        background=to_uint8(state.context.background),
        contrast_threshold=state.context.contrast_threshold,
        sensor_features=state.context.sensor_features,
        noise_variance=torch.tensor([_NOISE_VARIANCE]),
        event_bins=torch.from_numpy(np.stack(event_bins))[None].short(),
        ages=ages_in_steps(times, starts)[None],
        commits=torch.from_numpy(np.isin(times, commits))[None],
        truth=to_intensity(torch.stack(truths, dim=1)).half(),
        flow=torch.empty(0),
        scored=torch.from_numpy(np.isin(times, list(later_frames)) & ~is_repeat)[None].float(),
    )


def _state_after(keyframes: Sequence[Frame], events: EventBuffer) -> SynthesisState:
    """What synthesis knows once it has seen these key-frames."""
    known: SynthesisState | SensorModel = SensorModel.uncalibrated(
        torch.zeros(1, 1, *events.padded_shape), TYPICAL_THRESHOLD
    )
    for frame in keyframes:
        known = start_at_keyframe(Hold(), events, known, Keyframe(frame.t, as_rgb(frame.image)))
    assert isinstance(known, SynthesisState)
    return known


def _query_times(frame_times: list[int], random: Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`QUERIES` times after the key-frame, and the commits among them.

    They are the last frame within reach, every commit before it, and as many of the other frames as there is room
    for. If that leaves room, the last is repeated.
    """
    commits = commit_times(random)
    if frame_times[0] > commits[-1]:  # Only whole steps reach that far.
        commits = STEP * np.arange(1, QUERIES + 1)
    *earlier, last = (t for t in frame_times if t <= commits[-1])
    commits = commits[commits < last]
    others = random.permutation(np.setdiff1d(earlier, commits))[: QUERIES - 1 - len(commits)]
    times = np.sort(np.concatenate([commits, others, [last]])).astype(np.int64)
    return np.pad(times, (0, QUERIES - len(times)), "edge"), commits


def _crop(episode: Episodes, size: int, random: Generator) -> Episodes:
    """Of two random places, the one with more events. A smaller picture is padded."""
    height, width = episode.keyframe.shape[2:]

    def cut(field: Tensor, top: int, left: int) -> Tensor:
        part = field[..., top : top + size, left : left + size]
        return pad(part, (0, size - part.shape[-1], 0, size - part.shape[-2]), value=part.flatten()[0].item())

    places = random.integers((max(height - size, 0) + 1, max(width - size, 0) + 1), size=(2, 2)).tolist()
    event_counts = episode.event_bins[0, -1, TOTAL_BIN]
    top, left = max(places, key=lambda place: cut(event_counts, *place).sum().item())
    cropped = Episodes(*(cut(field, top, left) if is_image(field) else field for field in episode))
    return cropped._replace(flow=torch.zeros(1, QUERIES, 3, size // 4, size // 4, dtype=torch.half))
