"""Streams that are wired, stamped or exposed wrongly."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from support.streams import MS, SECOND, Drive, psnr

from evcolor_ros import Events, Frame, Synthesizer, open_recording
from evcolor_ros.simulation.settings import SimConfig

EVERY = 6


class Result(NamedTuple):
    gain: float
    """In dB over the held key-frame."""
    confidence: list
    warnings: str
    synthesizer: Synthesizer


def synthesize(drive):
    synthesizer, rows, warnings = Synthesizer(*drive.size), [], set()
    synthesizer.add_events(drive.events)
    for index, frame in enumerate(drive.frames):
        if index % EVERY == 0:
            keyframe = frame
            synthesizer.add_keyframe(frame.image, frame.t)
            continue
        estimate = synthesizer.estimate(frame.t)
        rows.append((estimate.image, keyframe.image, frame.image, estimate.confidence.mean()))
        warnings.update(synthesizer.warnings())
    ours, held, true, confidence = zip(*rows, strict=True)
    return Result(psnr(ours, true) - psnr(held, true), confidence, " ".join(warnings), synthesizer)


def with_events(drive, **columns):
    return replace(drive, events=replace(drive.events, **columns))


@pytest.fixture(scope="module")
def long_drive():
    return Drive.of(open_recording("sim", simulation=SimConfig(seconds=4, height=96)))


@pytest.fixture(scope="module")
def clean(drive):
    return synthesize(drive)


def test_a_clean_stream_gets_no_warning(clean):
    assert clean.warnings == ""


def test_inverted_polarity_is_corrected_and_named_once(drive, clean, caplog):
    with caplog.at_level(logging.WARNING):
        result = synthesize(with_events(drive, polarity=~drive.events.polarity))
    assert result.gain > clean.gain - 0.1
    assert caplog.text.count("polarity is inverted") == 1
    assert result.synthesizer.sensor().inverted_polarity
    assert result.synthesizer.sensor().on_threshold == clean.synthesizer.sensor().on_threshold


@pytest.mark.parametrize(("column", "side", "words"), [("x", 128, "left to right"), ("y", 96, "top to bottom")])
def test_mirrored_events_are_named_and_do_no_harm(drive, clean, column, side, words):
    result = synthesize(with_events(drive, **{column: side - 1 - getattr(drive.events, column)}))
    assert f"mirrored {words}" in result.warnings
    assert result.gain >= 0
    assert np.mean(result.confidence) < np.mean(clean.confidence) - 0.2


def test_frames_of_another_camera_are_named_and_held(drive, clean):
    texture = np.kron(np.random.default_rng(0).integers(40, 220, (16, 32, 3), np.uint8), np.ones((6, 6, 1), np.uint8))
    frames = [Frame(frame.t, texture[:, index : index + 128]) for index, frame in enumerate(drive.frames)]
    result = synthesize(replace(drive, frames=frames))
    assert "evcolor register" in result.warnings
    assert result.gain > -0.1
    assert np.mean(result.confidence) < np.mean(clean.confidence) - 0.2


@pytest.mark.parametrize(("offset_ms", "words"), [(100, "0.1 s later"), (-500, "0.5 s earlier"), (2000, "2.0 s later")])
def test_a_clock_offset_is_measured_and_does_no_harm(long_drive, offset_ms, words):
    result = synthesize(with_events(long_drive, t=long_drive.events.t - offset_ms * MS))
    assert words in result.warnings
    assert result.gain > -0.1


def test_frames_on_a_faster_clock_are_blamed_on_the_clock(long_drive):
    result = synthesize(with_events(long_drive, t=long_drive.events.t * 2 // 3))
    assert "one clock" in result.warnings
    assert result.gain > -0.1


@pytest.mark.parametrize("fault", ["black or white", "only noise", "frozen", "torn"])
def test_one_bad_keyframe_lowers_confidence_and_leaves_the_calibration(drive, clean, fault):
    good = drive.frames[12]
    image = {
        "black or white": np.zeros_like(good.image),
        "only noise": np.random.default_rng(0).integers(256, size=good.image.shape, dtype=np.uint8),
        "frozen": drive.frames[6].image,
        "torn": np.roll(good.image, (40, 50), axis=(0, 1)),
    }[fault]
    result = synthesize(replace(drive, frames=[*drive.frames[:12], Frame(good.t, image), *drive.frames[13:]]))
    after_it = slice(10, 15)
    assert np.mean(result.confidence[after_it]) < np.mean(clean.confidence[after_it]) - 0.2
    assert fault in result.warnings or fault == "torn"
    sensor, expected = result.synthesizer.sensor(), clean.synthesizer.sensor()
    assert sensor.on_threshold == pytest.approx(expected.on_threshold, rel=0.05)
    assert sensor.explained > expected.explained - 0.03


@pytest.mark.parametrize("level", [0, 255])
def test_confidence_falls_just_where_the_keyframe_is_blind(drive, level):
    image = drive.frames[0].image.copy()
    image[:, :64] = level
    synthesizer = Synthesizer(*drive.size)
    synthesizer.add_keyframe(image, 0)
    confidence = synthesizer.estimate(50 * MS).confidence
    assert confidence[:, :52].max() < 0.3
    assert np.median(confidence[:, 76:]) > 0.9


def test_a_flash_that_fires_every_pixel_is_reported_for_a_while(drive):
    y, x = np.indices((96, 128)).reshape(2, -1)
    synthesizer = Synthesizer(*drive.size)
    synthesizer.add_keyframe(drive.frames[0].image, 0)
    synthesizer.add_events(Events(20 * MS + 300 * np.arange(len(x)), x, y, np.ones(len(x), bool)))
    synthesizer.render(50 * MS)
    assert "every pixel fired at once" in "".join(synthesizer.warnings())
    synthesizer.render(3 * SECOND)
    assert "every pixel" not in "".join(synthesizer.warnings())
