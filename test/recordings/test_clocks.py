"""Counters that wrap around, clocks that are reset, and times in units that the file does not name."""

import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from support import formats
from support.streams import EPOCH, MS, SECOND, Drive, random_events, rows, write_bag

from evcolor_ros import Events, Frame, InputError, Reset, open_recording

SIZE = (346, 260)


def two_seconds(start):
    frames = [Frame(start + index * 100 * MS, np.full(SIZE[::-1], index, np.uint8)) for index in range(20)]
    return Drive(SIZE, random_events(4000, start=start + MS, span_us=1_990_000), frames)


def joined(first, second):
    return Drive(SIZE, Events.join([first.events, second.events]), first.frames + second.frames)


def wrapped(drive, period):
    frames = [replace(frame, t=frame.t % period) for frame in drive.frames]
    return Drive(SIZE, replace(drive.events, t=drive.events.t % period), frames)


def assert_frames_lie_among_their_events(recording):
    """Each frame is followed by the events of its own time, before the next frame."""
    frame = None
    for item in recording:
        if isinstance(item, Frame):
            frame = item
        elif isinstance(item, Events):
            assert frame.t <= item.t[0] <= item.t[-1] <= frame.t + 100 * MS


@pytest.mark.parametrize(("write", "bits"), [(formats.ddd_export, 31), (formats.v2e_hdf5, 32)])
def test_time_runs_on_where_the_counter_wraps(tmp_path, write, bits):
    drive = two_seconds(2**bits * 1000 - SECOND)
    recording = open_recording(write(tmp_path, wrapped(drive, 2**bits * 1000)))
    read = Drive.of(recording)
    assert rows(read.events) == rows(drive.events)
    assert [frame.t for frame in read.frames] == [frame.t for frame in drive.frames]
    assert_frames_lie_among_their_events(recording)


@pytest.mark.parametrize("write", [formats.dat, formats.aedat2])
def test_time_runs_on_where_a_32_bit_counter_wraps(tmp_path, write):
    drive = replace(two_seconds(2**32 * 1000 - SECOND), frames=[])
    assert rows(Drive.of(open_recording(write(tmp_path, drive))).events) == rows(drive.events)


@pytest.mark.parametrize("write", [formats.ddd_export, formats.eds, formats.ecd_text])
@pytest.mark.parametrize("first_start", [SECOND, 500 * SECOND])
def test_frames_stay_with_their_events_after_a_reset(tmp_path, write, first_start):
    drive = joined(two_seconds(first_start), two_seconds(0))
    recording = open_recording(write(tmp_path, drive))
    assert sum(isinstance(item, Reset) for item in recording) == 1
    assert rows(Drive.of(recording).events) == rows(drive.events)
    assert_frames_lie_among_their_events(recording)


def test_info_counts_resets_and_only_the_time_that_is_covered(evcolor, tmp_path):
    path = formats.ddd_export(tmp_path, joined(two_seconds(500 * SECOND), two_seconds(0)))
    summary = json.loads(evcolor("info", path, "--json"))
    assert (summary["clock_resets"], summary["duration_s"]) == (1, pytest.approx(4, abs=0.05))
    assert "resets    1" in evcolor("info", path)


@pytest.mark.parametrize("kind", ["array file", "bag"])
def test_an_offset_counts_the_time_played_across_a_reset(tmp_path, kind):
    before, after = two_seconds(500 * SECOND), two_seconds(0)
    if kind == "bag":
        later = [(topic, msgtype, t + 502 * SECOND, raw) for topic, msgtype, t, raw in after.messages()]
        path = write_bag(tmp_path / "a.bag", [*before.messages(), *later])
    else:
        path = formats.ddd_export(tmp_path, joined(before, after))
    frames = Drive.of(open_recording(path, start_offset=2.95, playback_duration=0.5)).frames
    assert [frame.t % EPOCH for frame in frames] == [ms * MS for ms in range(1000, 1500, 100)]


@pytest.mark.parametrize("lost", [4094, 4095, 0, 1])
def test_a_lost_evt3_time_word_at_the_wrap_costs_no_time(tmp_path, lost):
    words = []
    times = []
    for high in range(4090, 4102):
        if high % 4096 != lost:
            words += [8 << 12 | high % 4096, 6 << 12 | 7, 5, 2 << 12 | 9]
            times.append((high << 12 | 7) * 1000)
    path = formats.save_raw(tmp_path / "a.raw", ["evt 3.0", "geometry 1280x720"], np.array(words, "<u2"))
    assert Drive.of(open_recording(path)).events.t.tolist() == times


def test_an_evt3_glitch_back_over_the_wrap_is_no_second_wrap(tmp_path):
    words = [word for high in (4095, 0, 4095, 0, 1) for word in (8 << 12 | high, 6 << 12, 2 << 12)]
    path = formats.save_raw(tmp_path / "a.raw", ["evt 3.0", "geometry 1280x720"], np.array(words, "<u2"))
    assert Drive.of(open_recording(path)).events.t.max() == (4097 << 12) * 1000


@pytest.mark.parametrize("event_unit", [1, 1000, MS, SECOND])
@pytest.mark.parametrize("frame_unit", [1, 1000, SECOND])
@pytest.mark.parametrize("start", [0, EPOCH])
def test_time_units_are_found_from_the_events_and_frames_together(tmp_path, event_unit, frame_unit, start):
    drive = two_seconds(start)
    frame_times = np.array([frame.t for frame in drive.frames])
    arrays = formats.columns(drive.events) | {"frames": formats.stack(drive)}
    arrays["t"] = drive.events.t // event_unit if event_unit < MS else drive.events.t / event_unit
    arrays["frame_ts"] = frame_times // frame_unit if frame_unit < MS else frame_times / frame_unit
    read = Drive.of(open_recording(formats.save_hdf5(tmp_path / "a.h5", arrays)))
    assert np.array_equal(read.events.t, drive.events.t)
    assert [frame.t for frame in read.frames] == frame_times.tolist()


def test_given_frames_on_another_clock_are_refused(tmp_path):
    drive = two_seconds(0)
    formats.save_pictures(tmp_path / "pictures", drive)
    formats.save_lines(tmp_path / "pictures/timestamps.txt", formats.frame_microseconds(drive) + EPOCH // 1000)
    with pytest.raises(InputError, match="events' clock"):
        open_recording(formats.evt3(tmp_path, drive), frames=tmp_path / "pictures")


def save_video(path, milliseconds):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", width=SIZE[0], height=SIZE[1], pix_fmt="gray")
        stream.codec_context.time_base = Fraction(1, 1000)
        for index, pts in enumerate(milliseconds):
            frame = av.VideoFrame.from_ndarray(np.full(SIZE[::-1], 10 * index, np.uint8), format="gray")
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_a_video_gives_frames_at_its_own_times_or_at_listed_ones(tmp_path):
    events = formats.evt3(tmp_path, two_seconds(0))
    video = save_video(tmp_path / "a.mkv", [0, 40, 120, 1500])
    formats.save_lines(tmp_path / "times.txt", [0.1, 0.2, 0.3, 1.4])
    own, listed, late = (
        [(frame.t // MS, frame.image[0, 0, 0]) for frame in Drive.of(open_recording(events, **options)).frames]
        for options in (
            {"frames": video},
            {"frames": video, "frame_times": tmp_path / "times.txt"},
            {"frames": video, "start_offset": 0.1},
        )
    )
    assert own == [(0, 0), (40, 10), (120, 20), (1500, 30)]
    assert listed == [(100, 0), (200, 10), (300, 20), (1400, 30)]
    assert late == own[2:]


def test_footage_with_an_hours_gap_is_refused_when_it_is_opened(tmp_path):
    with pytest.raises(InputError, match=r"no frame for 3600 s.*at most 10 s"):
        open_recording(save_video(tmp_path / "a.mkv", [0, 40, 3_600_040]))
