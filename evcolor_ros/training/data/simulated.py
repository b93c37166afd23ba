"""Episodes from random scenes, each filmed by its own random camera. The truth is free of the camera's noise."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.units import SECOND
from evcolor_ros.synthesis.calibration.pixels import HotPixels
from evcolor_ros.synthesis.calibration.threshold import ThresholdEstimator
from evcolor_ros.synthesis.events.representation import EVENT_BINS, LOOK_BACK, TOTAL_BIN, bin_edges
from evcolor_ros.synthesis.models.context import BACKGROUND_KEYFRAMES, median_background
from evcolor_ros.synthesis.models.image_ops import luma, to_intensity
from evcolor_ros.training.data.assets import Assets
from evcolor_ros.training.data.batch import QUERIES, Episodes, ages_in_steps, commit_times, step_starts
from evcolor_ros.training.data.random_camera import EventRecord, RandomCamera
from evcolor_ros.training.data.random_scene import RandomScenes
from evcolor_ros.training.data.sampler import BatchSampler


@torch.no_grad()
def simulate_episodes(assets: Assets, count: int, size: int, seed: int) -> Episodes:
    device = assets.clips.device
    draw = BatchSampler(count, seed, device)
    interval_s = draw.either(0.5, draw.log_uniform(0.02, 0.3), draw.uniform(0.2, 0.7))  # Between key-frames.
    interval_ns = (interval_s * SECOND).long().cpu().numpy()
    random = np.random.default_rng(seed)
    schedules = [_schedule(interval, random) for interval in interval_ns]
    times, starts, commits = (np.stack(field) for field in zip(*schedules, strict=True))
    seconds = torch.from_numpy(times / SECOND).float().to(device)

    scenes = RandomScenes(assets, draw, size)
    camera = RandomCamera(scenes, draw, interval_s, size)
    record = camera.events(-interval_s - LOOK_BACK / SECOND, seconds[:, -1])
    keyframes = [camera.keyframe(-age * interval_s) for age in reversed(range(BACKGROUND_KEYFRAMES))]

    # A stream's first key-frames have little or no past, and the very first may have no events before it.
    few = draw.either(0.5, 1, 2 + draw.index(3))
    known_keyframes = draw.either(0.5, BACKGROUND_KEYFRAMES, few)
    # Before calibration an ideal sensor looks like a binned one, whose events the network must not learn to trust.
    known_keyframes = known_keyframes.maximum(2 * camera.is_ideal.long())
    stream_start_s = draw.either(0.5, -draw.uniform(0, 0.03), -torch.inf).where(known_keyframes == 1, -torch.inf)
    backgrounds = torch.stack([median_background(keyframes[-n:]) for n in range(1, BACKGROUND_KEYFRAMES + 1)])

    # Calibrate on the last pair of key-frames, as synthesis would.
    has_pair = (known_keyframes > 1).view(-1, 1, 1)
    before, after = (luma(to_intensity(keyframe)) for keyframe in keyframes[-2:])
    pair_bins = _count_bins(record, bin_edges(-interval_ns, 0, 0), stream_start_s) * has_pair[..., None]
    valid_mask = HotPixels.empty(after).updated(pair_bins[:, TOTAL_BIN, None]).valid_mask
    covariance = ThresholdEstimator.of_pair(before, after, pair_bins, valid_mask).covariance
    fit = ThresholdEstimator(covariance * has_pair).fit(camera.stated_threshold)  # type: ignore[arg-type]

    edges = bin_edges(0, starts, times)
    event_bins = [_count_bins(record, edges[:, query], stream_start_s).short() for query in range(QUERIES)]
    return Episodes(
        keyframe=keyframes[-1],
        background=backgrounds[known_keyframes - 1, torch.arange(count, device=device)],
        contrast_threshold=fit.threshold[..., None, None] * valid_mask,
        sensor_features=fit.sensor_features,
        noise_variance=camera.frame_noise.flatten() ** 2,
        event_bins=torch.stack(event_bins, dim=1),
        ages=ages_in_steps(times, starts).to(device),
        commits=torch.from_numpy(commits).to(device),
        truth=torch.stack([to_intensity(255 * camera.clean_frame(t)).half() for t in seconds.T], dim=1),
        flow=torch.stack([scenes.flow(t / interval_s).half() for t in seconds.T], dim=1),
        scored=torch.ones_like(seconds),
    )


def _schedule(interval: int, random: Generator) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """The time of each query before the next key-frame, the start of its step, and whether it is a commit.

    At least one or two queries fall between commits.
    """
    all_commits = commit_times(random)
    commits = all_commits[all_commits <= interval][: QUERIES - 2 + random.integers(2)]
    end = min(interval, all_commits[len(commits)])
    others = random.integers(end // 30, end, QUERIES - len(commits))
    times = np.sort(np.concatenate([commits, others]))
    return times, step_starts(times, commits), np.isin(times, commits)


def _count_bins(record: EventRecord, edges: NDArray[np.int64], stream_start_s: Tensor) -> Tensor:
    """(B, EVENT_BINS, H, W), from the bins' edges in ns, (B, EVENT_BINS, 2)."""
    seconds = torch.from_numpy(edges / SECOND).float().to(stream_start_s.device)
    seconds = seconds.maximum(stream_start_s[:, None, None])
    bins = []
    for index in range(EVENT_BINS):
        net, total = (record.until(seconds[:, index, 1]) - record.until(seconds[:, index, 0])).unbind(1)
        bins.append(total if index == TOTAL_BIN else net)
    return torch.stack(bins, dim=1)
