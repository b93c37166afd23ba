"""Training examples: a key-frame, its past, and several later frames to predict, as synthesis meets them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.units import SECOND
from evcolor_ros.synthesis.calibration.pixels import HotPixels
from evcolor_ros.synthesis.calibration.threshold import ThresholdEstimator
from evcolor_ros.synthesis.events.representation import LOOK_BACK, STEP, TOTAL_BIN, bin_edges
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.training.data.assets import Assets
from evcolor_ros.training.data.random_camera import EventRecord, RandomCamera
from evcolor_ros.training.data.random_scene import Scenes
from evcolor_ros.training.data.sampler import BatchSampler

QUERIES = 8


class Sequences(NamedTuple):
    """Each field starts with the sample axis; those from `counts` on continue with the query axis."""

    key: Tensor
    backdrop: Tensor
    worth: Tensor
    traits: Tensor
    noise_variance: Tensor
    counts: Tensor
    ages: Tensor
    truth: Tensor
    flow: Tensor
    scored: Tensor
    """1 where there is a truth, else 0."""

    def mirrored(self, axis: int) -> "Sequences":
        """Flipped left to right (-1) or top to bottom (-2)."""
        flipped = Sequences(*(field.flip(axis) if field.ndim >= 4 else field for field in self))
        flipped.flow[:, :, -1 - axis].neg_()
        return flipped


@torch.no_grad()
def simulate_episodes(materials: Assets, samples: int, size: int, seed: int) -> Sequences:
    draw = BatchSampler(samples, seed, materials.clips.device)
    interval = torch.where(draw.chance(0.5) > 0, draw.log_uniform(0.02, 0.3), draw.uniform(0.2, 0.7))
    interval_ns = (interval * SECOND).long().cpu().numpy()
    step_t, t = _queries(interval_ns, np.random.default_rng(seed))
    seconds = torch.from_numpy(t / SECOND).float().to(draw.device)

    scenes = Scenes(materials, draw, size)
    rig = RandomCamera(scenes, draw, interval, size)
    record = rig.events(-interval - LOOK_BACK / SECOND, seconds[:, -1])
    keyframes = [rig.keyframe(-age * interval) for age in reversed(range(BACKGROUND_KEYFRAMES))]

    # A stream's first key-frames have little or no past, and the very first may have no events before it.
    known = torch.where(
        draw.chance(0.5) > 0, BACKGROUND_KEYFRAMES, torch.where(draw.chance(0.5) > 0, 1, 2 + draw.index(3))
    )
    first_event = torch.where((known == 1) & (draw.chance(0.5) > 0), -draw.uniform(0, 0.03), -torch.inf)
    backdrops = torch.stack([median_background(keyframes[-count:]) for count in range(1, BACKGROUND_KEYFRAMES + 1)])

    before, key = (to_intensity(frame) for frame in keyframes[-2:])
    counts = _count(record, bin_edges(-interval_ns, 0, 0), torch.full_like(interval, -torch.inf))
    counts = counts * (known > 1).view(-1, 1, 1, 1)
    valid_mask = HotPixels.empty(key).updated(counts[:, TOTAL_BIN, None]).valid_mask
    learned = ThresholdEstimator.of_pair(luma(before), luma(key), counts, valid_mask)
    fit = ThresholdEstimator(learned.covariance * (known > 1).view(-1, 1, 1)).fit()

    bounds = bin_edges(0, step_t, t)
    return Sequences(
        key=keyframes[-1],
        backdrop=backdrops[known - 1, torch.arange(samples, device=draw.device)],
        worth=fit.threshold[..., None, None] * valid_mask,
        traits=fit.sensor_features,
        noise_variance=rig.frame_noise.flatten() ** 2,
        counts=torch.stack(
            [_count(record, bounds[:, i], first_event).clamp(-127, 127).char() for i in range(QUERIES)], dim=1
        ),
        ages=torch.from_numpy(np.stack([t, t - step_t], axis=2) / STEP).float().to(draw.device),
        truth=torch.stack([to_intensity(255 * rig.clean_frame(at)).half() for at in seconds.T], dim=1),
        flow=torch.stack([scenes.flow(at / interval).half() for at in seconds.T], dim=1),
        scored=torch.ones_like(seconds),
    )


def _queries(intervals: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the last commit before it and its time. Every commit on the way is itself a query."""
    times = []
    for interval in intervals:
        commits = min(interval // STEP, QUERIES - 2 + random.integers(2))
        last = min(interval, (commits + 1) * STEP)
        loose = random.integers(last // 30, last, QUERIES - commits)
        times.append(np.sort(np.concatenate([STEP * np.arange(1, commits + 1), loose])))
    t = np.stack(times)
    return (t - 1) // STEP * STEP, t


def _count(record: EventRecord, bounds: np.ndarray, first_event: Tensor) -> Tensor:
    edges = torch.from_numpy(bounds / SECOND).float().to(first_event.device).maximum(first_event[:, None, None])
    planes = [
        (record.until(end) - record.until(start))[:, int(plane == TOTAL_BIN)]
        for plane, (start, end) in enumerate(edges.permute(1, 2, 0))
    ]
    return torch.stack(planes, dim=1)
