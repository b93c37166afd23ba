from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import MS, SECOND, Drive, events_at, psnr, random_events

from evcolor_ros import Events, Frame, InputError, Synthesizer, open_recording
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.video_to_events import simulate_events
from evcolor_ros.synthesis import state_cache
from evcolor_ros.synthesis.models.context import median_background
from evcolor_ros.synthesis.region import Region


def loaded(drive, every=6, until=2**62, **options):
    synthesizer = Synthesizer(*drive.size, **options)
    synthesizer.add_events(drive.between(-1, until))
    for frame in drive.frames[::every]:
        if frame.t <= until:
            synthesizer.add_keyframe(frame.image, frame.t)
    return synthesizer


def streamed(drive, period, keyframe_delay=0, every=6):
    """Frames by time, from data fed as it would arrive."""
    synthesizer, waiting, frames = Synthesizer(*drive.size), drive.frames[::every], {}
    for t in range(0, drive.frames[-1].t + 1, period):
        synthesizer.add_events(drive.between(t - period, t))
        while waiting and (waiting[0].t == 0 or waiting[0].t + keyframe_delay <= t):
            synthesizer.add_keyframe(waiting[0].image, waiting[0].t)
            waiting = waiting[1:]
        frames[t] = synthesizer.render(t)
    return frames


def withheld_psnr(drive):
    synthesizer = loaded(drive)
    withheld = [(i, frame) for i, frame in enumerate(drive.frames) if i % 6]
    truth = np.array([frame.image for _, frame in withheld]).reshape(len(withheld), *drive.size[::-1], -1)
    held = np.reshape([drive.frames[i // 6 * 6].image for i, _ in withheld], truth.shape)
    return psnr([synthesizer.render(frame.t) for _, frame in withheld], truth), psnr(held, truth)


@pytest.mark.parametrize("grey", [False, True])
def test_beats_holding_the_keyframe(drive, grey):
    ours, held = withheld_psnr(drive.grey() if grey else drive)
    assert ours > held + 6


def test_grey_keyframes_give_grey_rgb(drive):
    image = loaded(drive.grey()).render(120 * MS)
    assert image.shape == (96, 128, 3)
    assert np.ptp(image, axis=2).max() == 0


def test_output_rate_does_not_change_a_frame(drive):
    slow, fast = streamed(drive, 50 * MS), streamed(drive, 10 * MS)
    for t, frame in slow.items():
        assert np.array_equal(frame, fast[t])
    assert np.array_equal(loaded(drive).render(1450 * MS), slow[1450 * MS])


def test_output_rate_does_not_change_a_frame_across_a_pause_in_the_events(drive):
    paused = replace(drive, events=Events.join([drive.between(0, 80 * MS), drive.between(210 * MS, SECOND)]))
    assert np.array_equal(streamed(paused, 10 * MS)[270 * MS], loaded(paused).render(270 * MS))


@pytest.mark.parametrize("delay", [20 * MS, 500 * MS])
def test_late_keyframe_gives_the_same_frames_as_a_punctual_one(drive, delay):
    punctual, late = streamed(drive, 20 * MS, every=15), streamed(drive, 20 * MS, delay, every=15)
    assert not np.array_equal(late[760 * MS], punctual[760 * MS])
    for t in range(760 * MS + delay, 1500 * MS, 20 * MS):
        assert np.array_equal(late[t], punctual[t])


def test_keyframe_far_too_late_is_refused(drive):
    synthesizer = loaded(drive)
    synthesizer.render(1400 * MS)
    with pytest.raises(InputError, match="late"):
        synthesizer.add_keyframe(drive.frames[1].image, drive.frames[1].t)


@settings(max_examples=10)
@given(st.integers(1, 1500 * MS))
def test_nothing_after_a_time_changes_its_frame(drive, t):
    assert np.array_equal(loaded(drive).render(t), loaded(drive, until=t).render(t))


@settings(max_examples=10)
@given(st.randoms(use_true_random=False))
def test_cuts_order_and_early_renders_do_not_change_a_frame(drive, random):
    events, synthesizer = drive.between(0, 450 * MS), Synthesizer(*drive.size)
    cuts = [0, *sorted(random.randrange(len(events)) for _ in range(5)), len(events)]
    pieces = [events[a:b][::-1] for a, b in zip(cuts, cuts[1:], strict=False)] + [drive.frames[6]]
    random.shuffle(pieces)
    synthesizer.add_keyframe(drive.frames[0].image, 0)
    for piece in pieces:
        synthesizer.add_events(piece) if isinstance(piece, Events) else synthesizer.add_keyframe(piece.image, piece.t)
        synthesizer.render(random.randrange(450 * MS))
    assert np.array_equal(synthesizer.render(450 * MS), loaded(drive).render(450 * MS))


def test_bounding_memory_without_renders_does_not_change_a_frame(drive, monkeypatch):
    expected = loaded(drive).render(1490 * MS)
    monkeypatch.setattr(state_cache, "_MAX_WAITING_EVENTS", 1000)
    synthesizer = Synthesizer(*drive.size)
    for index, frame in enumerate(drive.frames):
        synthesizer.add_events(drive.between(frame.t - 50 * MS, frame.t))
        if index % 6 == 0:
            synthesizer.add_keyframe(frame.image, frame.t)
    assert not synthesizer.recent_events(300 * MS).any()
    assert np.array_equal(synthesizer.render(1490 * MS), expected)


def test_caller_may_reuse_its_buffers(drive):
    synthesizer, image, events = Synthesizer(*drive.size), drive.frames[0].image.copy(), drive.between(0, 100 * MS)
    synthesizer.add_keyframe(image, 0)
    synthesizer.add_events(events)
    image[:], events.x[:] = 0, 0
    synthesizer.render(0)[:] = 0
    synthesizer.render(100 * MS)[:] = 0
    assert np.array_equal(synthesizer.render(0), drive.frames[0].image)
    assert np.array_equal(synthesizer.render(100 * MS), loaded(drive).render(100 * MS))


@pytest.mark.parametrize("threshold", [0.1, 0.45])
def test_learns_the_contrast_threshold(threshold):
    drive = Drive.of(open_recording("sim", simulation=SimConfig(seconds=1, height=96, threshold=threshold)))
    synthesizer = loaded(drive, every=4)
    synthesizer.render(SECOND)
    sensor = synthesizer.sensor()
    # An event stands for a little more than the threshold, as some change is never reported.
    assert threshold < (sensor.on_threshold + sensor.off_threshold) / 2 < 1.5 * threshold


def test_hot_pixel_leaves_no_mark(drive):
    hot = events_at(range(0, SECOND, MS), x=40, y=8)
    clean, marked = (loaded(replace(drive, events=Events.join([drive.events, *extra]))) for extra in ([], [hot]))
    assert np.abs(marked.render(850 * MS).astype(int) - clean.render(850 * MS))[6:11, 38:43].max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (17, 5), (50, 131)])
def test_any_sensor_size_works_and_events_off_it_are_ignored(size):
    frames = []
    for extra in (events_at([]), events_at([5, 6], x=[size[0], 0], y=[0, 65535])):
        synthesizer = Synthesizer(*size)
        synthesizer.add_keyframe(np.full(size[::-1], 100, np.uint8), 0)
        synthesizer.add_events(Events.join([random_events(50, size=size, start=0), extra]))
        frames.append(synthesizer.render(40 * MS))
    assert frames[0].shape == (size[1], size[0], 3)
    assert np.array_equal(*frames)


def test_a_frame_a_year_past_the_last_event_comes_at_once(drive):
    assert loaded(drive).render(365 * 86_400 * SECOND).shape == (96, 128, 3)


def test_low_confidence_marks_the_larger_errors(drive):
    estimate = loaded(drive).estimate(drive.frames[11].t)
    error = np.abs(estimate.image.astype(int) - drive.frames[11].image).mean(axis=2)
    doubted = estimate.confidence < np.median(estimate.confidence)
    assert estimate.keyframe_t == drive.frames[6].t
    assert error[doubted].mean() > 3 * error[~doubted].mean()


def test_reset_forgets_pictures_but_not_the_sensor(drive):
    synthesizer, fresh = loaded(drive), loaded(drive, until=250 * MS)
    synthesizer.reset()
    with pytest.raises(InputError, match="no key-frame"):
        synthesizer.render(SECOND)
    synthesizer.add_keyframe(drive.frames[0].image, 0)
    synthesizer.add_events(drive.between(0, 250 * MS))
    truth = drive.frames[5].image
    assert psnr(synthesizer.render(250 * MS), truth) > psnr(fresh.render(250 * MS), truth)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: s.add_keyframe(np.zeros((8, 8)), 0), "uint8"),
        (lambda s: s.add_keyframe(np.zeros((8, 8, 4), np.uint8), 0), "HxWx3"),
        (lambda s: s.add_keyframe(np.zeros((16, 16), np.uint8), 0), "registration"),
        (lambda s: s.add_keyframe(np.zeros((8, 8), np.uint8), 0.5), "nanoseconds"),
        (lambda s: Events(np.array([0.5]), [0], [0], [1]), "nanoseconds"),
        (lambda s: Events([1, 2], [0], [0], [1]), "one length"),
        (lambda s: Synthesizer(100_000, 8), "out of range"),
        (lambda s: Synthesizer(8, 8, device="abacus"), "not available"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call(Synthesizer(8, 8))


def test_a_prepared_frame_can_be_finished_later_in_another_thread(drive):
    synthesizer = Synthesizer(*drive.size)
    synthesizer.add_events(drive.events)
    synthesizer.add_keyframe(drive.frames[0].image, 0)
    expected, finish = synthesizer.render(80 * MS), synthesizer.prepare(80 * MS)
    synthesizer.render(130 * MS)
    synthesizer.reset()
    with ThreadPoolExecutor() as pool:
        assert np.array_equal(pool.submit(finish).result().image, expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(drive):
    assert psnr(*(loaded(drive, device=device).render(550 * MS) for device in ("cuda", "cpu"))) > 40


def test_the_background_is_the_median():
    frames = torch.randint(256, (5, 1000), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    assert torch.equal(median_background(list(frames)), frames.median(dim=0).values)


def moving_square(drive, frame_noise=0):
    """A fixed camera, in whose view only a square moves. Also returns the frames without their noise."""
    clean = []
    for index in range(24):
        image = drive.frames[0].image.copy()
        image[64:80, 8 + index :][:, :12] = 240
        clean.append(Frame(index * 50 * MS, image))
    events = Events.join([item for item in simulate_events(iter(clean), SimConfig()) if isinstance(item, Events)])
    noise = np.random.default_rng(0).normal(0, frame_noise, (len(clean), 96, 128, 3))
    noisy = [Frame(f.t, np.uint8((f.image + n).clip(0, 255).round())) for f, n in zip(clean, noise, strict=True)]
    return Drive(drive.size, events, noisy), clean


def test_running_only_around_what_moves_is_nearly_as_good_as_running_everywhere(drive, monkeypatch):
    square, clean = moving_square(drive)
    regions, around = [], Region.around
    monkeypatch.setattr(Region, "around", lambda activity: regions.append(around(activity)) or regions[-1])
    cropped = psnr(loaded(square).render(clean[11].t), clean[11].image)
    assert not regions[-1].is_whole
    monkeypatch.setattr(Region, "around", lambda activity: around(activity + 1))
    assert cropped > psnr(loaded(square).render(clean[11].t), clean[11].image) - 1
    assert cropped > psnr(clean[6].image, clean[11].image) + 6


def test_a_fixed_cameras_noise_is_averaged_away_and_leaves_no_trail(drive):
    square, clean = moving_square(drive, frame_noise=3)
    error = np.abs(loaded(square, every=3).render(clean[22].t).astype(int) - clean[22].image)
    keyframe_error = np.abs(square.frames[21].image.astype(int) - clean[21].image)
    assert error[:32].mean() < 0.6 * keyframe_error[:32].mean()
    assert error[64:80, 8:26].mean() < 1.2 * keyframe_error[64:80, 8:26].mean()


@pytest.mark.parametrize("size", [(300, 1), (3, 400), (400, 5)])
def test_a_thin_sensor_above_max_pixels_works(size):
    synthesizer = Synthesizer(*size, max_pixels=256)
    synthesizer.add_keyframe(np.full(size[::-1], 100, np.uint8), 0)
    synthesizer.add_events(random_events(5000, size=size, start=0))
    assert synthesizer.render(40 * MS).shape == (size[1], size[0], 3)


def test_coordinates_beyond_16_bits_do_not_wrap_onto_the_sensor():
    assert Events([0, 1, 2], [65541, -65531, 5], [0, 0, 0], [1, 1, 1]).x.tolist() == [65535, 65535, 5]
