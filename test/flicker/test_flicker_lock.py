import numpy as np
import pytest
from support.flicker_bench import FAST, PARAMS, SIZE, patches, simulate
from support.streams import EPOCH, MS

from evcolor_ros import Events, InputError, Reset
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.sync.cycle_tracker import CycleTracker

PAPER = Pattern.load("paper")
RED = np.where(np.arange(SIZE[0])[:, None] < 88, (190, 25, 20), patches(0)).astype(np.uint8)


def phase_errors(cycles, pattern, clock_ratio=1.0):
    """For each step found, how far it is from where the light truly began that step."""
    period = pattern.period * clock_ratio
    steps = [(cycle.span(step)[0], step) for cycle in cycles for step in range(len(pattern))]
    return np.array(
        [(t - EPOCH - clock_ratio * pattern.start_of(step) + period / 2) % period - period / 2 for t, step in steps]
    )


@pytest.mark.parametrize("clock_ratio", [0.99, 1.0, 1.01])
@pytest.mark.parametrize(("pattern", "cycles", "least"), [(FAST, 7, 3), (PAPER, 3.2, 1)], ids=["fast", "paper"])
def test_locks_from_every_phase_on_a_red_scene_with_a_wrong_clock_and_mains_flicker(
    pattern, cycles, least, clock_ratio
):
    items = simulate(RED[::2, ::2], pattern, cycles, ambient=0.06, mains=0.5, clock_ratio=clock_ratio)
    for skip in np.linspace(0.5, 1.5, 23) * pattern.period:
        late = [item.split(EPOCH + int(skip))[1] if isinstance(item, Events) else item for item in items]
        tracker = CycleTracker(pattern)
        found = list(tracker.run(late))
        assert len(found) >= least, tracker.why_unlocked
        assert np.abs(phase_errors(found, pattern, clock_ratio)).max() < 1.2 * MS


@pytest.mark.parametrize("colour", [(200, 30, 30), (255, 0, 0), (30, 200, 30), (30, 30, 200), (60, 15, 15)])
def test_locks_on_a_wall_of_one_colour_which_ignores_some_steps(colour):
    found = list(CycleTracker(FAST).run(simulate(np.full((32, 48, 3), colour, np.uint8), cycles=6, skip=130 * MS)))
    assert len(found) >= 3
    assert np.abs(phase_errors(found, FAST)).max() < 3 * MS


def test_follows_a_clock_that_drifts():
    from evcolor_ros.simulation.flicker_rig import AmbientLight, SimulatedRig, scene_of

    simulated_rig, tracker, starts = (
        SimulatedRig(scene_of(patches(0)), PARAMS, AmbientLight(), np.random.default_rng(0)),
        CycleTracker(FAST),
        [],
    )
    found = []
    for clock_ratio in np.linspace(0.995, 1.005, 60):
        starts.append(simulated_rig.sensor.t)
        found += [cycle for item in simulated_rig.play(FAST, range(4), clock_ratio) for cycle in tracker.feed(item)]
    assert len(found) >= 57
    assert max(np.abs(np.subtract(starts, cycle.span(0)[0])).min() for cycle in found) < 0.2 * MS


def test_a_recording_of_under_two_cycles_gives_one_cycle():
    found = list(CycleTracker(FAST).run(simulate(patches(0), cycles=2.5, skip=115 * MS)))
    assert len(found) == 1
    assert np.abs(phase_errors(found, FAST)).max() < 0.2 * MS


def test_sync_pulses_tell_like_flashes_apart_and_time_the_steps():
    alike = Pattern.of([{**step, "ms": 40} for step in PAPER.steps[:6]])
    grey, tracker = np.full((*SIZE[::-1], 3), 150, np.uint8), CycleTracker(alike)
    assert not list(tracker.run(simulate(grey, alike)))
    assert "sync pin" in tracker.why_unlocked
    found = list(CycleTracker(alike, trigger_lead=0).run(simulate(grey, alike, cycles=6, wired=True)))
    assert found
    assert not phase_errors(found[-1:], alike).any()


@pytest.mark.parametrize(
    "played",
    [
        Pattern(((0.0, 0.0, 0.0),), (100 * MS,)),
        Pattern.load("medium"),
        Pattern.of([{**s, "ms": 12.5} for s in FAST.steps]),
    ],
    ids=["mains alone", "slower", "faster"],
)
def test_anything_but_the_pattern_gives_no_cycle_and_a_reason(played):
    tracker = CycleTracker(FAST)
    assert not list(tracker.run(simulate(patches(0), played, 800 * MS / played.period, ambient=0.3, mains=0.9)))
    assert "pattern" in tracker.why_unlocked


@pytest.mark.parametrize("steps", range(20, 24))
def test_no_cycle_reaches_past_the_moment_the_light_went_out(steps):
    tracker = CycleTracker(FAST)
    found = list(tracker.run(simulate(patches(0), cycles=steps / 4, then_dark=500 * MS)))
    assert found[-1].starts[-1] < EPOCH + FAST.start_of(steps) + MS
    assert "the light may be off" in tracker.why_unlocked


def test_locks_again_after_a_loop():
    items = simulate(patches(0))
    assert (
        len(list(CycleTracker(FAST).run([*items, Reset(), *items])))
        == 2 * len(list(CycleTracker(FAST).run(items)))
        >= 6
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: [{rgb: [1, 0, 0], ms: 24}]", "4 to 32"),
        ("steps: [" + "{rgb: [255, 0, 0], ms: 24}," * 4 + "]", "0 to 1"),
        ("steps: [" + "{rgb: [1, 1, 1], ms: 24}, {rgb: [0, 0, 0], ms: 24}," * 2 + "]", "apart"),
        ("steps: [" + "{rgb: [1, 0, 0], ms: .inf}," * 4 + "]", "not of the form"),
        ("steps: [{rgb: red}]", "not of the form"),
        ("", "not of the form"),
        ("version: 2\nsteps: []", "version 2"),
    ],
)
def test_a_bad_pattern_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{cause}"):
        Pattern.load(tmp_path / "mine.yaml")


def test_a_pattern_saved_on_windows_is_the_same_pattern(tmp_path):
    text = "steps:\r\n" + "".join(f"- rgb: {step['rgb']}\r\n  ms: {step['ms']}\r\n" for step in FAST.steps)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        assert Pattern.load(tmp_path / "mine.yaml") == FAST
