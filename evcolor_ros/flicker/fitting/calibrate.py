"""From recordings of scenes with known colours to a calibration, checked on colours it did not learn from."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.cluster.vq import kmeans2

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart
from evcolor_ros.core.stream import Image, Item, as_rgb
from evcolor_ros.flicker.calibration_file import ESTIMATORS, ColourCalibration
from evcolor_ros.flicker.estimators.base import TOO_FEW_COLOURS, Estimator, Example
from evcolor_ros.flicker.estimators.features import features_of
from evcolor_ros.flicker.fitting.chart_alignment import align
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import Cycle, CycleTracker
from evcolor_ros.flicker.validity import saturation, thumbnail

_CYCLES = 6
_EVENTS = 40_000_000
_CLUSTERS = 24


class CalibrationScene(NamedTuple):
    """A still scene under the flickering light."""

    name: str
    items: Iterable[Item]
    photo: Image | None
    """None if the scene is a ColorChecker."""


def calibrate(scenes: Sequence[CalibrationScene], rig: Rig, fitting: FitConfig) -> ColourCalibration:
    examples = [_example(scene, rig) for scene in scenes]
    kept, withheld, what = _split(examples)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(fitting.seed)
        estimator = ESTIMATORS[fitting.estimator](rig, fitting)
        estimator.learn(kept)
        misses = np.concatenate([(_picture(estimator, e.cycles[-1]).clip(0, 1) - e.colours)[e.known] for e in withheld])
        error = 255 * float(np.sqrt(np.mean(misses**2)))
        require(
            error <= fitting.max_error,
            f"The fit is poor: RMSE {error:.0f} on {what}, and the limit is {fitting.max_error:g}. Check that the "
            "reference shows this scene, that nothing moved, and that the light is even and outshines the room.",
        )
        estimator.learn(examples)
    leads = [cycle.trigger_lead for e in examples for cycle in e.cycles if cycle.trigger_lead is not None]
    view = thumbnail(_picture(estimator, examples[-1].cycles[-1]))
    return ColourCalibration(estimator, error, what, view, statistics.median_low(leads) if leads else None)


def _example(scene: CalibrationScene, rig: Rig) -> Example:
    tracker, cycles = CycleTracker(rig.pattern), []
    for cycle in islice(tracker.run(scene.items), _CYCLES):
        cycles.append(cycle)
        if sum(len(cycle.events) for cycle in cycles) > _EVENTS:
            break
    require(cycles, f"{scene.name} does not lock to the pattern {rig.pattern.name}: {tracker.why_unlocked}.")
    features = features_of(cycles[-1], rig.size, rig.readout_rate)
    if why := saturation(features):
        raise InputError(f"{scene.name}: {why}")

    frame = np.full(3, 30)
    photo = chart(COLOR_CHECKER, frame) if scene.photo is None else as_rgb(scene.photo)
    colours, known = align(photo, features.values, rig.pattern)
    # Near an edge, a slight misalignment is a large error.
    search_window = np.ones((5, 5) if scene.photo is None and rig.size[0] > 200 else (3, 3), np.uint8)
    edginess = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, search_window).max(2)
    if scene.photo is None:
        known &= (edginess < 0.01) & (np.abs(colours * 255 - frame).max(2) > 5)  # The frame's colour is a guess.
    require(known.sum() >= 200, f"The reference cannot be found in {scene.name}. Let it fill more of the view.")
    return Example(cycles, colours, known & (edginess <= max(np.quantile(edginess[known], 0.5), 0.02)))


def _split(examples: list[Example]) -> tuple[list[Example], list[Example], str]:
    """What to learn from, what to check on, and a name for that. A patch's pixels all go the same way."""
    if len(examples) >= 3:
        return examples[:-1], examples[-1:], "the last scene, held out"
    colours = np.concatenate([example.colours[example.known] for example in examples])
    distinct = np.unique((colours * 32).round() / 32, axis=0)
    require(len(distinct) >= 12, TOO_FEW_COLOURS)
    centres = kmeans2(distinct, min(_CLUSTERS, len(distinct)), minit="++", seed=0)[0]
    chosen = centres.sum(1).argsort()[2::5]
    masks = [np.isin(np.square(e.colours[..., None, :] - centres).sum(-1).argmin(-1), chosen) for e in examples]
    kept = [e._replace(known=e.known & ~mask) for e, mask in zip(examples, masks, strict=True)]
    withheld = [e._replace(known=e.known & mask) for e, mask in zip(examples, masks, strict=True)]
    return kept, withheld, f"{len(chosen)} of {len(centres)} groups of colours, held out"


def _picture(estimator: Estimator, cycle: Cycle) -> np.ndarray:
    return estimator.estimate(cycle, features_of(cycle, estimator.rig.size, estimator.rig.readout_rate)).colours
