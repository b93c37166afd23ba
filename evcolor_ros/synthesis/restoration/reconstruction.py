"""The picture that is kept up from events while the frames are clipped, too dark or absent.

The network gives its luma. Colour is only ever carried over from key-frames, along the network's flow, and fades
as the scene moves. Where the events are no more than noise the picture is held, so a still scene cannot drift.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from evcolor_ros.core.image.colour import BLACK_LEVEL, LUMA_BLUE, LUMA_GREEN, LUMA_RED
from evcolor_ros.core.stream import Floats
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.synthesis.events.activity import ActivityMask, to_pixels
from evcolor_ros.synthesis.models.image_ops import luma, upsample
from evcolor_ros.synthesis.restoration.frame_quality import CLIPPED_LEVEL, FrameQuality
from evcolor_ros.synthesis.restoration.pixel_ops import Observation, RestorationOps
from evcolor_ros.synthesis.restoration.reconstruction_network import (
    TIME_BINS,
    Memory,
    ReconstructionNetwork,
    traces_after,
)

# Where the scene changes, colour fades to 1 / e after any one of these.
_COLOUR_LIFETIME = SECOND
_COLOUR_TRAVEL = 80.0
"""In pixels."""
_COLOUR_MISMATCH = 0.4
"""A change of luma, as a share of full scale, that the flow does not explain."""
_GREY = 0.004
"""Chroma below this changes no 8-bit level."""
_MAX_COLOUR_NOISE = 0.1
"""A key-frame that is noisier than this, as a share of full scale, says nothing reliable about colour."""

_MIN_STEP_EVENTS = 0.15
"""Per pixel, in the part of the picture that changes."""

# With no key-frame, the brightness of large areas is pulled towards mid-grey, so that it cannot drift.
_MID_GREY = 0.42
_PULL = 0.06
"""The share of the way that it goes in one step."""
# These two are in blocks of the activity mask.
_PULL_SIGMA = 2.0
_RIM_SIGMA = 1.0
_RIM_RIDGE = 0.03

_MATCHING_RANGE = (0.2, 2.0)
_WHITE_QUANTILE = 0.995
_WHITE_STRIDE = 6
_MAX_TONE_STEP = 1.3
_TONE_TIME_CONSTANT = 0.3 * SECOND


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The scene at `t`. Tensors have the shape (1, channels, H, W), padded like the event counts."""

    t: Nanoseconds
    memory: Memory
    chroma: Tensor | None
    """Red and blue, each over luma and less 1. None if the picture is grey."""
    activity: ActivityMask
    white: float | None = None
    """The luma that is shown as white. None until a step has measured it."""
    is_in_camera_tones: bool = False
    """It is still as synthesis left it."""
    short_step: "ShortStep | None" = None
    """The way here, if it held too few events. The next step then starts where this one did."""

    @classmethod
    def blank(cls, t: Nanoseconds, like: Tensor) -> "Reconstruction":
        return cls(t, Memory.blank(like), None, ActivityMask.constant((like.shape[2], like.shape[3]), 0))

    @classmethod
    def of(cls, t: Nanoseconds, intensity: Tensor, log_error: Tensor) -> "Reconstruction":
        """A start from a picture that synthesis made."""
        memory = Memory.of(luma(intensity) - BLACK_LEVEL, log_error.clamp(min=-5))
        activity = ActivityMask.constant((intensity.shape[2], intensity.shape[3]), 0)
        return cls(t, memory, _chroma(intensity), activity, is_in_camera_tones=True)

    def intensity(self) -> Tensor:
        """Tone-mapped, grey or RGB."""
        grey = self.memory.luma / (self.white or 1.0) + BLACK_LEVEL
        if self.chroma is None:
            return grey
        red, blue = self.chroma.split(1, dim=1)
        green = -(red * LUMA_RED + blue * LUMA_BLUE) / LUMA_GREEN
        return torch.cat([red, green, blue], dim=1).add_(1).mul_(grey)


class ShortStep(NamedTuple):
    """Each pass through the network adds a little error, which slow motion must not multiply."""

    start: Reconstruction
    counts: Floats


def advance(
    network: ReconstructionNetwork,
    start: Reconstruction,
    t: Nanoseconds,
    counts: Floats,
    event_weight: float,
    keyframe: tuple[Tensor, FrameQuality] | None = None,
) -> Reconstruction:
    """The scene at `t`, from the net event `counts` (TIME_BINS, H, W) since `start`.

    `event_weight` scales the counts. `keyframe` is one of time `t`, as uint8 (1, 1 or 3, H, W), with its quality.
    """
    activity = _activity_after(start, counts.sum(axis=0))
    if keyframe is None and not activity.in_step.any():
        traces = traces_after(start.memory.traces, _weighted(counts, event_weight, like=start.memory.luma))
        return replace(start, t=t, memory=start.memory._replace(traces=traces), activity=activity, short_step=None)
    if start.short_step:
        origin = start.short_step.start
        counts = _joined(start.short_step.counts, counts, (start.t - origin.t) / (t - origin.t))
        start = origin
    active = activity.since_keyframe

    before = start.memory
    seen = _observation(*keyframe) if keyframe else Observation.absent(before.luma)
    if keyframe and start.is_in_camera_tones:
        before = _matched(before, seen)
    memory, flow = network(before, _weighted(counts, event_weight, like=before.luma), seen)
    if keyframe is None:
        memory = _steadied(before, memory, active)
    if active.min() < 1:
        memory = _held_where_still(before, memory, active, seen)

    chroma = None
    if start.chroma is not None:
        chroma = _carried_chroma(network.unet.ops, replace(start, memory=before), t, memory.luma, flow, active)
    if keyframe:
        chroma = _observed_chroma(chroma, *keyframe)

    events_per_pixel = abs(event_weight) * cv2.norm(counts.ravel(), cv2.NORM_L1) / counts[0].size
    is_short = keyframe is None and events_per_pixel < _MIN_STEP_EVENTS * active.mean()
    short_step = ShortStep(start, counts) if is_short else None
    return Reconstruction(t, memory, chroma, activity, _white(start, t, memory.luma), short_step=short_step)


def _activity_after(start: Reconstruction, net: Floats) -> ActivityMask:
    """Its `since_keyframe` tells what has changed since the network's step began."""
    activity = start.activity
    if start.short_step is None:
        activity = activity._replace(since_keyframe=np.zeros_like(activity.in_step))
    # A block that was active is tested afresh, or its evidence would last for seconds after the motion.
    was_still = activity.in_step < 1
    activity = activity._replace(evidence=activity.evidence * was_still, variance=activity.variance * was_still)
    return activity.updated(net, net)


def _joined(earlier: Floats, later: Floats, earlier_share: float) -> Floats:
    """The counts of two steps in a row, as the bins of one. `earlier_share` is the first one's share of the time."""
    edges = np.linspace(0, 1, TIME_BINS + 1)
    old_edges = np.concatenate([earlier_share * edges[:-1], earlier_share + (1 - earlier_share) * edges])
    elapsed = np.clip((edges[:, None] - old_edges[:-1]) / np.maximum(np.diff(old_edges), 1e-9), 0, 1)
    shares = np.diff(elapsed, axis=0).astype(np.float32)  # (new bins, old bins)
    return np.tensordot(shares, np.concatenate([earlier, later]), axes=1)


def _weighted(counts: Floats, event_weight: float, like: Tensor) -> Tensor:
    events = torch.from_numpy(counts[None]).to(like.device)
    return events if event_weight == 1 else events * event_weight


def _steadied(before: Memory, after: Memory, active: Floats) -> Memory:
    """Events say little about the brightness of large areas, so the network's guess at it is kept in check.

    The mean of the picture stays as it was, or it would sag between key-frames. Then each area goes towards mid-grey.
    """
    old_means, new_means = (
        cv2.resize(memory.luma[0, 0].cpu().numpy(), active.shape[::-1], interpolation=cv2.INTER_AREA)
        for memory in (before, after)
    )
    sag = np.mean(active * (old_means - new_means))
    offset = sag + _PULL * (_MID_GREY - cv2.GaussianBlur(new_means, (0, 0), _PULL_SIGMA))

    # The rim of an active area holds no real change. What the network did there would show as a seam.
    rim = active - cv2.erode(active, np.ones((3, 3), np.uint8))
    rim_change, rim_weight = (
        cv2.GaussianBlur(np.asarray(blocks, np.float32), (0, 0), _RIM_SIGMA)
        for blocks in (rim * (new_means + offset - old_means), rim)
    )
    offset -= rim_change / (rim_weight + _RIM_RIDGE)
    return after._replace(luma=after.luma + after.luma.new_tensor(to_pixels(np.asarray(offset, np.float32))))


def _observation(levels: Tensor, quality: FrameQuality) -> Observation:
    grey = luma(levels.float())
    return Observation.of(quality.gain * grey + quality.offset, (grey >= CLIPPED_LEVEL).float(), quality.noise)


def _matched(memory: Memory, seen: Observation) -> Memory:
    """Scaled to the brightness of the observation, since a spoiled key-frame is not shown in the camera's own tones."""
    ratio = ((seen.weight * seen.luma).sum() + 1) / ((seen.weight * memory.luma).sum().clamp(min=0) + 1)
    return memory._replace(luma=memory.luma * ratio.clamp(*_MATCHING_RANGE))


def _held_where_still(before: Memory, after: Memory, active: Floats, seen: Observation) -> Memory:
    """The network's result stands only where the events or the key-frame gave it something new."""
    is_new = after.luma.new_tensor(to_pixels(active)).maximum(seen.weight.ceil())
    held = before.luma.lerp(before.luma.maximum(seen.luma), seen.clipped)
    return Memory(held.lerp(after.luma, is_new), before.log_error.lerp(after.log_error, is_new), after.traces)


def _white(start: Reconstruction, t: Nanoseconds, new_luma: Tensor) -> float:
    """It takes up any sudden change of brightness, and then follows the highlights slowly, so nothing pumps."""
    old, new = (
        image[0, 0, ::_WHITE_STRIDE, ::_WHITE_STRIDE].cpu().numpy().flatten() for image in (start.memory.luma, new_luma)
    )
    rank = int(_WHITE_QUANTILE * len(new))
    target = max(float(np.partition(new, rank)[rank]), 1.0)
    if start.white is None or start.is_in_camera_tones:
        return target
    change = float(
        np.clip((new.mean() + BLACK_LEVEL) / (abs(old.mean()) + BLACK_LEVEL), 1 / _MAX_TONE_STEP, _MAX_TONE_STEP)
    )
    return target + (start.white * change - target) * math.exp((start.t - t) / _TONE_TIME_CONSTANT)


def _carried_chroma(
    ops: RestorationOps, start: Reconstruction, t: Nanoseconds, new_luma: Tensor, flow: Tensor, active_blocks: Floats
) -> Tensor | None:
    """`flow` is at an eighth of the size."""
    assert start.chroma is not None
    active = upsample(flow.new_tensor(active_blocks)[None, None], flow.shape[3] // active_blocks.shape[1])
    flow = flow * active
    warped = ops.warp(torch.cat([start.memory.luma, start.chroma], dim=1), flow)
    warped_luma, chroma = warped.split([1, 2], dim=1)
    doubt = active * ((t - start.t) / _COLOUR_LIFETIME) + flow.abs().sum(1, keepdim=True) / _COLOUR_TRAVEL
    mismatch = (new_luma - warped_luma) / _COLOUR_MISMATCH
    return _unless_grey(chroma * upsample(doubt, 8).addcmul_(mismatch, mismatch).neg_().exp_())


def _observed_chroma(carried: Tensor | None, levels: Tensor, quality: FrameQuality) -> Tensor | None:
    if levels.shape[1] == 1 or quality.noise >= _MAX_COLOUR_NOISE:
        return carried
    chroma = _chroma((quality.gain * levels + quality.offset).clamp_(min=0).add_(BLACK_LEVEL))
    if chroma is None:
        return carried
    # One clipped channel is enough to falsify the hue.
    red, green, blue = levels.split(1, dim=1)
    trust = (red.maximum(green).maximum(blue) < CLIPPED_LEVEL) * (1 - quality.noise / _MAX_COLOUR_NOISE)
    return chroma * trust if carried is None else carried.lerp(chroma, trust)


def _chroma(intensity: Tensor) -> Tensor | None:
    if intensity.shape[1] == 1:
        return None
    return _unless_grey(intensity[:, ::2] / luma(intensity) - 1)


def _unless_grey(chroma: Tensor) -> Tensor | None:
    return chroma if chroma[:, :, ::2].abs().max() > _GREY else None
