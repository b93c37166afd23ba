import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import PROJECT
from support.flicker_bench import FAST, SIZE, patches, pictures, rmse, save, simulate
from support.streams import MS

from evcolor_ros import Events, InputError
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.estimators.features import features_of, rough_image
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene, calibrate
from evcolor_ros.flicker.fitting.chart_alignment import align
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.flicker.sync.cycle_tracker import CycleTracker

RIG = Rig(FAST, SIZE, 1e12)
SCENE = patches(1, side=16)


def test_a_new_scene_gets_its_colours_from_each_cycle(calibration, evcolor, tmp_path):
    bag = save(simulate(SCENE, cycles=6, skip=130 * MS), tmp_path / "scene.mcap")
    assert "4 frames" in evcolor("flicker", "reconstruct", bag, "--calibration", calibration, "--out", tmp_path / "out")
    assert max(rmse(cv2.imread(str(file))[..., ::-1], SCENE) for file in (tmp_path / "out").iterdir()) < 12


def test_greys_come_out_in_order_though_their_counts_are_alike(calibration):
    greys = np.broadcast_to(COLOR_CHECKER[3].repeat(16, axis=0), (*SIZE[::-1], 3))
    (*_, picture), _ = pictures(calibration, simulate(greys))
    assert np.abs(picture.image.reshape(64, 6, -1).mean((0, 2)) - COLOR_CHECKER[3, :, 0]).max() < 15


def test_the_pictures_do_not_depend_on_how_the_events_are_cut(calibration):
    items = simulate(SCENE)
    halves = [part for item in items for part in ((item[::2], item[1::2]) if isinstance(item, Events) else (item,))]
    whole, cut = (pictures(calibration, stream)[0] for stream in (items, halves))
    assert [picture.t for picture in whole] == [picture.t for picture in cut]
    assert max(rmse(a.image, b.image) for a, b in zip(whole, cut, strict=True)) < 0.5


def test_with_no_calibration_the_shipped_weights_give_roughly_right_colours():
    (*_, picture), _ = pictures(RIG, simulate(SCENE))
    assert np.corrcoef(picture.image.ravel(), SCENE.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("quarter_turns", [0, 2])
def test_a_color_checker_is_found_without_a_photo(quarter_turns):
    view = np.full((96, 128, 3), 90, np.uint8)
    view[20:76, 30:114] = np.rot90(chart(COLOR_CHECKER, 25, 14), quarter_turns)
    cycle = list(CycleTracker(FAST).run(simulate(view)))[-1]
    colours, covered = align(chart(COLOR_CHECKER, 30), rough_image(features_of(cycle, (128, 96), 1e12), FAST))
    assert np.abs(255 * colours - view)[27:76:14, 37:114:14].max() < 2
    assert covered[22:74, 32:112].all()


@pytest.mark.parametrize(("estimator", "limit"), [("linear", 50), ("cnn", 40)])
def test_the_papers_estimators_learn_and_load(tmp_path, estimator, limit):
    pattern = Pattern.of([{**step, "ms": 60} for step in Pattern.load("paper").steps])
    scenes = [CalibrationScene("chart", simulate(patches(0), pattern, 2.2), patches(0))]
    calibrate(scenes, replace(RIG, pattern=pattern), FitConfig(estimator, 255, steps=120, depth=1)).save(
        tmp_path / "cal"
    )
    (picture, *_), _ = pictures(tmp_path / "cal", simulate(SCENE, pattern, 2.2))
    assert rmse(picture.image, SCENE) < limit < rmse(np.full_like(SCENE, SCENE.mean()), SCENE)


def test_progress_rises_to_the_end_and_can_cancel():
    scenes = [CalibrationScene("chart", simulate(patches(0)), patches(0))]
    shares = []
    calibrate(scenes, RIG, FitConfig(max_error=255, steps=20), shares.append)
    assert (shares[0], shares[-1]) == (0, 1)
    assert -1e-9 < np.diff(shares).min() < np.diff(shares).max() < 0.15

    def cancel(share):
        if share > 0.1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calibrate(scenes, RIG, FitConfig(), cancel)


def test_a_photo_of_another_scene_is_refused():
    with pytest.raises(InputError, match=r"shows this scene|cannot be found"):
        calibrate([CalibrationScene("chart", simulate(patches(0)), patches(2))], RIG, FitConfig(steps=200))


def test_other_equipment_is_refused(calibration, refusal, tmp_path):
    def reconstruct(bag, *more):
        return refusal("flicker", "reconstruct", bag, "--calibration", calibration, "--out", tmp_path / "out", *more)

    assert "sensor 96x64, not 48x32" in reconstruct(save(simulate(SCENE[::2, ::2]), tmp_path / "small.mcap", (48, 32)))
    slower = save(simulate(SCENE, Pattern.load("medium")), tmp_path / "medium.mcap")
    assert "No lock" in reconstruct(slower)
    assert "light 'desk', not 'floor'" in reconstruct(slower, "--light", "floor")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("notes", "cause"), [({"version": "99"}, "version 99"), ({"rig": "{"}, "damaged"), ({"fitting": "[]"}, "damaged")]
)
def test_an_unusable_calibration_is_refused_by_name(calibration, tmp_path, notes, cause):
    with safe_open(calibration, "np") as file:
        save_file(load_file(calibration), tmp_path / "other", file.metadata() | notes)
    with pytest.raises(InputError, match=f"other.*{cause}"):
        ColourCalibration.load(tmp_path / "other")


def test_the_example_runs(calibration, tmp_path):
    example = PROJECT / "examples/reconstruct.py"
    bag = save(simulate(SCENE), tmp_path / "scene.mcap")
    assert "% sure" in subprocess.check_output([sys.executable, example, bag, calibration], text=True)
