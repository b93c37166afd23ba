from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.streams import EPOCH, MS, SECOND, events_at

from evcolor_ros import Events, Frame, InputError, Progress, Reset, Trigger
from evcolor_ros.core.time.clock_sync import ClockSync
from evcolor_ros.core.time.jump_detector import JumpDetector
from evcolor_ros.core.time.reorder import Windows, in_stamp_order

PICTURE = np.zeros((2, 2), np.uint8)


def marked(*items):
    detector = JumpDetector()
    return [out for item in items for out in detector.feed(item)] + list(detector.finish())


def times_ms(items):
    """The times of the events, with "reset" wherever there is one."""
    groups = (["reset"] if isinstance(i, Reset) else i.t // MS for i in items if isinstance(i, Events | Reset))
    return [entry for group in groups for entry in group]


def packet(*ms):
    return events_at(np.multiply(ms, MS))


@pytest.mark.parametrize("stray", [1, 10**9])
def test_a_lone_stray_stamp_is_dropped_and_is_no_jump(stray):
    assert times_ms(marked(packet(5000, stray, 5001), packet(stray), packet(5002))) == [5000, 5001, 5002]


def test_a_packet_that_comes_twice_counts_once():
    detector = JumpDetector()
    first, second = packet(0, 1), packet(2, 3, 4)
    items = [out for item in (first, first, second, packet(), second) for out in detector.feed(item)]
    assert (times_ms(items), detector.duplicates) == ([0, 1, 2, 3, 4], 5)


def test_a_lone_event_from_the_future_marks_no_progress():
    items = marked(packet(0, 1), packet(5000), packet(2, 3))
    assert times_ms(items) == [0, 1, 2, 3]
    assert max(item.t for item in items if isinstance(item, Progress)) == 3 * MS


def test_a_sparse_stream_is_whole():
    assert times_ms(marked(packet(0), packet(1000), packet(2000), packet(3000))) == [0, 1000, 2000, 3000]


def test_a_loop_is_a_reset_and_loses_nothing():
    assert times_ms(marked(packet(0, 900, 901), packet(0, 1), packet(2))) == [0, 900, 901, "reset", 0, 1, 2]


def test_a_reset_in_the_middle_of_a_packet_is_found():
    assert times_ms(marked(packet(7000, 7001, 0, 1), packet(2))) == [7000, 7001, "reset", 0, 1, 2]


def test_a_long_gap_is_a_reset():
    assert times_ms(marked(packet(0), packet(60_000), packet(60_001))) == [0, "reset", 60_000, 60_001]


def camera(frame_delay_ms=0, stamps=None, missing=()):
    """Four seconds of packets and of frames at 20 Hz, in order of arrival. `stamps` gives some frames a wrong one."""
    arrivals = [(ms, packet(ms - 5, ms)) for ms in range(10, 4001, 10)]
    for ms in range(50, 4000, 50):
        if ms not in missing:
            arrivals.append((ms + frame_delay_ms, Frame((stamps or {}).get(ms, ms) * MS, PICTURE)))
    return [item for _, item in sorted(arrivals, key=lambda arrival: arrival[0])]


def frame_times_ms(items):
    return [item.t // MS for item in items if isinstance(item, Frame)]


@pytest.mark.parametrize("frame_delay_ms", [15, 2000, -2000])
@pytest.mark.parametrize("lead_ms", [300, 700, 3_600_000])
@pytest.mark.parametrize("when_ms", [50, 100, 1000])
def test_one_frame_stamped_in_the_future_is_dropped_and_counted(frame_delay_ms, lead_ms, when_ms, caplog):
    if frame_delay_ms > lead_ms and when_ms == 50:
        when_ms = 150  # Until one frame has shown how late they are stored, the first looks punctual.
    items = marked(*camera(frame_delay_ms, stamps={when_ms: when_ms + lead_ms}))
    assert frame_times_ms(items) == [ms for ms in range(50, 4000, 50) if ms != when_ms]
    assert times_ms(items) == list(range(5, 4001, 5))
    assert "Dropped 1 frame" in caplog.text


def test_frames_after_a_gap_are_neither_dropped_nor_delayed():
    detector = JumpDetector()
    for item in camera(frame_delay_ms=15, missing=range(1000, 1700)):
        assert item in list(detector.feed(item))


def test_a_frame_that_overtakes_the_events_comes_out_before_they_pass_it():
    items = marked(*camera(missing=range(1000, 4000))[:100], Frame(1500 * MS, PICTURE), packet(1450, 1510))
    assert isinstance(items[-4], Frame)
    assert frame_times_ms(items)[-1] == 1500


def test_frames_with_no_events_all_come_out():
    times = [0, 50, 100, 900, 950, 3000]
    assert frame_times_ms(marked(*(Frame(ms * MS, PICTURE) for ms in times))) == times


def test_events_and_frames_on_different_clocks_are_refused():
    items = [item for i in range(20) for item in (packet(3 * i), packet(3 * i + 1), *[Frame(EPOCH + i, PICTURE)] * 2)]
    with pytest.raises(InputError, match="one clock"):
        marked(*items)


@given(st.integers(-2500, 2500))
def test_stamp_order_holds_however_far_apart_the_frames_were_stored(lag_ms):
    stored = [(ms, packet(*range(ms - 29, ms + 1))) for ms in range(30, 6001, 30)]
    stored += [(ms + lag_ms, Frame(ms * MS, PICTURE)) for ms in range(10, 6000, 70)]
    items = list(in_stamp_order(marked(*(item for _, item in sorted(stored, key=lambda pair: pair[0])))))
    reached = -1
    for item in items:
        assert np.min(item.t) > reached
        reached = item.t if isinstance(item, Progress) else reached
    assert times_ms(items) == list(range(1, 6001))
    assert sum(isinstance(item, Frame) for item in items) == 86


def test_a_trigger_stamped_zero_does_not_stall_a_stream_stamped_today(caplog):
    items = marked(Trigger(0, True), events_at([EPOCH, EPOCH + MS]), Trigger(EPOCH + MS, True))
    ordered = list(islice(in_stamp_order(items), 100))
    assert len(ordered) < 100
    assert [item.t for item in ordered if isinstance(item, Trigger)] == [EPOCH + MS]
    assert "1 trigger" in caplog.text


@pytest.mark.parametrize("new_ms", [1000, 900_000])
def test_triggers_around_a_jump_stay_on_their_side_of_it(new_ms):
    last, first = Trigger(50_005 * MS, True), Trigger(new_ms * MS, False)
    items = marked(packet(50_000, 50_001), last, first, packet(new_ms + 1, new_ms + 2), packet(new_ms + 3, new_ms + 4))
    assert [item for item in in_stamp_order(items) if isinstance(item, Trigger | Reset)] == [last, Reset(), first]


def test_windows_hold_each_event_once_and_include_empty_ones():
    windows = Windows(100)
    items = [packet(1, 10, 11), packet(35), Progress(40 * MS)]
    cut = [(end // MS, list(events.t // MS)) for item in items for end, events in windows.feed(item)]
    assert cut == [(10, [1, 10]), (20, [11]), (30, []), (40, [35])]


@pytest.mark.parametrize("drift", [-200e-6, 200e-6])
def test_clock_sync_follows_drift_through_jitter_without_stepping_back(drift):
    clock, random, mapped = ClockSync(monotonic=True), np.random.default_rng(0), []
    for sensor_t in range(0, 300 * SECOND, 20 * MS):
        true_t = EPOCH + round(sensor_t * (1 + drift))
        clock.observe(sensor_t, true_t + round(random.exponential(5 * MS)))
        mapped += clock.map(events_at([sensor_t - 20 * MS + 1000, sensor_t])).t.tolist()
        assert sensor_t < 2 * SECOND or abs(mapped[-1] - true_t) < MS
    assert mapped == sorted(mapped)


def test_clock_sync_survives_a_sensor_restart_and_a_host_step_back():
    clock, mapped = ClockSync(monotonic=True), []
    for sensor_s, host_s in ((50, 100), (51, 101), (0, 102), (1, 103), (2, 90), (3, 91)):
        clock.observe(sensor_s * SECOND, host_s * SECOND)
        mapped.append(clock.map(events_at([sensor_s * SECOND])).t[0] / SECOND)
    assert mapped == pytest.approx([100, 101, 102, 103, 104, 105], abs=0.05)
