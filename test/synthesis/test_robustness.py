"""Hard scenes and faulty streams."""

from dataclasses import replace

import numpy as np
import pytest
from support.streams import MS, SECOND, Drive, events_at, psnr

from evcolor_ros import Events, Frame, Progress, Synthesizer, open_recording
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.simulation.street.scene import drive as footage
from evcolor_ros.simulation.video_to_events import simulate_events
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.watchdog import Watchdog


def filmed(views, noise_hz):
    items = list(simulate_events(views, SimConfig(noise_hz=noise_hz)))
    frames = [item for item in items if isinstance(item, Frame)]
    return Drive(frames[0].size, Events.join([item for item in items if isinstance(item, Events)]), frames)


def synthesized(drive, every, **options):
    """For each withheld frame: ours, the held key-frame, and the truth."""
    synthesizer = Synthesizer(*drive.size, **options)
    synthesizer.add_events(drive.events)
    for index, frame in enumerate(drive.frames):
        if index % every == 0:
            synthesizer.add_keyframe(key := frame.image, frame.t)
        else:
            yield synthesizer.render(frame.t), key, frame.image


@pytest.fixture(scope="module", params=["street", "tunnel"])
def long_drive(request):
    def light(t):
        return np.interp(t / SECOND, [0.5, 1, 2, 2.5], [1, 0.04, 0.04, 1]) if request.param == "tunnel" else 1

    views = footage(SimConfig(seconds=3.5, height=96))
    return filmed((replace(view, image=np.uint8(view.image * light(view.t))) for view in views), noise_hz=1)


@pytest.mark.parametrize("every", [20, 1000])
def test_with_rare_keyframes_or_just_one_no_second_is_worse_than_holding(long_drive, every):
    ours, held, true = map(np.array, zip(*synthesized(long_drive, every, restore=False), strict=True))
    for second in np.array_split(np.arange(len(true)), 4):
        assert psnr(ours[second], true[second]) > psnr(held[second], true[second]) - 0.1


@pytest.mark.parametrize("noise_hz", [0, 5, 30])
def test_a_still_scene_full_of_noise_stays_as_it_is(drive, noise_hz):
    still = filmed((replace(drive.frames[0], t=i * 50 * MS) for i in range(80)), noise_hz)
    assert all(np.array_equal(ours, held) for ours, held, _ in synthesized(still, 50))


def test_a_mover_in_heavy_noise_is_followed_and_the_rest_left_alone(drive):
    def frame(index):
        image = drive.frames[0].image.copy()
        image[60:80, 4 + 3 * min(index, 8) :][:, :20] = 240
        return Frame(index * 50 * MS, image)

    *_, (ours, held, true) = synthesized(filmed(map(frame, range(60)), noise_hz=5), 1000)
    assert psnr(ours, true) > psnr(held, true) + 3
    assert np.array_equal(ours[:, 96:], held[:, 96:])


def score(drive, **options):
    ours, _, true = zip(*synthesized(drive, 6, **options), strict=True)
    return psnr(ours[5:], true[5:])


def test_a_cluster_of_hot_pixels_is_masked(drive):
    y, x, t = np.mgrid[10:13, 100:103, : 1500 * MS : 2 * MS].reshape(3, -1)
    hot = replace(drive, events=Events.join([drive.events, events_at(t, x, y)]).in_order())
    assert score(hot) > score(drive) - 0.1


def test_a_whole_frame_flash_leaves_little_behind(drive):
    y, x, n = np.mgrid[:96, :128, :8].reshape(3, -1)
    flash = Events(410 * MS + n * MS, x, y, n < 4)
    assert score(replace(drive, events=Events.join([drive.events, flash]).in_order())) > score(drive) - 1.5


def test_a_large_sensor_is_estimated_small_and_rendered_at_full_size(drive):
    ours, held, true = zip(*synthesized(drive, 6, max_pixels=2 * 64 * 48), strict=True)
    assert psnr(ours, true) > psnr(held, true) + 4


def marked(items):
    detector = JumpDetector()
    return [out for item in items for out in detector.feed(item)] + list(detector.finish())


def live_outputs(drive, frames_ahead):
    """The events arrive on time, and each frame so much earlier."""
    packets = [(t, drive.between(t - 10 * MS, t)) for t in range(10 * MS, 1500 * MS, 10 * MS)]
    arrivals = [*packets, *((t, Progress(t)) for t, _ in packets), *((f.t - frames_ahead, f) for f in drive.frames)]
    items = marked(item for _, item in sorted(arrivals, key=lambda pair: pair[0]))
    pipeline = Pipeline(
        drive.size, SynthesisSettings(keyframe_every=6, restore=False), Watchdog(2 * SECOND, lambda: False)
    )
    return list(pipeline.run(items)), pipeline


@pytest.mark.parametrize("frames_ahead", [200 * MS, 900 * MS, -300 * MS, -900 * MS])
def test_frames_far_ahead_of_the_events_or_behind_never_give_a_wrong_picture(drive, frames_ahead):
    outputs, pipeline = live_outputs(drive, frames_ahead)
    stamps = [output.frame.t for output in outputs]
    assert stamps == sorted(set(stamps))
    assert outputs or pipeline.counts["keyframes too late"]
    for output in outputs:
        assert psnr(output.frame.image, drive.frames[output.frame.t // (50 * MS)].image) > 18


def test_events_before_any_frame_are_no_harm(drive):
    late = replace(drive, frames=drive.frames[12:])
    assert score(late) > 24


def test_the_rate_can_change_while_running():
    pipeline = Pipeline((16, 16), SynthesisSettings(rate=10))

    def items():
        yield Frame(0, np.zeros((16, 16), np.uint8))
        yield Progress(250 * MS)
        pipeline.change(SynthesisSettings(rate=25))
        yield Progress(370 * MS)

    assert [output.frame.t // MS for output in pipeline.run(items())] == [0, 100, 200, 280, 320, 360]


def test_earlier_renders_change_nothing_even_where_noise_is_sifted_out(drive):
    def frame(index):
        image = drive.frames[0].image.copy()
        image[60:80, 4 + 2 * index :][:, :20] = 240
        return Frame(index * 50 * MS, image)

    noisy = filmed(map(frame, range(30)), noise_hz=5)
    pictures = []
    for rendered in (range(0, 1400, 25), ()):
        synthesizer = Synthesizer(*noisy.size)
        synthesizer.add_events(noisy.events[(noisy.events.t < 850 * MS) | (noisy.events.t > 1060 * MS)])
        for key in noisy.frames[:16:15]:
            synthesizer.add_keyframe(key.image, key.t)
        for ms in rendered:
            synthesizer.render(ms * MS)
        pictures.append(synthesizer.render(1400 * MS))
    assert np.array_equal(*pictures)


def test_a_mover_of_two_by_two_pixels_is_not_taken_for_noise():
    def frame(index):
        image = np.full((96, 128), 60, np.uint8)
        image[40:42, 20 + 2 * index :][:, :2] = 220
        return Frame(index * 50 * MS, image)

    ours, held, true = map(np.array, zip(*synthesized(filmed(map(frame, range(18)), noise_hz=1), 6), strict=True))
    assert ours[true == 220].mean() > 95
    assert ours[held == 220].mean() < 80


def test_events_that_leave_rows_and_columns_empty_are_not_taken_for_noise(drive):
    """As when events are resampled onto a finer grid."""
    events = drive.events
    sparse = replace(drive, events=events[(events.x % 3 > 0) & (events.y % 3 > 0)])
    ours, held, true = zip(*synthesized(sparse, 6), strict=True)
    assert psnr(ours, true) > psnr(held, true) + 3


def test_a_real_resampled_recording_is_not_taken_for_noise(samples):
    car = Drive.of(open_recording(samples / "recordings/rig/resampled_car.bag"))
    [(ours, _, true)] = synthesized(car, 2)
    assert psnr(ours, true) > 16
