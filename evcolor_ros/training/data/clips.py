"""Runs of consecutive frames from recordings, with their events, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Reset
from evcolor_ros.recordings.recording import open_recording
from evcolor_ros.simulation.settings import SimConfig

_FRAMES = 32
_BYTES = 2_000_000_000


class Clip(NamedTuple):
    frames: list[Frame]
    events: Events


def gather_clips(
    paths: Sequence[Path], span: tuple[float, float], least_frames: int, seed: int, with_events: bool = True
) -> list[Clip]:
    """An even sample of each recording."""
    random, clips = np.random.default_rng(seed), []
    for path in paths:
        recording = open_recording(path, simulation=SimConfig(seed=seed))
        recording.first_frame(registered=False)
        kept: list[Clip] = []
        room = _BYTES // len(paths)
        for seen, clip in enumerate(_clips(recording.part(span, with_events), least_frames)):
            room -= 13 * len(clip.events) + sum(frame.image.nbytes for frame in clip.frames)
            if room > 0 or not kept:
                kept.append(clip)
            elif (slot := random.integers(seen + 1)) < len(kept):
                kept[slot] = clip
        require(kept, f"{path} has no {least_frames} frames in a row.")
        clips += kept
    return clips


def _clips(items: Iterable[Item], least_frames: int) -> Iterator[Clip]:
    frames: list[Frame] = []
    packets: list[Events] = []
    for item in _ended(items):
        if isinstance(item, Reset) or (isinstance(item, Frame) and len(frames) == _FRAMES):
            if len(frames) >= least_frames:
                yield Clip(frames, Events.join(packets).in_order())
            frames, packets = [], packets[-2:] if isinstance(item, Frame) else []
        if isinstance(item, Frame):
            frames.append(item)
        elif isinstance(item, Events):
            packets = [*packets, item] if frames else [*packets[-1:], item]


def _ended(items: Iterable[Item]) -> Iterator[Item]:
    yield from items
    yield Reset()
