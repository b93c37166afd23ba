"""Training episodes cut from recordings. The later frames are the truth, and the true motion is unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import as_rgb
from evcolor_ros.synthesis.calibration.sensor_model import SensorModel
from evcolor_ros.synthesis.calibration.threshold import TYPICAL_THRESHOLD
from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import STEP
from evcolor_ros.synthesis.models.baselines import Hold
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES
from evcolor_ros.synthesis.models.image_ops import to_intensity, to_uint8
from evcolor_ros.synthesis.models.network import padded_shape
from evcolor_ros.synthesis.state import Keyframe
from evcolor_ros.synthesis.step import count_bins, start_at_keyframe, to_tensor
from evcolor_ros.training.data.clips import Clip
from evcolor_ros.training.data.simulated import QUERIES, Sequences

_CROPS = 6
_FRAME_NOISE = 1e-4


@torch.no_grad()
def recorded_episodes(clips: Sequence[Clip], samples: int, size: int, seed: int) -> Sequences:
    random = np.random.default_rng(seed)
    usable = [(clip, i) for clip in clips for i in range(len(clip.frames) - 1) if _gap(clip, i) <= QUERIES * STEP]
    require(usable, f"The frames are over {QUERIES * STEP // 10**6} ms apart, which is too far to learn from.")

    def crops() -> Iterator[Sequences]:
        while True:
            whole = _episode(*usable[random.integers(len(usable))], random)
            yield from (_crop(whole, size, random) for _ in range(_CROPS))

    return Sequences(*map(torch.cat, zip(*islice(crops(), samples), strict=True)))


def _gap(clip: Clip, index: int) -> int:
    return clip.frames[index + 1].t - clip.frames[index].t


def _episode(clip: Clip, index: int, random: Generator) -> Sequences:
    key, every = clip.frames[index], int(random.choice([2, 3, 4, 6, 6, 6]))
    shape = key.image.shape[:2]
    events = EventBuffer(np.ones(shape, bool), padded_shape(*shape))
    events.add(clip.events)
    sensor = SensorModel.uncalibrated(torch.zeros(1, 1, *events.padded_shape), TYPICAL_THRESHOLD)
    state = None
    for frame in clip.frames[index::-every][: random.choice([1, 2, 3, BACKGROUND_KEYFRAMES])][::-1]:
        state = start_at_keyframe(Hold(), events, state or sensor, Keyframe(frame.t, as_rgb(frame.image)))
    assert state

    # Every commit on the way to a frame must be a query too, though it has no truth.
    later = {frame.t - key.t: frame for frame in clip.frames[index + 1 : index + 7]}
    later = {age: frame for age, frame in later.items() if age <= QUERIES * STEP}
    commits = set(range(STEP, max(later), STEP))
    loose = random.permutation(sorted(later.keys() - commits - {max(later)}))[: QUERIES - 1 - len(commits)]
    ages = np.array(sorted({*commits, *loose.tolist(), max(later)}))
    scored = [age in later for age in ages] + [False] * (QUERIES - len(ages))
    ages = np.pad(ages, (0, QUERIES - len(ages)), "edge")
    starts = (ages - 1) // STEP * STEP
    counts = [
        torch.from_numpy(count_bins(events, replace(state, t=key.t + s), key.t + age)[None]).clamp(-127, 127).char()
        for s, age in zip(starts, ages, strict=True)
    ]
    truth = [to_intensity(to_tensor(as_rgb(later.get(age, key).image), torch.device("cpu"))).half() for age in ages]
    return Sequences(
        key=to_uint8(state.context.keyframe),
        backdrop=to_uint8(state.context.background),
        worth=state.context.contrast_threshold,
        traits=state.context.sensor_features,
        noise_variance=torch.tensor([_FRAME_NOISE]),
        counts=torch.stack(counts, dim=1),
        ages=torch.tensor(np.stack([ages, ages - starts], axis=1)[None] / STEP, dtype=torch.float32),
        truth=torch.stack(truth, dim=1),
        flow=torch.empty(0),
        scored=torch.tensor([scored], dtype=torch.float32),
    )


def _crop(whole: Sequences, size: int, random: Generator) -> Sequences:
    """Of a few random places, the one with most events."""
    height, width = whole.key.shape[2:]
    places = [[int(random.integers(max(side - size, 0) + 1)) for side in (height, width)] for _ in range(2)]

    def cut(field: Tensor, top: int, left: int) -> Tensor:
        part = field[..., top : top + size, left : left + size]
        return pad(part, (0, size - part.shape[-1], 0, size - part.shape[-2]), value=part.flatten()[0].item())

    top, left = max(places, key=lambda place: cut(whole.counts[0, -1, 1], *place).sum().item())
    cropped = Sequences(*(cut(field, top, left) if field.ndim >= 4 else field for field in whole))
    return cropped._replace(flow=torch.zeros(1, QUERIES, 3, size // 4, size // 4, dtype=torch.half))
