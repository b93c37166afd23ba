from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.camera_pair import TILT, CameraPair, alignment_error, score
from support.stored import REGISTRATION_V1
from support.streams import MS, pngs, psnr

from evcolor_ros import Frame, InputError, Synthesizer
from evcolor_ros.core.image.lens import distort, load_lens, undistort, unrectified
from evcolor_ros.registration.refine import register
from evcolor_ros.registration.registration import Registration

SMALL = CameraPair(size=(192, 144))


def test_finds_a_homography_a_scale_and_a_delay_and_synthesis_loses_under_1_db():
    rig = replace(SMALL, scale=2, warp=TILT, delay_ms=10)
    items = rig.record(2)
    found = register(items, rig.truth.events)
    assert alignment_error(found, rig.truth) < 1
    assert found.frame_delay == pytest.approx(10 * MS, abs=2 * MS)
    assert score(items, found)[1] > score(SMALL.record(2), SMALL.truth)[1] - 1


def test_uses_both_lenses_and_undoes_a_beam_splitters_mirroring():
    rig = replace(SMALL, warp=np.array([[-1, 0, 188], [0, 1, 4], [0, 0, 1]]), delay_ms=-40, barrel=(-0.15, 0.1))
    found = register(rig.record(1.5), rig.truth.events)
    assert alignment_error(found, rig.truth) < 1
    assert found.frame_delay == pytest.approx(-40 * MS, abs=2 * MS)


def test_register_saves_a_fit_and_refuses_unrelated_frames(drive, evcolor, refusal, tmp_path):
    shifted = [Frame(frame.t, frame.image[6:, 10:]) for frame in drive.frames]
    bag = replace(drive, frames=shifted).save(tmp_path / "rig.bag", frames="/rgb/image_raw")
    assert "Residual" in evcolor("register", bag, "--out", tmp_path / "rig.yaml")
    assert Registration.load(tmp_path / "rig.yaml").to_frames(np.array([64.0, 48])) == pytest.approx([54, 42], abs=0.5)

    clouds = np.random.default_rng(0).integers(256, size=(len(shifted), 12, 16), dtype=np.uint8)
    unrelated = [Frame(frame.t, cv2.resize(cloud, (128, 96))) for frame, cloud in zip(shifted, clouds, strict=True)]
    bag = replace(drive, frames=unrelated).save(tmp_path / "unrelated.bag")
    assert "do not line up" in refusal("register", bag, "--out", tmp_path / "unrelated.yaml")
    assert not (tmp_path / "unrelated.yaml").exists()


def test_a_version_1_file_gives_output_at_the_frame_cameras_size(drive, evcolor, tmp_path):
    def seen(image):
        return np.pad(cv2.resize(image, None, fx=2, fy=2), ((10, 18), (20, 24), (0, 0)), constant_values=77)

    (tmp_path / "rig.yaml").write_text(REGISTRATION_V1)
    frames = [Frame(frame.t + 10 * MS, seen(frame.image)) for frame in drive.frames]
    bag = replace(drive, frames=frames).save(tmp_path / "rig.bag", frames="/rgb/image_raw")
    evcolor(
        "synthesize", bag, "--registration", tmp_path / "rig.yaml", "--keyframe-every", 6, "--out", tmp_path / "out"
    )
    shown = pngs(tmp_path / "out")
    assert len(shown) == 31
    assert np.array_equal(shown[6], frames[6].image)
    assert psnr(shown[10], frames[10].image) > psnr(frames[6].image, frames[10].image) + 6
    assert np.all(shown[10][:10] == 77)
    assert Synthesizer(128, 96, registration=tmp_path / "rig.yaml").roi == (20, 10, 256, 192)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (REGISTRATION_V1.replace("version: 1", "version: 2"), "version 2"),
        (REGISTRATION_V1.replace("[128, 96]", "[346, 260]"), "is for 346x260"),
        (REGISTRATION_V1.replace("[0, 2, 10.5]", "[0, 0, 0]"), "inverted"),
        (REGISTRATION_V1.replace("20.5", "9000"), "nothing in common"),
        (REGISTRATION_V1[:120], "damaged"),
        ("!!python/object/apply:os.getcwd []", "damaged"),
    ],
)
def test_an_unusable_registration_is_refused(tmp_path, text, cause):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Synthesizer(128, 96, registration=tmp_path / "rig.yaml")


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", (-0.35, 0.15, 0.001, -0.002, -0.02)),
        ("rational_polynomial", (0.2, 0.1, 0.001, 0.002, 0.01, 0.4, 0.1, 0.02)),
        ("equidistant", (-0.05, 0.01, -0.02, 0.005)),
    ],
)
def test_lens_models_agree_with_opencv(model, d):
    matrix = np.array([[250.0, 0, 170], [0, 255, 130], [0, 0, 1]])
    lens = replace(unrectified(matrix, d), distortion_model=model)
    rays = np.c_[np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2)), np.ones(50)]
    projector = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = projector(rays[:, None], np.zeros(3), np.zeros(3), matrix, np.array(d))[0][:, 0]
    ideal = (rays @ matrix.T)[:, :2]
    assert distort(ideal, lens) == pytest.approx(expected, abs=1e-6)
    assert undistort(expected, lens) == pytest.approx(ideal, abs=0.05)


def test_a_camera_info_file_must_fit_its_camera(tmp_path):
    matrices = {"camera_matrix": 9, "distortion_coefficients": 5, "rectification_matrix": 9, "projection_matrix": 12}
    lines = [f"{name}: {{data: {list(range(count))}}}" for name, count in matrices.items()]
    (tmp_path / "lens.yaml").write_text("\n".join(["image_width: 346", "image_height: 260", *lines]))
    assert load_lens(tmp_path / "lens.yaml", (346, 260)).d == (0, 1, 2, 3, 4)
    with pytest.raises(InputError, match="346x260 camera, not 640x480"):
        load_lens(tmp_path / "lens.yaml", (640, 480))
