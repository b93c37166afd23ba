import cv2
import numpy as np
import pytest
from support.streams import MS, Drive, rows

from evcolor_ros import Frame, InputError, Reset, open_recording
from evcolor_ros.simulation.frame_failures import failure_plan, with_failures
from evcolor_ros.simulation.settings import SimConfig


def spoiled(items, **failure):
    return list(with_failures(items, failure_plan(SimConfig(**failure)), seed=0))


def test_blur_is_the_mean_along_the_motion_over_the_exposure():
    noise = np.random.default_rng(0).integers(256, size=(16, 50), dtype=np.uint8)
    texture = cv2.resize(noise, (400, 128), interpolation=cv2.INTER_CUBIC)
    frames = [Frame(i * 50 * MS, texture[:, 10 * i : 10 * i + 200].copy()) for i in range(5)]
    blurred = spoiled(frames, failure="blur", exposure_ms=45)[2].image
    expected = cv2.blur(frames[2].image, (9, 1))  # 45 ms at 10 pixels in 50 ms.
    error, strength = (np.abs(image - expected.astype(int))[:, 30:-30].mean() for image in (blurred, frames[2].image))
    assert error < 0.25 * strength


def test_an_exposure_spans_several_frames_but_no_clock_jump():
    def flat(levels):
        return [Frame(i * 10 * MS, np.full((8, 8), level, np.uint8)) for i, level in enumerate(levels)]

    items = spoiled([*flat([0, 0, 200, 0, 0]), Reset(), *flat([90, 90])], failure="blur", exposure_ms=40)
    levels = [int(item.image[0, 0]) for item in items if isinstance(item, Frame)]
    assert levels[2] == pytest.approx(50, abs=2)
    assert levels[4] == pytest.approx(25, abs=2)
    assert levels[5:] == [90, 90]


def test_glare_clips_two_thirds_and_darkness_leaves_mostly_noise(drive):
    frame = drive.grey().frames[0]
    assert (spoiled([frame], failure="glare")[0].image == 255).mean() == pytest.approx(0.67, abs=0.03)
    dark = spoiled([frame], failure="dark")[0].image
    assert dark.mean() == pytest.approx(frame.image.mean() / 60 + 2, abs=0.2)
    assert np.corrcoef(dark.ravel(), frame.image.ravel())[0, 1] < 0.5


def test_a_simulated_outage_drops_its_frames_and_no_event():
    def record(**failure):
        return Drive.of(open_recording("sim", simulation=SimConfig(seconds=0.3, height=32, **failure)))

    outage = record(failure="no-frames", failure_start=0.09, failure_seconds=0.1)
    assert [frame.t // MS for frame in outage.frames] == [0, 50, 200, 250, 300]
    assert rows(outage.events) == rows(record().events)


def test_the_hazards_darken_and_then_dazzle_the_frames():
    reader = open_recording("sim", simulation=SimConfig(height=32, frame_rate=2, hazards=True)).reader
    brightness = {frame.t // MS: frame.image.mean() for frame in reader.frames_only()}
    assert brightness[6000] < 6
    assert brightness[8000] > 240
    assert 80 < brightness[1000] < 160
    assert 80 < brightness[10_000] < 160


def test_only_the_built_in_drive_has_hazards(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), np.zeros((16, 16), np.uint8))
    with pytest.raises(InputError, match="--failure"):
        open_recording(tmp_path, simulation=SimConfig(hazards=True))
