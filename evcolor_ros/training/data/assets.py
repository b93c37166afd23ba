"""What training scenes are made of: crops of video, generated textures and generated outlines.

The numbers in the generating functions are the training distribution. Sizes are in pixels.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Image
from evcolor_ros.recordings.readers.files import VIDEO_SUFFIXES
from evcolor_ros.recordings.readers.video import read_video

SIDE = 256
"""Of every texture, in pixels."""
CLIP_FRAMES = 8
_CLIPS = 480
"""In all, shared evenly between the videos. They take 750 MB."""
_CROPS_PER_RUN = 3
_MAX_VIDEO_HEIGHT = 720


class Assets(NamedTuple):
    clips: Tensor
    """uint8 (clips, frames, 3, SIDE, SIDE)."""
    textures: Tensor
    """uint8 (textures, 3, SIDE, SIDE)."""
    outlines: Tensor
    """uint8 (outlines, 1, SIDE, SIDE)."""


def gather_assets(paths: Sequence[Path], generated: int, seed: int, device: torch.device) -> Assets:
    """Take crops from the videos (or folders of videos) in `paths`. With none, textures stand in for them."""
    random = np.random.default_rng(seed)
    videos = [video for path in paths for video in _videos_at(path)]
    textures = np.stack([_texture(random) for _ in range(generated)])
    outlines = np.stack([_outline(random)[..., None] for _ in range(2 * generated)])
    clips = [clip for video in videos for clip in _sample_clips(video, max(1, _CLIPS // len(videos)), random)]
    moving = np.stack(clips) if clips else np.repeat(textures[:, None], CLIP_FRAMES, axis=1)
    return Assets(*(torch.from_numpy(array).to(device).movedim(-1, -3) for array in (moving, textures, outlines)))


def _videos_at(path: Path) -> list[Path]:
    videos = sorted(p for p in path.iterdir() if p.suffix.lower() in VIDEO_SUFFIXES) if path.is_dir() else [path]
    require(videos, f"{path} holds no video files.")
    return videos


def _sample_clips(video: Path, count: int, random: Generator) -> list[Image]:
    """An even sample of the video's clips, in bounded memory: reservoir sampling."""
    kept: list[Image] = []
    for seen, clip in enumerate(_clips(video, random)):
        if seen < count:
            kept.append(clip)
            continue
        place = random.integers(seen + 1)
        if place < count:
            kept[place] = clip
    require(kept, f"{video} has fewer than {CLIP_FRAMES} frames.")
    return kept


def _clips(video: Path, random: Generator) -> Iterator[Image]:
    """Random square crops, each (CLIP_FRAMES, SIDE, SIDE, 3)."""
    frames = (frame.image for frame in read_video(video, height=_MAX_VIDEO_HEIGHT))
    for run in zip(*[frames] * CLIP_FRAMES, strict=False):  # Consecutive runs of that many frames.
        height, width = run[0].shape[:2]
        for _ in range(_CROPS_PER_RUN):
            side = max(1, int(min(height, width) * random.uniform(0.5, 1)))
            top, left = random.integers(height - side + 1), random.integers(width - side + 1)
            crops = (image[top : top + side, left : left + side] for image in run)
            yield np.stack([cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for crop in crops])


def _texture(random: Generator) -> Image:
    """Overlapping shapes of many sizes, sometimes on a chequerboard, under uneven light."""
    saturation = random.uniform(0.1, 1)

    def colour() -> list[float]:
        return list(255 * (saturation * random.random(3) + (1 - saturation) * random.random()))

    canvas = np.full((SIDE, SIDE, 3), colour(), np.uint8)
    if random.random() < 0.25:
        rows, columns = np.indices((SIDE, SIDE)) // random.integers(4, 40, (2, 1, 1))
        canvas[(rows * random.integers(2) + columns) % 2 == 0] = colour()
    sizes = np.exp(random.uniform(np.log(2), np.log(80), int(np.exp(random.uniform(1.5, 6)))))
    for size in np.sort(sizes)[::-1]:
        _draw_shape(canvas, random.uniform(0, SIDE, 2), size, colour(), random)
    shading = sum(_clouds(cells, random) * random.uniform(0, 0.25) ** 1.5 * 2 for cells in (3, 12, 48, 128))
    return np.clip(canvas * np.exp(shading)[..., None], 0, 255).astype(np.uint8)


def _outline(random: Generator) -> Image:
    """One object, a scatter of small ones, or something ragged like foliage or a splash."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    kind = random.random()
    if kind < 0.55:
        size = np.exp(random.uniform(np.log(8), np.log(70)))
        for _ in range(random.integers(1, 5)):
            _draw_shape(canvas, SIDE / 2 + random.normal(0, size / 2, 2), size, [255], random)
    elif kind < 0.8:
        size = np.exp(random.uniform(np.log(2), np.log(16)))
        for _ in range(random.integers(4, 50)):
            _draw_shape(canvas, random.uniform(0, SIDE, 2), size * random.uniform(0.5, 1.5), [255], random)
    else:
        field = _clouds(5, random) + random.uniform(0, 0.7) * _clouds(int(random.integers(12, 70)), random)
        canvas = np.clip((field - random.uniform(0.2, 1.2)) * 3000, 0, 255).astype(np.uint8)
    return canvas


def _draw_shape(canvas: Image, centre: np.ndarray, size: float, colour: list[float], random: Generator) -> None:
    """A regular polygon, squashed and rotated. It is sometimes as thin as a pole or a wire."""
    corners = random.choice([3, 4, 4, 6, 24])
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    squash = random.uniform(0.4, 1) if random.random() < 0.8 else random.uniform(0.02, 0.15)
    rotation = random.uniform(0, 2 * np.pi) if random.random() < 0.6 else random.integers(4) * np.pi / 2
    points = (np.cos(angles) + 1j * squash * np.sin(angles)) * size / np.sqrt(squash) * np.exp(1j * rotation)
    polygon = centre + np.stack([points.real, points.imag], axis=1)
    cv2.fillPoly(canvas, [np.round(16 * polygon).astype(np.int32)], colour, cv2.LINE_AA, shift=4)


def _clouds(cells: int, random: Generator) -> np.ndarray:
    """Smooth noise of about unit variance, with `cells` features across."""
    return cv2.resize(random.normal(size=(cells, cells)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
