"""The particulars of iniVation's and Prophesee's files, with words written out by hand."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from support import formats
from support.streams import MS, SECOND, Drive, random_events, rows

from evcolor_ros import Frame, InputError, Trigger, open_recording


def save_aedat2(path, header, records):
    path.write_bytes(f"#!AER-DAT2.0\r\n{header}".encode() + np.array(records, ">u4").tobytes())
    return path


@pytest.mark.parametrize(("header", "size"), [(["geometry 1280x720"], (1280, 720)), ([], (640, 480))])
def test_evt2(tmp_path, header, size):
    words = [8 << 28 | 2, 1 << 28 | 5 << 22 | 600 << 11 | 400, 10 << 28 | 5 << 22 | 3 << 8 | 1, 6 << 22 | 1 << 11 | 2]
    recording = open_recording(formats.save_raw(tmp_path / "a.RAW", ["evt 2.0", *header], np.array(words, "<u4")))
    read = Drive.of(recording)
    assert (read.size, rows(read.events)) == (size, [(133_000, 600, 400, True), (134_000, 1, 2, False)])
    assert [item for item in recording if isinstance(item, Trigger)] == [Trigger(133_000, True, 3)]


@pytest.mark.parametrize("mask_first", [True, False])
def test_evt21_has_an_event_for_each_bit_of_its_mask_whichever_half_that_is(tmp_path, mask_first):
    words = np.array([[0, 8 << 28 | 2], [0x80000005, 1 << 28 | 5 << 22 | 64 << 11 | 7]], "<u4")
    path = formats.save_raw(tmp_path / "a.raw", ["evt 2.1"], words if mask_first else words[:, ::-1])
    read = Drive.of(open_recording(path))
    assert rows(read.events) == [(133_000, x, 7, True) for x in (64, 66, 95)]


@pytest.mark.parametrize("name", ["evt2.raw", "evt3_sample.raw"])
def test_real_raw_files_read_as_faery_reads_them(samples, name):
    faery = pytest.importorskip("faery")
    with faery.evt.Decoder(samples / "formats" / name, (2048, 2048), None) as decoder:
        theirs = np.concatenate([packet["events"] for packet in decoder if "events" in packet])
    ours = Drive.of(open_recording(samples / "formats" / name)).events
    for column, field in zip(ours.columns[1:], ("x", "y", "on"), strict=True):
        assert np.array_equal(column, theirs[field])
    # Where a time word is briefly 11 microseconds ahead, faery stays there until the rest catch up.
    assert np.abs(ours.t // 1000 - theirs["t"].astype(np.int64)).max() <= 11


@pytest.mark.parametrize(
    ("header", "address", "size", "event"),
    [
        ("# AEChip: ch.unizh.ini.jaer.chip.retina.DVS128\r\n", 5 << 8 | 3 << 1, (128, 128), (124, 122, True)),
        ("", 5 << 8 | 3 << 1 | 1, (128, 128), (124, 122, False)),
        ("", 479 << 11 | 639 << 1 | 1, (640, 480), (0, 0, True)),
        ("", 179 << 22 | 239 << 12 | 1 << 11, (240, 180), (0, 0, True)),
        # The first byte of this address is a #.
        ("# AEChip: DAVIS346red\r\n", 140 << 22 | 10 << 12, (346, 260), (335, 119, False)),
    ],
)
def test_aedat2_addresses_of_each_chip(tmp_path, header, address, size, event):
    read = Drive.of(open_recording(save_aedat2(tmp_path / "a.aedat", header, [(address, 10)])))
    assert (read.size, rows(read.events)) == (size, [(10_000, *event)])


def test_aedat2_with_a_rolling_shutter_imu_samples_and_a_start_in_mid_frame(tmp_path):
    picture = np.random.default_rng(0).integers(256, size=(128, 128))
    y = np.arange(128)
    records = [np.array([[5 << 22 | 5 << 12, 1], [1 << 31 | 3 << 10, 2]])]
    for start in (0, 20_000):
        for step in range(128 + 10):  # Each column's signal is read ten steps after its reset.
            for x, is_signal in ((step, 0), (step - 10, 1)):
                if 0 <= x < 128 and start + step > 50:
                    level = 1020 - is_signal * 4 * picture[127 - y, x]
                    address = 1 << 31 | y << 22 | x << 12 | is_signal << 10 | level
                    records.append(np.c_[address, np.full(128, start + 100 * step)])
    path = save_aedat2(tmp_path / "a.aedat", "# AEChip: Davis128\r\n", np.concatenate(records))
    (frame,) = Drive.of(open_recording(path)).frames
    assert np.array_equal(frame.image, picture)
    assert (frame.t, frame.exposure) == (26_900_000, MS)


def test_aedat3_leaves_out_invalid_events_and_reads_triggers(tmp_path):
    polarity = struct.pack("<hh6i4I", 1, 1, 8, 4, 1, 2, 2, 1, 3 << 17 | 4 << 2 | 2, 10, 5 << 17 | 6 << 2 | 3, 11)
    special = struct.pack("<hh6i2I", 0, 1, 8, 4, 1, 1, 1, 1, 3 << 1 | 1, 11)
    (tmp_path / "a.aedat").write_bytes(b"#!AER-DAT3.1\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n" + polarity + special)
    events, trigger = open_recording(tmp_path / "a.aedat").as_stored()
    t = (2**31 + 11) * 1000
    assert (rows(events), trigger) == ([(t, 5, 6, True)], Trigger(t, rising=False))


@pytest.mark.parametrize("write", [formats.aedat2, formats.aedat3, formats.evt3, formats.dat])
def test_a_cut_file_gives_what_came_before_the_cut_and_says_so(tmp_path, caplog, write):
    drive = Drive((346, 260), random_events(10_000, start=SECOND), [])
    path = write(tmp_path, drive)
    path.write_bytes(path.read_bytes()[:-1001])
    events = Drive.of(open_recording(path)).events
    assert 8000 < len(events) < 10_000
    assert rows(events) == rows(drive.events[: len(events)])
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.raw", b"% evt 4.0\n1234", "encoding 4.0"),
        ("a.raw", b"1234", "Prophesee header"),
        ("a.dat", b"% Version 2\n\x0e\x0812345678", "type 14"),
        ("a.aedat", b"#!AER-DAT3.0\r\n", "AEDAT 3.0"),
        ("a.aedat", b"#!AER-DAT3.1\r\n#Format: PNGFrames\r\n", "PNGFrames"),
        ("a.aedat", b"#!AER-DAT2.0\r\n# AEChip: CochleaAMS1c\r\n\x0012345678", "CochleaAMS1c"),
        ("a.bag", b"Dear diary", "does not begin as a ROS 1 bag"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path / name)


def test_damage_that_makes_the_aedat4_library_panic_is_an_ordinary_error(tmp_path):
    pytest.importorskip("aedat")
    header = struct.pack("<I", 0x7FFFFFF0) + bytes(12)  # Its table lies far beyond its end.
    (tmp_path / "a.aedat4").write_bytes(b"#!AER-DAT4.0\r\n" + struct.pack("<I", len(header)) + header)
    with pytest.raises(InputError, match="damaged"):
        open_recording(tmp_path / "a.aedat4")


def test_unrelated_files_beside_a_recording_are_not_taken_for_its_frames(tmp_path):
    drive = Drive((346, 260), random_events(100, start=SECOND), [Frame(0, np.zeros((8, 8), np.uint8))])
    path = formats.evt3(tmp_path, drive)
    for name in ("IMG_20240101.png", "IMG_20240611.png"):
        formats.save_pictures(tmp_path, drive, name)
    assert Drive.of(open_recording(path)).frames == []
    formats.save_lines(tmp_path / "times.txt", [1.0, 1.01, 1.02])
    assert Drive.of(open_recording(path)).frames == []


def test_pictures_may_be_named_by_their_times(tmp_path):
    frames = [Frame(SECOND + index * 10 * MS, np.zeros((260, 346), np.uint8)) for index in range(3)]
    drive = Drive((346, 260), random_events(100, start=SECOND), [])
    for frame in frames:
        formats.save_pictures(tmp_path / "rgb", replace(drive, frames=[frame]), f"{frame.t // 1000}.png")
    read = Drive.of(open_recording(formats.evt3(tmp_path, drive), frames=tmp_path / "rgb"))
    assert [frame.t for frame in read.frames] == [frame.t for frame in frames]
