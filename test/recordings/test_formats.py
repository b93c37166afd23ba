"""One simulated drive, written in every format."""

from dataclasses import replace

import numpy as np
import pytest
from support import formats
from support.formats import BAGS, EVENTS_ONLY, LIBRARIES, WITH_FRAMES
from support.streams import EPOCH, MS, SECOND, Drive, pngs, random_events

from evcolor_ros import Frame, open_recording
from evcolor_ros.cli.main import main
from evcolor_ros.simulation.settings import SimConfig

ALL = WITH_FRAMES | EVENTS_ONLY


def write(name, folder, drive):
    for library in LIBRARIES.get(name, ()):
        pytest.importorskip(library)
    folder.mkdir()
    return ALL[name](folder, drive)


def assert_same(read, written, shift=0):
    assert read.size == written.size
    shifted = replace(written.events, t=written.events.t + shift)
    for column, expected in zip(read.events.columns, shifted.columns, strict=True):
        assert np.array_equal(column, expected)
    assert [frame.t for frame in read.frames] == [frame.t + shift for frame in written.frames]
    assert np.array_equal([frame.image for frame in read.frames], [frame.image for frame in written.frames])


def shift_of(name):
    return EPOCH if name in BAGS else 0


@pytest.fixture(scope="module")
def davis():
    """A grey DAVIS346, timed in whole microseconds from one second on."""
    drive = Drive.of(open_recording("sim", simulation=SimConfig(seconds=0.11))).grey()
    frames = [Frame(frame.t // 1000 * 1000 + SECOND, frame.image) for frame in drive.frames[::2]]
    events = replace(drive.events, t=drive.events.t // 1000 * 1000 + SECOND)
    return Drive(drive.size, events, frames)


@pytest.fixture(scope="module")
def long_drive():
    """Twelve seconds of random events, with a flat frame every half second."""
    events = random_events(30_000, start=SECOND + MS, span_us=12_000_000)
    frames = [Frame(SECOND + index * 500 * MS, np.full((260, 346), index, np.uint8)) for index in range(25)]
    return Drive((346, 260), events, frames)


@pytest.fixture(scope="module")
def expected_pictures(davis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    main(["synthesize", str(davis.save(folder / "drive.bag")), "--rate", "40", "--out", str(folder / "out")])
    pictures = pngs(folder / "out")
    assert len(np.unique(pictures, axis=0)) > len(davis.frames)
    return pictures


@pytest.mark.parametrize("name", WITH_FRAMES)
def test_every_format_with_frames_synthesizes_the_same_pictures(davis, expected_pictures, evcolor, tmp_path, name):
    path = write(name, tmp_path / "in", davis)
    assert_same(Drive.of(open_recording(path)), davis, shift_of(name))
    evcolor("synthesize", path, "--rate", 40, "--out", tmp_path / "out")
    assert np.array_equal(pngs(tmp_path / "out"), expected_pictures)


@pytest.mark.parametrize("name", [*EVENTS_ONLY, "ROS 1 bag", "AEDAT 3.1", "MVSEC"])
def test_any_event_file_takes_given_frames_instead_of_its_own(davis, tmp_path, name):
    path = write(name, tmp_path / "in", davis)
    other = replace(davis, frames=[Frame(frame.t + MS, 255 - frame.image) for frame in davis.frames])
    formats.save_pictures(tmp_path / "pictures", other)
    formats.save_lines(tmp_path / "times.txt", formats.frame_microseconds(other) + shift_of(name) // 1000)
    recording = open_recording(path, frames=tmp_path / "pictures", frame_times=tmp_path / "times.txt")
    assert_same(Drive.of(recording), other, shift_of(name))


@pytest.mark.parametrize("name", [name for name in WITH_FRAMES if name not in ("AEDAT 2.0", *BAGS)])
def test_colour_frames_keep_the_order_of_their_channels(tmp_path, name):
    frames = [Frame(SECOND + index * 15 * MS, np.full((260, 346, 3), (10, 100, 200), np.uint8)) for index in range(3)]
    drive = Drive((346, 260), random_events(300, start=SECOND), frames)
    assert_same(Drive.of(open_recording(write(name, tmp_path / "in", drive))), drive)


@pytest.mark.parametrize("name", ALL)
def test_an_excerpt_holds_its_seconds_and_no_others(long_drive, tmp_path, name):
    drive = long_drive if name in WITH_FRAMES else replace(long_drive, frames=[])
    start = (SECOND if drive.frames else int(drive.events.t[0])) + 9 * SECOND
    end = start + 2 * SECOND
    frames = [frame for frame in drive.frames if start <= frame.t < end]
    recording = open_recording(write(name, tmp_path / "in", drive), start_offset=9, playback_duration=2)
    assert_same(Drive.of(recording), Drive(drive.size, drive.between(start - 1, end - 1), frames), shift_of(name))


@pytest.mark.parametrize("name", [*BAGS, "MVSEC", "DDD", "DSEC", "Time Lens", "EVREAL", "Metavision HDF5", "DAT"])
def test_a_format_with_an_index_skips_what_precedes_the_offset(long_drive, tmp_path, name):
    reader = open_recording(write(name, tmp_path / "in", long_drive)).reader
    first = next(iter(reader.read_from(reader.start_time() + 11 * SECOND)))
    assert np.min(first.t) > reader.start_time() + 5 * SECOND


@pytest.mark.parametrize("name", ["DDD", "AEDAT 2.0", "AEDAT 3.1", "AEDAT4"])
def test_frames_carry_their_exposure_and_are_stamped_with_its_middle(davis, tmp_path, name):
    for library in LIBRARIES.get(name, ()):
        pytest.importorskip(library)
    frames = Drive.of(open_recording(ALL[name](tmp_path, davis, exposure_us=4000))).frames
    assert [(frame.t, frame.exposure) for frame in frames] == [(frame.t, 4 * MS) for frame in davis.frames]
