"""Faults of the rig are named, and odd scenes are not taken for faults."""

from dataclasses import replace

import numpy as np
import pytest
from support.flicker_bench import FAST, PARAMS, SIZE, patches, pictures, save, simulate
from support.streams import MS

from evcolor_ros import InputError
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.rig_check import check_rig
from evcolor_ros.simulation.flicker_rig import scene_of

CHART = scene_of(patches(0))
OTHER_SCENE = scene_of(patches(1, side=16))


def with_leds(scene, red=1, green=1, blue=1):
    return scene * np.float32([red, green, blue, 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"params": PARAMS._replace(on_threshold=0.2, off_threshold=0.2)}, "thresholds seem higher"),
        ({"params": PARAMS._replace(on_threshold=0.105, off_threshold=0.105)}, "thresholds seem lower"),
        ({"ambient": 0.6}, "room is too bright"),
        ({"picture": with_leds(OTHER_SCENE, red=0)}, "red LED seems dead"),
        ({"picture": with_leds(OTHER_SCENE, blue=0)}, "blue LED seems dead"),
        ({"picture": CHART / 2}, "dimmer"),
        ({"picture": CHART * 2}, "brighter"),
        ({"picture": with_leds(CHART, green=0.5)}, "green LED is at about"),
        ({"picture": CHART[..., [2, 1, 0, 3]]}, "red and blue LEDs are swapped"),
    ],
)
def test_a_fault_gives_no_picture_and_is_named(calibration, change, cause):
    found, refusal = pictures(calibration, simulate(**{"picture": OTHER_SCENE, "skip": 100 * MS, **change}))
    assert not found
    assert cause in refusal


@pytest.mark.parametrize(
    "tint", [(0.15, 0.2, 0.5), (1, 0.3, 0.2), (0.3, 1, 0.3), (1, 1, 0.35), (0.25, 0.25, 0.25), (1.4, 1.4, 1.4)]
)
def test_a_dark_bright_or_strongly_tinted_scene_is_not_refused(calibration, tint):
    found, refusal = pictures(calibration, simulate(scene_of(patches(2) * tint), skip=100 * MS))
    assert (len(found), refusal) == (3, None)


def test_a_cycle_that_saturates_the_readout_gives_no_picture():
    slow = PARAMS._replace(on_threshold=0.08, off_threshold=0.08, readout_rate=0.5e6)
    found, refusal = pictures(Rig(FAST, SIZE, 0.5e6), simulate(OTHER_SCENE, params=slow, wired=True))
    assert not found
    assert "saturates" in refusal


def test_the_check_command_passes_an_unchanged_rig_and_fails_a_changed_one(calibration, evcolor, refusal, tmp_path):
    def check(run, scene, name):
        bag = save(simulate(scene, skip=100 * MS), tmp_path / name)
        return run("flicker", "check", bag, "--calibration", calibration)

    assert "calibration holds" in check(evcolor, CHART, "same.mcap")
    assert "blue LED is at about" in check(refusal, with_leds(CHART, blue=0.5), "weak.mcap")


@pytest.mark.parametrize(
    ("order", "verdict"), [([0, 1, 2, 3], "holds"), ([0, 2, 1, 3], "green and blue LEDs are swap")]
)
def test_the_check_finds_a_chart_that_has_been_moved(calibration, order, verdict):
    moved = np.roll(CHART[::-1, ::-1], 12, axis=1)[..., order]
    moved[:, :12] = 0.1
    result = check_rig(simulate(moved, skip=100 * MS), ColourCalibration.load(calibration))
    assert result.holds == (verdict == "holds")
    assert verdict in result.message


def test_without_the_chart_or_the_light_the_check_gives_no_verdict(calibration):
    loaded = ColourCalibration.load(calibration)
    with pytest.raises(InputError, match="chart is not in view"):
        check_rig(simulate(OTHER_SCENE, skip=100 * MS), loaded)
    with pytest.raises(InputError, match="No lock"):
        check_rig(simulate(CHART, replace(FAST, colours=((0, 0, 0),) * 4)), loaded)
