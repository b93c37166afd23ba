"""Runs of consecutive frames from recordings, with their events, in bounded memory."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from evcolor_ros.core.errors import require
from evcolor_ros.core.stream import Events, Frame, Item, Reset, bytes_of
from evcolor_ros.recordings.recording import open_recording
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.training.settings import Parts, TrainConfig

_FRAMES_PER_CLIP = 32
_TRAINING_BYTES = 2_000_000_000
_VALIDATION_BYTES = 500_000_000
_LEAD_IN_PACKETS = 2
"""A clip keeps so many event packets from before its first frame, for the bins that reach back from a key-frame."""

_log = logging.getLogger(__name__)


class RecordedClip(NamedTuple):
    frames: list[Frame]
    events: Events


def gather_split(
    config: TrainConfig, reading: ReaderConfig, min_frames: int, with_events: bool = True
) -> tuple[list[RecordedClip], list[RecordedClip]]:
    """Clips to learn from and clips to score, each of at least `min_frames` frames."""
    random = np.random.default_rng(config.seed)

    def gather(parts: Parts, budget_bytes: int, may_be_short: bool) -> list[RecordedClip]:
        clips = []
        for path, span in parts:
            recording = open_recording(path, simulation=SimConfig(seed=config.seed), **asdict(reading))
            recording.first_frame(registered=False)
            all_clips = _cut_into_clips(recording.part(span, with_events), min_frames)
            kept = _even_sample(all_clips, budget_bytes // len(parts), random)
            part = str(path) if span == (0, 1) else f"The part of {path} from {span[0]:.0%} to {span[1]:.0%}"
            require(kept or may_be_short, f"{part} has no {min_frames} frames in a row.")
            if not kept:
                _log.warning("%s has no %d frames in a row, so it is not scored.", part, min_frames)
            clips += kept
        return clips

    training, validation = config.split()
    return (
        gather(training, _TRAINING_BYTES, may_be_short=False),
        gather(validation, _VALIDATION_BYTES, may_be_short=not config.validation),
    )


def _even_sample(clips: Iterable[RecordedClip], budget_bytes: int, random: np.random.Generator) -> list[RecordedClip]:
    """Reservoir sampling, with as many places as there are first clips that fit `budget_bytes`."""
    kept: list[RecordedClip] = []
    for seen, clip in enumerate(clips):
        budget_bytes -= bytes_of(clip.events) + sum(map(bytes_of, clip.frames))
        if budget_bytes > 0 or not kept:
            kept.append(clip)
            continue
        place = random.integers(seen + 1)
        if place < len(kept):
            kept[place] = clip
    return kept


def _cut_into_clips(items: Iterable[Item], min_frames: int) -> Iterator[RecordedClip]:
    frames: list[Frame] = []
    packets: list[Events] = []
    for item in chain(items, [Reset()]):
        is_full = isinstance(item, Frame) and len(frames) == _FRAMES_PER_CLIP
        if is_full or isinstance(item, Reset):
            if len(frames) >= min_frames:
                yield RecordedClip(frames, Events.join(packets).in_order())
            frames = []
            packets = packets[-_LEAD_IN_PACKETS:] if is_full else []
        if isinstance(item, Frame):
            frames.append(item)
        elif isinstance(item, Events):
            packets.append(item)
            if not frames:
                del packets[:-_LEAD_IN_PACKETS]
