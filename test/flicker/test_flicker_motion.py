"""Moving and changing scenes, and the confidence in each pixel."""

import cv2
import numpy as np
import pytest
from support.flicker_bench import PARAMS, SIZE, patches, pictures, rmse, simulate
from support.streams import EPOCH, MS

from evcolor_ros import Reset
from evcolor_ros.flicker import motion
from evcolor_ros.simulation.flicker_rig import scene_of

SCENE = cv2.GaussianBlur(patches(1, side=16), (0, 0), 0.7)
NOISY = PARAMS._replace(noise_hz=3, threshold_jitter=0.15)


def shifted(image, t, pixels_per_second):
    right, down = np.multiply(pixels_per_second, (t - EPOCH) / (1000 * MS))
    return cv2.warpAffine(image, np.array([[1, 0, right], [0, 1, down]]), SIZE, borderMode=cv2.BORDER_WRAP)


def pan(pixels_per_second):
    scene = scene_of(SCENE)
    return simulate(lambda t: shifted(scene, t, pixels_per_second), skip=100 * MS)


def distance(shown, true):
    """CIE 1976 delta E, which is never much below CIEDE2000."""
    shown_lab, true_lab = (cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab) for image in (shown, true))
    return np.linalg.norm(shown_lab - true_lab, axis=2)


def test_every_picture_of_a_pan_shows_the_scene_at_its_stamp_and_aligning_is_why(calibration, monkeypatch):
    speed = (40, -20)
    items = pan(speed)

    def errors(late=0):
        return np.array([rmse(p.image, shifted(SCENE, p.t + late, speed)) for p in pictures(calibration, items)[0]])

    aligned = errors()
    assert len(aligned) >= 3
    assert aligned.max() < 20
    assert aligned.mean() < min(errors(late).mean() for late in (-20 * MS, 20 * MS))
    monkeypatch.setattr(motion, "optical_flow", lambda _, now: (np.zeros_like(now[..., :2]), 0.0))
    assert (aligned < 0.85 * errors()).all()


def test_a_pan_too_fast_to_follow_is_not_refused_but_unsure(calibration):
    found, refusal = pictures(calibration, pan((300, 0)))
    assert (len(found), refusal) == (3, None)
    for picture in found:
        is_wrong = distance(picture.image, shifted(SCENE, picture.t, (300, 0))) > 30
        assert (is_wrong & (picture.confidence > 0.8)).mean() < 0.02


def test_a_still_scene_gets_cleaner_with_time_and_starts_afresh_after_a_reset(calibration):
    items = simulate(SCENE, cycles=11, skip=100 * MS, params=NOISY)
    found, _ = pictures(calibration, [*items, Reset(), *items])
    errors = [rmse(picture.image, SCENE) for picture in found]
    half = len(found) // 2
    assert errors[half - 1] < 0.9 * errors[0]
    assert errors[half] == pytest.approx(errors[0], rel=0.05)


def test_a_change_leaves_no_trail(calibration):
    after = SCENE.copy()
    after[16:48, 32:64] = 255 - after[16:48, 32:64]
    change_at = EPOCH + 776 * MS  # As a cycle begins.
    scenes = scene_of(SCENE), scene_of(after)
    found, _ = pictures(calibration, simulate(lambda t: scenes[t >= change_at], cycles=10, skip=100 * MS))
    second_after = [picture for picture in found if picture.t > change_at][1]
    assert rmse(second_after.image[16:48, 32:64], after[16:48, 32:64]) < 10


def test_what_is_far_wrong_in_a_difficult_room_is_not_sure(calibration):
    def truth(t):
        picture = SCENE.copy()
        left = 4 + (t - EPOCH) // (20 * MS)
        picture[36:52, left : left + 14] = (220, 60, 40)
        picture[4:20, 4:20] = 255
        return picture

    def scene(t):
        lit = scene_of(truth(t))
        lit[4:20, 4:20, 3] += 500  # A lamp.
        lit[:32, 48:, 3] *= 30  # Sunlight, as strong as the RGB light.
        lit[48:, 64:, :3] *= 0.02  # A shadow.
        lit[24:28, 30:34] += 0.8  # Gloss.
        return lit

    found, refusal = pictures(calibration, simulate(scene, skip=100 * MS))
    assert (len(found), refusal) == (3, None)
    for picture in found:
        is_sure = picture.confidence > 0.8
        is_wrong = distance(picture.image, truth(picture.t)) > 20
        assert is_wrong.mean() > 0.2
        assert is_wrong[is_sure].mean() < 0.02
        assert is_sure.mean() > 0.4
        assert picture.confidence[6:18, 6:18].max() < 0.2
        assert np.abs(picture.image[6:18, 6:18] - 128.0).max() < 30
