"""The choice of pattern, from the events of a simulated DAVIS346."""

import numpy as np
import pytest

from evcolor_ros import InputError
from evcolor_ros.core.image.colour import COLOR_CHECKER, chart
from evcolor_ros.core.image.resample import resized
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.pattern_choice import CANDIDATES, PatternChooser
from evcolor_ros.flicker.reconstructor import Reconstructor
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.simulation.flicker_rig import AmbientLight, SimulatedRig, scene_of
from evcolor_ros.simulation.sensor_params import SensorParams

FAST, MEDIUM, SLOW = map(Pattern.load, CANDIDATES)
# A quarter of a DAVIS346's pixels with a quarter of its readout: the same loads, in less time.
SIZE = (173, 130)
READOUT_RATE = 3e6


def watch(pattern, threshold):
    """The reconstructor after a few cycles of a ColorChecker."""
    sensor = SensorParams(on_threshold=threshold, off_threshold=threshold, readout_rate=READOUT_RATE)
    scene = scene_of(resized(chart(COLOR_CHECKER, 25), SIZE))
    rig = SimulatedRig(scene, sensor, AmbientLight(), np.random.default_rng(0))
    reconstructor = Reconstructor(*SIZE, Rig(pattern, SIZE, READOUT_RATE))
    list(reconstructor.run(rig.play(pattern, range(18))))
    return reconstructor


@pytest.mark.parametrize("first", [FAST, SLOW], ids=lambda pattern: pattern.name)
@pytest.mark.parametrize(("threshold", "expected"), [(0.35, FAST), (0.18, MEDIUM), (0.05, SLOW)])
def test_the_measured_load_leads_to_the_same_pattern_from_any_first_one(first, threshold, expected):
    chooser = PatternChooser([FAST, MEDIUM, SLOW])
    playing, before = first, None
    while playing != before:
        reconstructor = watch(playing, threshold)
        before, playing = playing, chooser.measure(playing, reconstructor.readout_load)
    assert playing.name == expected.name
    assert reconstructor.halted is None


def test_only_saturation_changes_a_choice_that_has_been_made():
    chooser = PatternChooser([FAST, MEDIUM, SLOW])
    assert chooser.measure(SLOW, [0.15] * 4) == MEDIUM
    assert chooser.measure(MEDIUM, [0.01] * 4) == MEDIUM
    assert chooser.measure(MEDIUM, [0.75] * 4) == MEDIUM
    assert chooser.measure(MEDIUM, [0.1, 0.1, 0.1, 0.9]) == SLOW
    assert chooser.measure(SLOW, [1.0] * 4) == SLOW


@pytest.mark.parametrize(("threshold", "expected"), [(0.3, FAST), (0.2, MEDIUM), (0.1, SLOW)])
def test_before_any_events_the_threshold_gives_the_first_pattern(threshold, expected):
    assert PatternChooser([FAST, MEDIUM, SLOW]).predict((346, 260), 12e6, threshold) == expected


def test_the_same_biases_in_another_order_are_the_same_rig():
    calibrated = Rig(FAST, SIZE, READOUT_RATE, biases="On=5:255, Off=4:0")
    calibrated.require_same(Rig(FAST, SIZE, READOUT_RATE, biases="Off=4:0,On=5:255"))
    with pytest.raises(InputError, match="biases"):
        calibrated.require_same(Rig(FAST, SIZE, READOUT_RATE, biases="Off=4:1,On=5:255"))
