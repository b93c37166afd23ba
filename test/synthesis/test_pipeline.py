import logging
from dataclasses import replace

import numpy as np
import pytest
from support.streams import EPOCH, MS, SECOND, events_at

from evcolor_ros import Frame, InputError, Progress, Reset
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings
from evcolor_ros.synthesis.watchdog import Watchdog


def live():
    return Watchdog(max_keyframe_age=2 * SECOND, is_behind=lambda: False)


def key(ms, base=0):
    return Frame(base + ms * MS, np.full((16, 16), 100, np.uint8))


def quiet(start_ms, end_ms):
    return [Progress(ms * MS) for ms in range(start_ms, end_ms + 1, 10)]


def shown(items, watchdog=None, at=None, **settings):
    """The time of each frame and of its key-frame, in ms."""
    outputs = Pipeline((16, 16), SynthesisSettings(**settings), watchdog).run(items, at)
    return [(output.frame.t / MS, output.keyframe and output.keyframe.t / MS) for output in outputs]


def test_a_quiet_scene_yields_frames_at_the_multiples_of_the_period():
    assert shown([key(30), *quiet(40, 160)], live()) == [(50, 30), (100, 30), (150, 30)]


def test_ticks_are_exact_at_todays_epoch():
    outputs = Pipeline((16, 16), SynthesisSettings(rate=30)).run([key(1, EPOCH), Progress(EPOCH + 100 * MS)])
    assert [output.frame.t - EPOCH for output in outputs] == [33_333_333, 66_666_666, 100_000_000]


def test_thinning_withholds_frames_and_rate_zero_follows_them():
    items = [item for ms in range(0, 200, 40) for item in (key(ms), Progress(ms * MS))]
    assert shown(items, rate=0, keyframe_every=3) == [(0, 0), (40, 0), (80, 0), (120, 120), (160, 120)]


def test_a_reset_starts_the_ticks_again():
    one_pass = [key(0), *quiet(0, 60), Reset()]
    assert shown(one_pass * 2, live()) == [(0, 0), (50, 0)] * 2


def test_chosen_times_get_frames_even_past_the_last_event():
    assert shown([key(0), Progress(MS)], at=[MS, MS, 60 * SECOND]) == [(1, 0), (1, 0), (60_000, 0)]


def test_a_chosen_time_before_any_keyframe_is_an_error():
    with pytest.raises(InputError, match=r"no key-frame at or before 0\.005"):
        shown([key(10), Progress(20 * MS)], at=[5 * MS])


def test_without_restoration_live_output_stops_when_the_keyframe_is_too_old():
    items = [key(0), *quiet(0, 4490), key(4500), *quiet(4500, 5000)]
    assert shown(items, live(), rate=1, restore=False) == [(0, 0), (1000, 0), (2000, 0), (5000, 4500)]
    assert len(shown(items, rate=1, restore=False)) == 6
    assert len(shown(items, live(), rate=1)) == 6


def test_with_no_frames_a_file_is_shown_from_its_first_event_and_a_live_stream_after_half_a_second():
    items = [events_at([30 * MS]), *quiet(30, 700)]
    assert shown(items, rate=5) == [(200, None), (400, None), (600, None)]
    assert shown(items[:20], rate=5) == [(200, None)]
    assert shown(items, live(), rate=5) == [(600, None)]


@pytest.mark.parametrize(("settings", "cause"), [({"restore": False}, "restoration is off"), ({"rate": 0}, "rate")])
def test_a_file_with_no_frames_needs_restoration_and_a_rate(settings, cause):
    with pytest.raises(InputError, match=cause):
        shown([events_at([30 * MS]), *quiet(30, 100)], **settings)


def test_live_output_does_not_bridge_an_outage():
    items = [key(0), *quiet(0, 50), events_at([1000 * MS]), *quiet(1000, 1110), key(1110), *quiet(1120, 1150)]
    assert shown(items, live()) == [(0, 0), (50, 0), (1150, 1110)]


def test_after_a_long_outage_live_output_waits_for_a_keyframe_but_not_for_ever():
    items = [key(0), *quiet(0, 50), *quiet(5010, 5120), key(5120), *quiet(5130, 5150)]
    assert shown(items, live()) == [(0, 0), (50, 0), (5150, 5120)]
    assert shown([key(0), *quiet(0, 50), *quiet(5010, 8000)], live(), rate=1) == [(0, 0), (7000, 0), (8000, 0)]


def test_keyframes_pass_through_under_their_own_stamps_when_only_events_stop():
    assert shown([key(0), *quiet(0, 10), key(333), key(666)], live()) == [(0, 0), (333, 333), (666, 666)]


def test_frames_are_skipped_while_behind():
    behind = iter([False, True, True, False])
    assert shown([key(0), *quiet(0, 150)], Watchdog(0, lambda: next(behind))) == [(0, 0), (150, 0)]


@pytest.mark.parametrize(("every", "warnings"), [(1, 1), (6, 0)])
def test_the_log_says_once_when_keyframes_outpace_the_output(caplog, every, warnings):
    with caplog.at_level(logging.WARNING):
        shown([key(ms) for ms in range(0, 500, 22)], keyframe_every=every, restore=False)
    assert caplog.text.count("outpace") == warnings


def test_a_frame_of_another_size_is_dropped_and_counted():
    odd = Frame(0, np.zeros((8, 16), np.uint8))
    items = [odd, key(50), *quiet(50, 90), replace(odd, t=100 * MS), *quiet(100, 150)]
    pipeline = Pipeline((16, 16), SynthesisSettings(), live())
    assert [output.t // MS for output in pipeline.run(items)] == [50, 100, 150]
    assert pipeline.counts["frames of another size"] == 2


def test_frames_that_all_have_another_size_ask_for_a_registration():
    with pytest.raises(InputError, match="evcolor register"):
        shown([Frame(ms * MS, np.zeros((8, 16), np.uint8)) for ms in (0, 50, 100)], live())


def test_frames_that_outlast_the_events_get_a_warning(caplog):
    with caplog.at_level(logging.WARNING):
        shown([key(0), events_at([2 * SECOND]), key(4000), Progress(4 * SECOND)])
    assert "run ahead of the events, which end at 2.0" in caplog.text
