"""HDF5 and NumPy files whose layout must be worked out, and those that must be refused."""

import pickle
import tracemalloc
from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
import yaml
from support import formats
from support.streams import MS, SECOND, Drive, random_events, rows

from evcolor_ros import Events, Frame, InputError, open_recording

SIZE = (64, 48)
RAMP = np.tile(np.arange(64, dtype=np.uint8) * 4, (48, 1))
FRAMES = [Frame(SECOND + index * 10 * MS, RAMP) for index in range(4)]
DRIVE = Drive(SIZE, random_events(3000, size=SIZE, start=SECOND), FRAMES)


@pytest.mark.parametrize("size", [(1280, 720), (640, 480), (346, 260)])
def test_dsecs_layout_takes_its_size_from_the_events(tmp_path, size):
    assert open_recording(formats.dsec_events(tmp_path / "a.h5", random_events(500, size=size))).size == size


def test_a_separate_cameras_frames_do_not_give_the_sensors_size(tmp_path):
    frames = [Frame(frame.t, np.zeros((1080, 1440), np.uint8)) for frame in FRAMES[:2]]
    drive = Drive((640, 480), random_events(3000, size=(640, 480), start=SECOND), frames)
    assert open_recording(formats.eds(tmp_path, drive)).size == (640, 480)


@pytest.mark.parametrize("order", ["txyp", "xytp", "xypt", "tpxy"])
def test_a_tables_columns_are_told_by_their_values(tmp_path, order):
    columns = formats.columns(DRIVE.events)
    path = formats.save_hdf5(tmp_path / "a.h5", {"events": np.stack([columns[name] for name in order], axis=1)})
    assert rows(Drive.of(open_recording(path)).events) == rows(DRIVE.events)


@pytest.mark.parametrize(
    "stored",
    [RAMP.astype(np.uint16) << 8, RAMP.astype(np.uint16) << 4 | 5, RAMP / 255, RAMP.astype(np.float32), RAMP[None]],
    ids=["16 bits", "12 bits", "floats to 1", "floats to 255", "channel first"],
)
def test_stored_frames_keep_their_brightness(tmp_path, stored):
    drive = replace(DRIVE, frames=[replace(frame, image=stored) for frame in FRAMES])
    assert np.array_equal(Drive.of(open_recording(formats.mvsec(tmp_path, drive))).frames[0].image, RAMP)


@pytest.mark.parametrize("write", [formats.eds, formats.aedat4])
def test_16_bit_frames_keep_their_brightness_at_a_depth_that_can_be_set(tmp_path, write):
    if write is formats.aedat4:
        pytest.importorskip("dv_processing")
        pytest.importorskip("aedat")
    path = write(tmp_path, replace(DRIVE, frames=[replace(f, image=RAMP.astype(np.uint16) << 4 | 5) for f in FRAMES]))
    assert np.array_equal(Drive.of(open_recording(path)).frames[0].image, RAMP)
    assert np.array_equal(Drive.of(open_recording(path, bit_depth=13)).frames[0].image, RAMP // 2)


def test_a_folder_with_a_stereo_pair_opens_its_left_camera_with_the_frames(tmp_path):
    formats.dsec_events(tmp_path / "loop-events_left.h5", DRIVE.events)
    formats.dsec_events(tmp_path / "loop-events_right.h5", DRIVE.events[::2])
    formats.save_pictures(tmp_path / "left_images", DRIVE)
    formats.save_lines(tmp_path / "left_images/image_timestamps_left.txt", formats.frame_microseconds(DRIVE))
    left = open_recording(tmp_path)
    assert (len(Drive.of(left).events), len(Drive.of(left).frames)) == (3000, 4)
    assert Drive.of(left.right_camera()).frames == []


def test_other_arrays_do_not_make_footage_a_recording(tmp_path):
    formats.save_pictures(tmp_path, DRIVE)
    np.save(tmp_path / "poses.npy", np.zeros((4, 7)))
    assert open_recording(tmp_path).reader.simulated


def test_m3ed_gives_its_lens(tmp_path):
    assert open_recording(formats.m3ed(tmp_path, DRIVE)).reader.intrinsics.k[:6] == (300, 0, 170, 0, 301, 130)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda arrays: {"a": arrays["t"], "b": arrays["x"]}, "no arrays named t, x, y and p.*a, b"),
        (lambda arrays: arrays | {"x": arrays["x"][:-1]}, "differ in length"),
        (lambda arrays: arrays | {"p": arrays["p"] + 1}, "polarities"),
        (lambda arrays: arrays | {"x": arrays["x"].astype(int) - 5}, "coordinates"),
        (lambda arrays: arrays | {"t": arrays["t"] * 1000}, "--time-unit"),
        (lambda arrays: {f"{cam}/{name}": array for cam in "ab" for name, array in arrays.items()}, "--events-topic"),
        (lambda arrays: {"events": np.c_[arrays["x"], arrays["y"], arrays["y"], arrays["x"]]}, "which of its columns"),
    ],
)
def test_an_ambiguous_or_damaged_file_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        open_recording(formats.save_hdf5(tmp_path / "a.h5", change(formats.columns(DRIVE.events))))


def test_metavisions_codec_is_named(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        record = [("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")]
        file.create_dataset("CD/events", (9,), record, chunks=(9,), compression=0x8ECF, allow_unknown_filter=True)
    with pytest.raises(InputError, match="ECF codec"):
        open_recording(tmp_path / "a.hdf5")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "pickle.npy", "events/000000.npz"])
def test_pickles_are_refused_and_not_run(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    objects = np.array([Trap(tmp_path / "ran")])
    if name == "pickle.npy":
        path.write_bytes(pickle.dumps(objects))
    elif path.suffix == ".npy":
        np.save(path, objects)
    else:
        np.savez(path, t=objects, x=objects, y=objects, p=objects)
    with pytest.raises(InputError, match="pickle"):
        open_recording(tmp_path if "/" in name else path)
    assert not (tmp_path / "ran").exists()


def test_without_a_list_of_times_pictures_lie_between_the_event_files(tmp_path):
    read = Drive.of(open_recording(formats.bs_ergb(tmp_path, DRIVE, with_times=False)))
    assert rows(read.events) == rows(DRIVE.events)
    assert [frame.t for frame in read.frames] == pytest.approx([frame.t for frame in FRAMES], abs=100_000)


def test_subpixel_events_beside_the_picture_do_not_wrap_into_it(tmp_path):
    formats.bs_ergb(tmp_path, DRIVE)
    x = np.array([-20, -200, 5 * 32 + 10, 5 * 32 + 20, 63 * 32 + 20, 70 * 32]).astype(np.uint16)
    t = 1_010_000 + np.arange(6)
    np.savez(tmp_path / "events/000001.npz", x=x, y=np.full(6, 64, np.uint16), timestamp=t, polarity=np.ones(6))
    events = Drive.of(open_recording(tmp_path)).between(1010 * MS - 1, 1020 * MS - 1)
    assert (events.x.tolist(), set(events.y)) == ([0, 5, 6, 63], {2})


def test_spare_pictures_of_hs_ergb_are_ignored_but_missing_ones_are_not(tmp_path):
    formats.hs_ergb(tmp_path, DRIVE)
    cv2.imwrite(str(tmp_path / "images_corrected/000004.png"), RAMP)
    assert len(Drive.of(open_recording(tmp_path)).frames) == 4
    for index in (1, 4):
        (tmp_path / f"images_corrected/00000{index}.png").unlink()
    with pytest.raises(InputError, match="4 times for 3 pictures"):
        open_recording(tmp_path)


def test_dsecs_calibration_puts_its_frames_into_the_event_cameras_view(tmp_path):
    event_camera = {"camera_matrix": [60.0, 61, 33, 22], "distortion_coeffs": [-0.2, 0.1, 0, 0], "resolution": [64, 48]}
    to_frame_camera, rectification = (cv2.Rodrigues(np.array(turn))[0] for turn in ([0.02, 0.05, 0.1], [0.0, -0.08, 0]))
    point = np.array([0.3, -0.2, 1])
    k_event = np.array([[60.0, 0, 33], [0, 61, 22], [0, 0, 1]])
    seen_by_events = cv2.projectPoints(point, np.zeros(3), np.zeros(3), k_event, np.array([-0.2, 0.1, 0, 0]))[0].ravel()
    ray = rectification @ to_frame_camera @ point
    spot_x, spot_y = 125 * ray[:2] / ray[2] + (72, 54)
    y, x = np.mgrid[:108, :144]
    picture = (255 * np.exp(-((x - spot_x) ** 2 + (y - spot_y) ** 2) / 18)).astype(np.uint8)

    formats.dsec(tmp_path, replace(DRIVE, frames=[Frame(frame.t, picture) for frame in FRAMES]))
    (tmp_path / "images/left/exposure_timestamps.txt").write_text("# start, end\n" + "1000, 4000\n" * 4)
    calibration = {
        "intrinsics": {"cam0": event_camera, "camRect1": {"camera_matrix": [125, 125, 72, 54]}},
        "extrinsics": {"T_10": np.pad(to_frame_camera, (0, 1)).tolist(), "R_rect1": rectification.tolist()},
    }
    (tmp_path / "calibration").mkdir()
    (tmp_path / "calibration/cam_to_cam.yaml").write_text(yaml.safe_dump(calibration))

    frame = open_recording(tmp_path).first_frame(registered=False)
    moments = cv2.moments(frame.image)
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(seen_by_events, abs=0.1)
    assert (frame.exposure, frame.intrinsics.k[0]) == (3 * MS, 60)
    as_taken = open_recording(tmp_path, other_camera=True).first_frame(registered=True)
    assert (as_taken.size, as_taken.intrinsics.k[0]) == ((144, 108), 125)


@pytest.mark.parametrize(
    "write", [formats.vector, formats.npz_columns, formats.npy_table, formats.evt3, formats.aedat2]
)
def test_reading_takes_the_same_memory_however_long_the_file(tmp_path, write):
    def peak_bytes(count):
        index = np.arange(count)
        events = Events(index * 1000, index % 346, index % 260, index % 2)
        (tmp_path / str(count)).mkdir()
        path = write(tmp_path / str(count), Drive((346, 260), events, []))
        tracemalloc.start()
        assert sum(len(item) for item in open_recording(path).as_stored()) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1000)  # Imports and compiles.
    assert peak_bytes(900_000) < 1.3 * peak_bytes(300_000)
