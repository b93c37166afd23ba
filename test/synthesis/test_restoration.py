from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from support.streams import MS, SECOND, Drive, psnr, random_events

from evcolor_ros import Events, Frame, InputError, Synthesizer
from evcolor_ros.registration.registration import Camera, Registration
from evcolor_ros.synthesis.faults import FRAMES_STOPPED

SIZE = (96, 64)
STEP = 2 * MS
LENGTH = 1600 * MS
EXPOSURE = 32 * MS


@cache
def wall():
    """Coloured patches of several sizes. It repeats sideways."""
    random = np.random.default_rng(0)
    image = np.full((SIZE[1], 256, 3), 110, np.uint8)
    for radius in np.sort(random.integers(3, 16, 70))[::-1]:
        colour = np.clip(random.uniform(30, 200) * random.uniform(0.6, 1.4, 3), 10, 235)
        cv2.circle(image, random.integers(0, (256, SIZE[1])).tolist(), int(radius), colour.tolist(), -1)
    return cv2.GaussianBlur(image, (0, 0), 0.7)


def scene(t):
    """It pans by half a pixel in each STEP."""
    shift = np.float32([[1, 0, -t / STEP / 2], [0, 1, 0]])
    return cv2.warpAffine(wall(), shift, SIZE, borderMode=cv2.BORDER_WRAP)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)


@cache
def events():
    random = np.random.default_rng(1)
    levels = [np.log(grey(scene(t)) / 255 + 0.03) / 0.2 for t in range(0, LENGTH + 1, STEP)]
    reference = levels[0] + random.uniform(-0.5, 0.5, SIZE[::-1])
    packets = []
    for index, level in enumerate(levels[1:]):
        steps = np.trunc(level - reference).astype(int)
        reference += steps
        y, x = np.divmod(random.permutation(np.repeat(np.arange(steps.size), np.abs(steps).ravel())), SIZE[0])
        packets.append(Events(index * STEP + np.sort(random.integers(1, STEP, len(x))), x, y, steps[y, x] > 0))
    return Events.join(packets)


def blurred(t):
    return np.uint8(np.mean([scene(t + offset) for offset in range(-EXPOSURE // 2, EXPOSURE // 2 + 1, STEP)], axis=0))


def glaring(t, gain=3.5):
    return np.uint8(np.clip(gain * scene(t), 0, 255))


def tunnel_exit(t):
    """Under a third of it is clipped."""
    return np.hstack([scene(t)[:, :68], np.full((SIZE[1], 28, 3), 255, np.uint8)])


def dark(t):
    return np.uint8(np.clip(scene(t) / 60 + np.random.default_rng(t).normal(2.5, 2, (*SIZE[::-1], 3)), 0, 255))


def through_all_failures(t):
    """Good, blurred, partly clipped, mostly clipped, dark, good, absent, dark and good frames in turn."""
    phases = [blurred, scene, blurred, tunnel_exit, glaring, dark, scene, None, None, None, None, dark]
    camera = (phases + [scene] * 3)[t // (120 * MS)]
    return camera and camera(t)


def filmed(camera, until=LENGTH):
    images = {t: camera(t) for t in range(23 * MS, until, 60 * MS)}
    return Drive(SIZE, events(), [Frame(t, image) for t, image in images.items() if image is not None])


def loaded(drive, until=LENGTH, exposure=None, **options):
    synthesizer = Synthesizer(*drive.size, **options)
    synthesizer.add_events(drive.between(-1, until))
    for frame in drive.frames:
        if frame.t <= until:
            synthesizer.add_keyframe(frame.image, frame.t, exposure)
    return synthesizer


def likeness(image, t):
    """The correlation of its edges with the scene's."""
    edges = [y - cv2.GaussianBlur(y, (0, 0), 5) for y in (grey(image), grey(scene(t)))]
    return np.corrcoef(edges[0].ravel(), edges[1].ravel())[0, 1] if edges[0].std() > 0.01 else 0


def colourfulness(image):
    return np.ptp(image, axis=2).mean()


def test_good_keyframes_give_the_same_frames_as_without_restoration():
    drive = filmed(scene, until=400 * MS)
    restored, plain = loaded(drive), loaded(drive, restore=False)
    for t in (23 * MS, 50 * MS, 143 * MS, 300 * MS, 390 * MS):
        assert np.array_equal(restored.render(t), plain.render(t))
        assert not restored.estimate(t).is_restored


@pytest.mark.parametrize("exposure", [None, EXPOSURE])
@pytest.mark.parametrize("t", [45 * MS, 263 * MS, 290 * MS])  # After the first key-frame, at a stamp, and later.
def test_blurred_keyframes_are_sharpened(exposure, t):
    drive = filmed(blurred, until=300 * MS)
    estimate = loaded(drive, exposure=exposure).estimate(t)
    imitated = loaded(drive, restore=False).render(t)
    assert psnr(grey(estimate.image), grey(scene(t))) > psnr(grey(imitated), grey(scene(t))) + 1
    assert estimate.keyframe_t == (23 * MS if t < 83 * MS else 263 * MS)


def test_a_stated_short_exposure_is_believed():
    drive = filmed(blurred, until=300 * MS)
    assert np.array_equal(loaded(drive, exposure=MS).render(263 * MS), blurred(263 * MS))
    with pytest.raises(InputError, match="exposure"):
        loaded(drive, exposure=-1)


@pytest.mark.parametrize("camera", [lambda t: glaring(t, 8.0), dark, lambda t: None], ids=["glare", "dark", "none"])
def test_the_scene_is_shown_where_the_camera_sees_nothing(camera):
    synthesizer = loaded(filmed(camera, until=600 * MS))
    estimates = {t: synthesizer.estimate(t) for t in range(400 * MS, 600 * MS, 10 * MS)}
    assert min(likeness(estimate.image, t) for t, estimate in estimates.items()) > 0.7
    brightness = [estimate.image.mean() for estimate in estimates.values()]
    assert 50 < np.mean(brightness) < 200
    assert np.abs(np.diff(brightness)).max() < 8
    assert 0.1 < estimates[500 * MS].confidence.mean() < 0.8


def test_a_partly_clipped_keyframe_gains_its_highlights_and_keeps_the_rest():
    t = 383 * MS
    keyframe = tunnel_exit(t)
    estimate = loaded(filmed(tunnel_exit, until=400 * MS)).estimate(t)
    clipped, sound = np.s_[:, 68:], np.s_[:, :68]
    assert np.corrcoef(grey(estimate.image)[clipped].ravel(), grey(scene(t))[clipped].ravel())[0, 1] > 0.3
    assert np.corrcoef(estimate.image[sound].ravel(), keyframe[sound].ravel())[0, 1] > 0.999
    assert estimate.confidence[clipped].mean() < estimate.confidence[sound].mean() - 0.1


def test_glare_at_the_start_is_restored_if_anything_moves_until_the_second_keyframe_can_tell():
    image = np.hstack([scene(0)[:, :20], np.full((SIZE[1], 76, 3), 255, np.uint8)])
    frames = [Frame(23 * MS, image), Frame(83 * MS, image + (image < 255))]
    moving = loaded(Drive(SIZE, events()[events().x < 16], frames))
    assert [moving.estimate(frame.t).is_restored for frame in frames] == [True, False]
    assert np.array_equal(loaded(Drive(SIZE, events()[:0], frames)).render(30 * MS), image)


def test_a_white_sky_that_hides_nothing_is_left_alone():
    def under_sky(t):
        return np.vstack([np.full((20, SIZE[0], 3), 255, np.uint8), scene(t)[20:]])

    drive = replace(filmed(under_sky, until=300 * MS), events=events()[events().y >= 20])
    assert np.array_equal(loaded(drive).render(263 * MS), under_sky(263 * MS))


@pytest.mark.parametrize("camera", [dark, lambda t: None], ids=["dark", "none"])
def test_no_colour_is_invented(camera):
    assert colourfulness(loaded(filmed(camera, until=300 * MS)).render(300 * MS)) == 0


def test_output_outlives_the_frame_camera_and_takes_it_up_again():
    synthesizer = loaded(filmed(lambda t: None if 100 * MS < t < 1500 * MS else scene(t)))
    assert colourfulness(synthesizer.render(550 * MS)) > 2
    late = synthesizer.estimate(1450 * MS)
    assert likeness(late.image, 1450 * MS) > 0.7
    assert colourfulness(late.image) < 2
    assert synthesizer.warnings() == (FRAMES_STOPPED,)
    assert np.array_equal(synthesizer.render(1523 * MS), scene(1523 * MS))
    assert synthesizer.warnings() == ()


def test_a_frozen_camera_is_replaced_by_the_events():
    synthesizer = loaded(filmed(lambda t: scene(min(t, 143 * MS)), until=700 * MS))
    assert likeness(synthesizer.render(683 * MS), 683 * MS) > 0.7
    assert "frozen" in " ".join(synthesizer.warnings())


def test_without_restoration_events_alone_are_refused():
    with pytest.raises(InputError, match="no key-frame"):
        loaded(filmed(lambda t: None), restore=False).render(100 * MS)


def test_rate_packets_late_keyframes_and_later_data_change_no_restored_frame():
    drive = filmed(through_all_failures)
    times = range(30 * MS, LENGTH, 70 * MS)
    at_once = loaded(drive)
    expected = {t: at_once.render(t) for t in times}

    # Each key-frame comes 25 ms late, and frames are made in the meantime.
    streamed, waiting = Synthesizer(*SIZE), list(drive.frames)
    for now in range(10 * MS, LENGTH, 10 * MS):
        streamed.add_events(drive.between(now - 10 * MS, now))
        while waiting and waiting[0].t + 25 * MS <= now:
            streamed.add_keyframe(waiting[0].image, waiting.pop(0).t)
        streamed.render(now)
        if now - 30 * MS in expected:
            assert np.array_equal(streamed.render(now - 30 * MS), expected[now - 30 * MS]), now
    for t in times[::4]:
        assert np.array_equal(loaded(drive, until=t).render(t), expected[t]), t


def test_slow_motion_with_no_frames_does_not_drift():
    slowed = replace(events(), t=12 * events().t)
    synthesizer = loaded(Drive(SIZE, slowed, []), until=12 * LENGTH)
    for t in (400 * MS, 1500 * MS):
        image = synthesizer.render(12 * t)
        assert likeness(image, t) > 0.7
        assert 60 < image.mean() < 150


def test_a_still_noisy_scene_with_no_frames_does_not_drift():
    synthesizer = loaded(filmed(lambda t: None), until=300 * MS)
    images = []
    for second in range(20):
        start = 300 * MS + second * SECOND
        synthesizer.add_events(random_events(SIZE[0] * SIZE[1], second, SIZE, start, span_us=10**6))
        images.append(synthesizer.render(start + SECOND))
    assert likeness(images[-1], 300 * MS) > 0.6
    assert psnr(images[-1], images[2]) > 35


@pytest.mark.parametrize("camera", [blurred, glaring, lambda t: None], ids=["blur", "glare", "none"])
def test_a_rig_is_restored_at_the_frame_cameras_size(camera):
    twice = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    rig = Registration(Camera(SIZE), Camera((192, 128)), twice, frame_delay=0)
    drive = filmed(camera, until=400 * MS)
    drive = replace(drive, frames=[Frame(f.t, cv2.resize(f.image, (192, 128))) for f in drive.frames])
    estimate = loaded(drive, registration=rig).estimate(400 * MS)
    assert estimate.is_restored
    assert estimate.confidence.shape == (128, 192)
    assert likeness(cv2.resize(estimate.image, SIZE), 400 * MS) > 0.7


def test_a_binned_sensor_is_shown_from_events_alone():
    image = loaded(filmed(lambda t: None), max_pixels=3200).render(400 * MS)
    assert likeness(image, 400 * MS) > 0.6


@pytest.mark.parametrize("camera", [blurred, glaring])
def test_the_compiled_loops_restore_as_plain_torch_does(camera):
    drive = filmed(camera, until=200 * MS)
    assert psnr(loaded(drive).render(160 * MS), loaded(drive, backend="torch").render(160 * MS)) > 38


def test_the_calibration_that_a_reset_keeps_does_not_depend_on_what_was_rendered():
    drive = filmed(scene, until=100 * MS)
    rendered, unrendered = loaded(drive, until=200 * MS), loaded(drive, until=200 * MS)
    rendered.render(200 * MS)
    rendered.reset()
    unrendered.reset()
    assert rendered.sensor().keyframe_pairs == 1
    assert unrendered.sensor() == rendered.sensor()


def test_a_line_sensor_with_a_blurred_keyframe_is_rendered():
    phase = np.arange(128) * (2 * np.pi / 32)
    moving_waves = random_events(5000, size=(128, 1), start=0, span_us=60_000)
    synthesizer = Synthesizer(128, 1)
    synthesizer.add_events(replace(moving_waves, polarity=np.cos(phase)[moving_waves.x] > 0))
    synthesizer.add_keyframe(np.uint8([120 + 20 * np.sin(phase)]), 30 * MS)
    assert synthesizer.render(80 * MS).shape == (1, 128, 3)
