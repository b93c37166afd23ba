"""From recordings of scenes with known colours to a calibration, checked on colours that it did not learn from."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.stream import Floats, Image, Item, as_rgb
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.estimators.base import Estimator
from evcolor_ros.flicker.estimators.features import features_of, rough_image
from evcolor_ros.flicker.fitting.base import (
    TOO_FEW_COLOURS,
    EstimatorFit,
    LabelledScene,
    ProgressCallback,
    ignore_progress,
    stage,
)
from evcolor_ros.flicker.fitting.chart_alignment import align
from evcolor_ros.flicker.fitting.cohen_fit import CnnFit, LinearFit
from evcolor_ros.flicker.fitting.timing_fit import TimingFit
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle, CycleTracker
from evcolor_ros.flicker.validity import saturation, thumbnail

_FITS: dict[str, Callable[[Rig, FitConfig], EstimatorFit]] = {"timing": TimingFit, "linear": LinearFit, "cnn": CnnFit}

_MAX_CYCLES = 6
_MAX_EVENTS = 40_000_000  # For each scene, to bound the memory.
_MIN_KNOWN_PIXELS = 200
_CHART_FRAME = np.full(3, 30)  # A guess at the colour between a ColorChecker's patches.
_MAX_CHART_SIDE = 128
_FLAT_RANGE = 0.02  # Colours, from 0 to 1, that vary less than this around a pixel count as flat.
_MIN_DISTINCT_COLOURS = 12
_COLOUR_CLUSTERS = 24


class CalibrationScene(NamedTuple):
    """A still scene under the flickering light."""

    name: str
    items: Iterable[Item]
    photo: Image | None
    """None if the scene is a ColorChecker."""


class _Split(NamedTuple):
    training: list[LabelledScene]
    held_out: list[LabelledScene]
    description: str


def calibrate(
    scenes: Sequence[CalibrationScene], rig: Rig, config: FitConfig, progress: ProgressCallback = ignore_progress
) -> ColourCalibration:
    labelled = []
    for index, scene in enumerate(scenes):
        progress(0.1 * index / len(scenes))
        labelled.append(_labelled(scene, rig))
    split = _split(labelled)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        fit = _FITS[config.estimator](rig, config)
        fit.fit(split.training, stage(progress, 0.1, 0.7))
        error = _rmse(fit.estimator, split.held_out)
        require(
            error <= config.max_error,
            f"The fit is poor: RMSE {error:.0f} on {split.description}, and the limit is {config.max_error:g}. Check "
            "that the reference shows this scene, that nothing moved, and that the light is even and "
            "outshines the room.",
        )
        fit.refine(labelled, stage(progress, 0.7, 1))

    picture = _estimate(fit.estimator, labelled[-1].cycles[-1])
    chart_picture = _cropped(picture, labelled[-1].known)
    leads = [cycle.trigger_lead for scene in labelled for cycle in scene.cycles if cycle.trigger_lead is not None]
    trigger_lead = statistics.median_low(leads) if leads else None
    progress(1)
    return ColourCalibration(fit.estimator, error, split.description, thumbnail(picture), chart_picture, trigger_lead)


def _labelled(scene: CalibrationScene, rig: Rig) -> LabelledScene:
    """The scene's cycles, with the reference's colour at each pixel."""
    cycles = _first_cycles(scene, rig)
    features = features_of(cycles[-1], rig.size, rig.readout_rate)
    refusal = saturation(features)
    if refusal:
        raise InputError(f"{scene.name}: {refusal}")

    reference = chart(COLOR_CHECKER, _CHART_FRAME) if scene.photo is None else as_rgb(scene.photo)
    colours, known = align(reference, rough_image(features, rig.pattern))
    # Near an edge, a slight misalignment is a large error. A ColorChecker's patches are large enough for a wide margin.
    side = 5 if scene.photo is None and rig.size[0] > 200 else 3
    local_range = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8)).max(2)
    if scene.photo is None:
        is_frame = np.abs(255 * colours - _CHART_FRAME).max(2) <= 5
        known &= (local_range < _FLAT_RANGE / 2) & ~is_frame
    require(
        known.sum() >= _MIN_KNOWN_PIXELS,
        f"The reference cannot be found in {scene.name}. Let it fill more of the view.",
    )
    is_flat = local_range <= max(np.median(local_range[known]), _FLAT_RANGE)
    return LabelledScene(cycles, colours, known & is_flat)


def _first_cycles(scene: CalibrationScene, rig: Rig) -> list[Cycle]:
    tracker = CycleTracker(rig.pattern)
    cycles = []
    for cycle in tracker.run(scene.items):
        cycles.append(cycle)
        if len(cycles) == _MAX_CYCLES or sum(len(cycle.events) for cycle in cycles) > _MAX_EVENTS:
            break
    require(cycles, f"{scene.name} does not lock to the pattern {rig.pattern.name}: {tracker.why_unlocked}.")
    return cycles


def _split(scenes: list[LabelledScene]) -> _Split:
    """Hold out the last of three or more scenes, or else every fifth cluster of colours, by brightness."""
    if len(scenes) >= 3:
        return _Split(scenes[:-1], scenes[-1:], "the last scene, held out")
    colours = np.concatenate([scene.colours[scene.known] for scene in scenes])
    distinct = np.unique((colours * 32).round() / 32, axis=0)
    require(len(distinct) >= _MIN_DISTINCT_COLOURS, TOO_FEW_COLOURS)
    centres, _ = kmeans2(distinct, min(_COLOUR_CLUSTERS, len(distinct)), minit="++", seed=0)
    chosen = centres.sum(1).argsort()[2::5]

    split = _Split([], [], f"{len(chosen)} of {len(centres)} groups of colours, held out")
    for scene in scenes:
        clusters, _ = vq(scene.colours.reshape(-1, 3), centres)
        is_held_out = np.isin(clusters, chosen).reshape(scene.known.shape)
        split.training.append(scene._replace(known=scene.known & ~is_held_out))
        split.held_out.append(scene._replace(known=scene.known & is_held_out))
    return split


def _cropped(picture: Floats, mask: NDArray[np.bool_]) -> Floats:
    """The smallest rectangle that holds the mask, shrunk so that the calibration's file stays small."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    shrink = min(_MAX_CHART_SIDE / max(width, height), 1)
    size = max(round(shrink * width), 1), max(round(shrink * height), 1)
    return resized(np.ascontiguousarray(picture[top : top + height, left : left + width]), size)


def _rmse(estimator: Estimator, scenes: list[LabelledScene]) -> float:
    """On the scale of 0 to 255."""
    errors = [(_estimate(estimator, scene.cycles[-1]).clip(0, 1) - scene.colours)[scene.known] for scene in scenes]
    return 255 * float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def _estimate(estimator: Estimator, cycle: Cycle) -> Floats:
    features = features_of(cycle, estimator.rig.size, estimator.rig.readout_rate)
    return estimator.to_srgb(estimator.estimate(cycle, features))
