"""Variants of the datasets' layouts, and folders of footage."""

import json

import cv2
import h5py
import hdf5plugin
import numpy as np
import pytest
from support.streams import EPOCH, MS, SECOND, Drive, random_events, rows

from evcolor_ros import Frame, InputError, Reset, open_recording

PICTURES = np.random.default_rng(0).integers(256, size=(2, 260, 346), dtype=np.uint8)


def assert_holds(path, events, frame_times, pictures=PICTURES):
    read = Drive.of(open_recording(path))
    assert rows(read.events) == rows(events)
    assert [frame.t for frame in read.frames] == list(frame_times)
    assert np.array_equal([frame.image for frame in read.frames], pictures)


@pytest.mark.parametrize("off", [-1, 0])
@pytest.mark.parametrize("timed_by", ["ts", "event_inds"])
def test_mvsec_hdf5(tmp_path, off, timed_by):
    events, nearest = random_events(250_000), [100, 220_000]
    with h5py.File(tmp_path / "day_data.hdf5", "w") as file:
        file["davis/left/events"] = np.c_[events.x, events.y, events.t / SECOND, np.where(events.polarity, 1, off)]
        file["davis/left/image_raw"] = PICTURES
        file[f"davis/left/image_raw_{timed_by}"] = events.t[nearest] / SECOND if timed_by == "ts" else nearest
    assert_holds(tmp_path / "day_data.hdf5", events, events.t[nearest])


def test_ddd_as_exported(tmp_path):
    events = random_events(100, start=SECOND)
    with h5py.File(tmp_path / "exported.h5", "w") as file:
        file["event"] = np.c_[events.t // 1000, events.x, events.y, events.polarity].astype(np.uint32)
        file["frame"], file["frame_ts"] = PICTURES, np.float32([[1.002], [1.022]])
    assert_holds(tmp_path / "exported.h5", events, [1002 * MS, 1022 * MS])


def test_dsec_sequence(tmp_path, refusal):
    events, colour = random_events(100, size=(640, 480)), np.stack([PICTURES, PICTURES // 2, PICTURES // 3], axis=3)
    for folder in ("events/left", "images/left/rectified"):
        (tmp_path / folder).mkdir(parents=True)
    with h5py.File(tmp_path / "events/left/events.h5", "w") as file:
        columns = (((events.t - EPOCH) // 1000).astype("u4"), events.x, events.y, events.polarity.astype("u1"))
        for name, column in zip("txyp", columns, strict=True):
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc(cname="zstd"))
        file["t_offset"] = EPOCH // 1000
    for index, picture in enumerate(colour):
        cv2.imwrite(str(tmp_path / f"images/left/rectified/{index:06d}.png"), picture[..., ::-1])
    (tmp_path / "images/timestamps.txt").write_text(f"{EPOCH // 1000}\n{EPOCH // 1000 + 20_000}\n")
    assert_holds(tmp_path, events, [EPOCH, EPOCH + 20 * MS], colour)
    assert "evcolor register" in refusal("synthesize", tmp_path, "--out", tmp_path.with_suffix(".mp4"))


def save_pictures(drive, folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names, drive.frames, strict=False):
        cv2.imwrite(str(folder / name), frame.image[..., ::-1])


def test_kitti_keeps_its_timestamps(drive, tmp_path):
    save_pictures(drive, tmp_path / "image_02/data", [f"{i:010d}.png" for i in range(2)])
    (tmp_path / "image_02/timestamps.txt").write_text("2011-09-26 13:02:25.964389445\n2011-09-26 13:02:26.067500000\n")
    read = Drive.of(open_recording(tmp_path))
    assert [frame.t for frame in read.frames] == [1317042145_964389445, 1317042146_067500000]
    assert read.frames[0].t < read.events.t[0] < read.events.t[-1] <= read.frames[1].t


def test_cityscapes_clips_are_not_joined(drive, tmp_path):
    numbers = [(0, 0), (0, 1), (0, 2), (0, 40), (0, 41), (1, 42), (1, 43)]
    save_pictures(drive, tmp_path, [f"ulm_{clip:06d}_{frame:06d}_leftImg8bit.png" for clip, frame in numbers])
    assert sum(isinstance(item, Reset) for item in open_recording(tmp_path)) == 2


def test_pictures_are_taken_in_numeric_order(drive, tmp_path, evcolor):
    save_pictures(drive, tmp_path, ["shot9.png", "shot10.png", "shot11.png"])
    assert np.array_equal(
        [f.image for f in Drive.of(open_recording(tmp_path)).frames], [f.image for f in drive.frames[:3]]
    )
    assert "simulated" in json.loads(evcolor("info", tmp_path, "--json"))["format"]


def pictures_named_by_seconds(folder, prefix=""):
    """As Python prints the times: 0.0, 0.05, 0.1 and so on. Each picture's level is its number."""
    folder.mkdir()
    for number in range(40):
        cv2.imwrite(str(folder / f"{prefix}{number / 20}.png"), np.full((48, 64), number, np.uint8))
    return folder


@pytest.mark.parametrize("prefix", ["", "frame_"])
def test_pictures_named_by_times_of_uneven_length_come_in_order_of_time(tmp_path, prefix):
    pictures_named_by_seconds(tmp_path / "images", prefix)
    events = random_events(20_000, size=(64, 48), start=0, span_us=2_000_000)
    np.savetxt(tmp_path / "events.txt", np.c_[events.t / SECOND, events.x, events.y, events.polarity], "%f %d %d %d")
    frames = [(item.t, item.image[0, 0]) for item in open_recording(tmp_path) if isinstance(item, Frame)]
    assert frames == [(number * 50 * MS, number) for number in range(40)]


def test_footage_named_by_decimal_numbers_is_taken_in_their_order(tmp_path):
    recording = open_recording(pictures_named_by_seconds(tmp_path / "footage"))
    assert [frame.image[0, 0] for frame in recording.reader.frames_only()] == list(range(40))


def test_an_unknown_time_unit_is_refused_by_name():
    with pytest.raises(InputError, match="time_unit 'sec'"):
        open_recording("sim", time_unit="sec")
