"""Short grey clips with their events, from which the examples for restoration are cut.

Restoration needs long motion and many sharp instants, but no colour. So these scenes are flat grey layers, which are
far cheaper to draw than those that synthesis learns from. Time is counted in sub-frames.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from evcolor_ros.core.stream import Floats
from evcolor_ros.simulation.sensor_params import SensorParams
from evcolor_ros.simulation.stepped_sensor import SteppedSensor
from evcolor_ros.training.data.assets import SIDE, Assets
from evcolor_ros.training.data.sampler import BatchSampler

SUBFRAMES = 64
FLOW_BLOCK = 8
"""The side, in pixels, of the blocks for which the flow is kept."""

_CLIPS_AT_ONCE = 2  # Few enough for the sensor's planes to stay in the cache.


class SimulatedClips(NamedTuple):
    """Each field has the shape (clips, SUBFRAMES, ...)."""

    frames: Tensor
    """uint8 (..., size, size): the sharp scene at the end of each sub-frame."""
    events: Tensor
    """int8 (..., size, size): ON minus OFF events during each sub-frame."""
    flow: Tensor
    """float16 (..., 2, size / 8, size / 8): how far away, in pixels, each block was one sub-frame earlier."""
    threshold: Tensor
    """float32, of shape (clips,) alone: the mean contrast threshold."""


@torch.no_grad()
def simulate_clips(assets: Assets, count: int, size: int, seed: int, fixed_share: float) -> SimulatedClips:
    """In `fixed_share` of the clips the camera stands still, and only objects move."""
    random = np.random.default_rng(seed)
    blocks = size // FLOW_BLOCK
    clips = SimulatedClips(
        frames=torch.empty(count, SUBFRAMES, size, size, dtype=torch.uint8),
        events=torch.empty(count, SUBFRAMES, size, size, dtype=torch.int8),
        flow=torch.empty(count, SUBFRAMES, 2, blocks, blocks, dtype=torch.float16),
        threshold=torch.empty(count),
    )
    for first in range(0, count, _CLIPS_AT_ONCE):
        batch = slice(first, min(first + _CLIPS_AT_ONCE, count))
        scenes = [_scene(assets, size, fixed_share, random) for _ in range(batch.start, batch.stop)]
        light = torch.from_numpy(np.stack([pictures for pictures, _ in scenes]))
        seen_by_events = torch.from_numpy(np.stack([_misregistered(pictures, random) for pictures, _ in scenes]))
        sampler = BatchSampler(len(scenes), int(random.integers(2**62)), light.device)
        clips.events[batch], clips.threshold[batch] = _events(seen_by_events, sampler)
        clips.events[batch] *= torch.stack([working_pixels(0.08, size, random) for _ in scenes])[:, None]
        clips.frames[batch] = (255 * light[:, 1:]).round_().clamp_(0, 255)
        clips.flow[batch] = torch.from_numpy(np.stack([flow for _, flow in scenes]))
    return clips


def sum_between(per_subframe: Tensor, start: int, end: int) -> Tensor:
    """What adds up from the end of one sub-frame to the end of another. Backwards in time, it has the other sign."""
    total = per_subframe[min(start, end) + 1 : max(start, end) + 1].float().sum(0)
    return total if end >= start else -total


def _scene(assets: Assets, size: int, fixed_share: float, random: Generator) -> tuple[Floats, Floats]:
    """A background and up to two moving objects: the pictures (SUBFRAMES + 1, size, size) and the flow between them."""
    speed = _log_uniform(0.25, 2.2, random)  # In pixels per sub-frame.
    is_fixed_camera = random.random() < fixed_share
    camera = _path(0 if is_fixed_camera else speed, random)
    transforms = _transforms(camera, size, random)
    pictures = _drawn(_texture(assets, random), transforms, size)
    flow = _flow(transforms, size)

    for _ in range(random.integers(is_fixed_camera, 3)):
        has_own_motion = is_fixed_camera or random.random() < 0.5
        own_speed = speed * _log_uniform(0.4, 1.8, random) * has_own_motion
        path = random.uniform(1, 2) * camera + _path(own_speed, random)
        transforms = _transforms(path, size, random)
        outline = assets.outlines[random.integers(len(assets.outlines)), 0].div(255).numpy()
        if random.random() < 0.35:
            outline = _shrunk(outline, random.uniform(0.25, 0.7))
        opacity = _drawn(outline, transforms, size)
        pictures += opacity * (_drawn(_texture(assets, random), transforms, size) - pictures)
        centres = slice(FLOW_BLOCK // 2, None, FLOW_BLOCK)
        flow = np.where(opacity[1:, None, centres, centres] > 0.5, _flow(transforms, size), flow)

    if random.random() < 0.4:
        softness = random.uniform(0.4, 1.1)
        pictures = np.stack([cv2.GaussianBlur(picture, (5, 5), softness) for picture in pictures])
    return pictures, flow


def _shrunk(outline: Floats, scale: float) -> Floats:
    """The same canvas, with a smaller object in its middle."""
    margin = round(SIDE * (1 - scale) / 2)
    small = cv2.resize(outline, (SIDE - 2 * margin, SIDE - 2 * margin), interpolation=cv2.INTER_AREA)
    return np.pad(small, margin).astype(np.float32)


def _texture(assets: Assets, random: Generator) -> Floats:
    """A grey picture from 0 to 1. Its random gamma covers both linear sensors and display-ready video."""
    is_filmed = random.random() < 0.72
    pictures = assets.clips[:, 0] if is_filmed else assets.textures
    # Much footage is sky or road, which fires few events. So take the busier of two pictures.
    pair = pictures.numpy()[random.integers(len(pictures), size=2)]
    colour = max(pair, key=lambda picture: picture[1, 64:-64:2, 64:-64:2].std())
    grey = np.tensordot(random.dirichlet([3, 6, 2]), colour / 255, axes=1)
    if not is_filmed:  # Generated textures have more grain than any real scene.
        grey = cv2.medianBlur(grey.astype(np.float32), 5)
    grey = (grey - random.uniform(0, 0.9) * np.percentile(grey[::4, ::4], 1)).clip(min=0)
    grey = grey ** _log_uniform(0.9, 2.2, random)
    brightest = max(np.percentile(grey[::4, ::4], 99), 0.05)
    return np.asarray(np.clip(grey * random.uniform(0.45, 1) / brightest, 0, 1), np.float32)


def _path(speed: float, random: Generator) -> NDArray[np.float64]:
    """A drift and a sway: for each instant, the shift in x and y in pixels, the turn, and the log of the zoom."""
    time = np.arange(SUBFRAMES + 1)[:, None]
    reach = speed * np.array([1, 0.7, 0.005, 0.004]) * (random.random(4) < [0.95, 0.85, 0.5, 0.5])
    sway_share = random.random() * (random.random() < 0.6)
    radians_per_subframe = _log_uniform(0.04, 0.45, random) * random.uniform(0.7, 1.3, 4)
    sway = 1.4 * random.normal(size=4) * np.sin(radians_per_subframe * time + random.uniform(0, 2 * np.pi, 4))
    velocity = reach * ((1 - sway_share) * random.normal(size=4) + sway_share * sway)
    if random.random() < 0.15:  # It stops for a while, and the picture must be remembered.
        velocity *= np.clip(np.abs(time - random.uniform(20, SUBFRAMES)) / 4 - random.uniform(1, 4), 0, 1)
    path = velocity.cumsum(axis=0)
    return np.asarray(path - path[SUBFRAMES // 2])


def _transforms(path: NDArray[np.float64], size: int, random: Generator) -> NDArray[np.float64]:
    """For each instant, the 3x3 matrix from a pixel to its place in a texture."""
    turn = path[:, 2] + (random.uniform(0, 2 * np.pi) if random.random() < 0.3 else random.normal(0, 0.05))
    scale = _log_uniform(0.6, 1.8, random) * np.exp(path[:, 3].clip(-0.5, 0.5))
    matrices = np.zeros((len(path), 3, 3))
    matrices[:, 0, 0] = scale * np.cos(turn)
    matrices[:, 0, 1] = -scale * np.sin(turn)
    matrices[:, 1, 0] = scale * np.sin(turn)
    matrices[:, 1, 1] = scale * np.cos(turn)
    shift = (matrices[:, :2, :2] @ (path[:, :2, None] - size / 2))[..., 0]
    matrices[:, :2, 2] = shift + SIDE * random.uniform(0.35, 0.65, 2)
    matrices[:, 2, 2] = 1
    return matrices


def _drawn(texture: Floats, transforms: NDArray[np.float64], size: int) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    views = [
        cv2.warpAffine(texture, m[:2], (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT) for m in transforms
    ]
    return np.asarray(np.stack(views), np.float32)


def _flow(transforms: NDArray[np.float64], size: int) -> Floats:
    y, x = np.mgrid[FLOW_BLOCK // 2 : size : FLOW_BLOCK, FLOW_BLOCK // 2 : size : FLOW_BLOCK]
    displacement = np.linalg.solve(transforms[:-1], transforms[1:]) - np.eye(3)
    return np.asarray(np.tensordot(displacement[:, :2], np.stack([x, y, np.ones_like(x)]), axes=1), np.float32)


def _misregistered(pictures: Floats, random: Generator) -> Floats:
    """Some rigs have two cameras, which are a pixel apart."""
    if random.random() < 0.85:
        return pictures
    top, left = random.integers(3, size=2)
    size = pictures.shape[1]
    return np.pad(pictures, ((0, 0), (1, 1), (1, 1)), "edge")[:, top : top + size, left : left + size]


def _events(light: Tensor, sampler: BatchSampler) -> tuple[Tensor, Tensor]:
    """The net events of random sensors that watch `light` (clips, SUBFRAMES + 1, size, size), and their thresholds."""
    threshold = 0.19 * sampler.normal(0.5, 1, 1).clamp(-1.2, 1.2).exp()
    imbalance = sampler.normal(0.27, 1, 1) + sampler.chance(0.08, 1, 1) * sampler.normal(2, 1, 1)
    params: dict[str, Any] = {  # Their unit of time is one sub-frame, not one second.
        "on_threshold": threshold * imbalance.relu().exp(),
        "off_threshold": threshold * (-imbalance).relu().exp(),
        "mismatch": sampler.log_uniform(0.03, 0.3, 1, 1),
        "dark_level": sampler.log_uniform(0.005, 0.15, 1, 1),
        "bandwidth_hz": sampler.log_uniform(0.2, 10, 1, 1),
        "refractory_s": sampler.log_uniform(0.01, 1, 1, 1),
        "noise_hz": sampler.log_uniform(1e-4, 1e-2, 1, 1),
        "noise_on_share": sampler.uniform(0.35, 1, 1, 1),
        "hot_share": sampler.chance(0.6, 1, 1) * sampler.log_uniform(1e-4, 3e-3, 1, 1),
        "hot_hz": sampler.log_uniform(0.1, 3, 1, 1),
    }
    pixels = SteppedSensor(SensorParams(**params), light[:, 0], sampler.random)
    fired = [pixels.advance(light[:, step], 1.0) for step in range(1, SUBFRAMES + 1)]
    events = torch.stack([step.signal + step.noise for step in fired], dim=1)
    events *= _recorded_subframes(sampler)[:, :, None, None]
    return events.clamp_(-20, 20), threshold.flatten()


def _recorded_subframes(sampler: BatchSampler) -> Tensor:
    """Some streams have gaps, as when a link is saturated."""
    phase = (torch.arange(SUBFRAMES) / sampler.uniform(4, 28, 1) + sampler.uniform(0, 1, 1)) % 1
    return phase >= sampler.chance(0.18, 1) * sampler.uniform(0.1, 0.55, 1)


def working_pixels(chance: float, size: int, random: Generator) -> Tensor:
    """Events that were resampled into another camera's view leave rows and columns empty. With `chance`, these do."""
    is_empty = (np.arange(size) + random.uniform(0, 30)) % random.uniform(5, 30) < 1
    is_empty &= random.random() < chance
    return torch.from_numpy(~(is_empty | is_empty[:, None]))


def _log_uniform(low: float, high: float, random: Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
