import numpy as np
import pytest
import torch
from support.streams import MS, Drive, psnr, rows

from evcolor_ros import Synthesizer, open_recording
from evcolor_ros.recordings.writers.frames import open_frames
from evcolor_ros.simulation.sensor_params import ideal_sensor
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.stepped_sensor import SteppedSensor

IDEAL = ideal_sensor(0.2)._replace(dark_level=0)


def watch(start, end, seconds=0.1, **faults):
    """Each pixel's signed signal and its number of noise events, as the light sweeps from `start` to `end`."""
    light = [torch.full((50, 50), float(level)) for level in np.geomspace(start, end, 21)]
    pixels = SteppedSensor(IDEAL._replace(**faults), light[0], torch.Generator().manual_seed(0))
    steps = [pixels.advance(level, seconds / 20) for level in light[1:]]
    return sum(step.signal for step in steps), sum(step.noise.abs() for step in steps)


def test_events_count_thresholds_of_log_brightness():
    assert set(watch(0.1, 0.1 * np.e**2)[0].unique().tolist()) == {9, 10}
    assert set(watch(0.1 * np.e**2, 0.1, off_threshold=0.5)[0].unique().tolist()) == {-3, -4}


def test_mismatch_spreads_the_counts():
    assert watch(0.01, 1, mismatch=0.1)[0].std() == pytest.approx(2.3, rel=0.15)


def test_dark_pixels_are_slower():
    dark, bright = (watch(level, 10 * level, 0.01, bandwidth_hz=50)[0].mean() for level in (0.005, 0.1))
    assert dark < 0.5 * bright


def test_the_refractory_period_costs_fast_changes_more():
    fast, slow = (watch(1e-8, 1, seconds, refractory_s=0.0005)[0].mean() for seconds in (0.04, 4))
    assert fast < 0.75 * slow


def test_noise_has_its_rate_and_hot_pixels_stand_out():
    assert watch(0.5, 0.5, 2, noise_hz=1)[1].mean() == pytest.approx(2, rel=0.15)
    assert (watch(0.5, 0.5, 2, hot_share=0.02)[1] > 0).sum() == pytest.approx(50, rel=0.4)


def test_the_readout_limit_loses_the_excess():
    assert watch(0.01, 1, readout_rate=100_000)[0].sum() == pytest.approx(10_000, rel=0.05)


def test_the_drive_is_seeded():
    same, again, other = (Drive.of(open_recording("sim", simulation=SimConfig(0.1, 32, seed=s))) for s in (0, 0, 1))
    assert rows(same.events) == rows(again.events) != rows(other.events)


def test_events_from_a_video_carry_its_motion(drive, evcolor, tmp_path):
    with open_frames(tmp_path / "clip.mp4", overwrite=False, rate=20) as write:
        for frame in drive.frames[:6]:
            write(frame)
    evcolor("simulate", tmp_path / "clip.mp4", "--out", tmp_path / "clip.mcap")
    filmed = Drive.of(open_recording(tmp_path / "clip.mcap"))
    first, last = filmed.frames[0].image, filmed.frames[5].image
    synthesizer = Synthesizer(*filmed.size)
    synthesizer.add_keyframe(first, 0)
    synthesizer.add_events(filmed.events)
    assert psnr(synthesizer.render(250 * MS), last) > psnr(first, last) + 5


def test_a_colour_davis_shows_no_mosaic_pattern():
    def pattern(error):
        """The strength of whatever repeats every two pixels, in grey levels."""
        cells = error.mean(axis=2).reshape(12, 4, 2, 16, 4, 2).mean(axis=(1, 4))
        return np.sqrt(cells.var(axis=(1, 3)).mean())

    errors = {}
    for mosaic in (False, True):
        drive = Drive.of(open_recording("sim", simulation=SimConfig(0.55, 96, mosaic=mosaic)))
        synthesizer, truth = Synthesizer(*drive.size), drive.frames[11]
        synthesizer.add_events(drive.events)
        for frame in drive.frames[:7:6]:
            synthesizer.add_keyframe(frame.image, frame.t)
        errors[mosaic] = synthesizer.render(truth.t) - truth.image.astype(float)
    counts = np.zeros((96, 128, 1))
    later = drive.between(frame.t, truth.t)
    np.add.at(counts, (later.y, later.x, 0), np.where(later.polarity, 1, -1))
    integrated = (frame.image * np.exp(0.2 * counts)).clip(0, 255)
    assert pattern(integrated - truth.image) > 3 * pattern(errors[True])
    assert pattern(errors[True]) < 1.3 * pattern(errors[False])
