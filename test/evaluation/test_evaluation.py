import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.streams import MS, SECOND, Drive, events_at, psnr
from torchmetrics.functional.image import structural_similarity_index_measure

from evcolor_ros import Progress, Synthesizer, open_recording
from evcolor_ros.evaluation.pixel_metrics import detail, pixel_scores, ssim, to_floats
from evcolor_ros.evaluation.task_metrics import Segmenter, match_classes, match_objects
from evcolor_ros.recordings.writers.frames import open_frames
from evcolor_ros.simulation.settings import SimConfig
from evcolor_ros.synthesis.pipeline import Pipeline
from evcolor_ros.synthesis.settings import SynthesisSettings


def scores(evcolor, folder, *arguments):
    evcolor("evaluate", *arguments, "--out", folder / "report")
    return json.loads((folder / "report/scores.json").read_text())


def test_a_report_has_the_baselines_beside_the_network_and_needs_nothing_else(drive, drive_bag, evcolor, tmp_path):
    (bag := tmp_path / "<script>&$x$.bag").symlink_to(drive_bag)
    methods = scores(evcolor, tmp_path, bag, "--methods", "network", "generator")["methods"]
    withheld = [i for i in range(len(drive.frames) - 1) if i % 6]
    held = psnr([drive.frames[i // 6 * 6].image for i in withheld], [drive.frames[i].image for i in withheld])
    assert methods["hold"]["pooled_psnr"] == pytest.approx(held, abs=0.01)
    assert methods["network"]["psnr"] > methods["integration"]["psnr"] + 3 > methods["hold"]["psnr"] + 3
    for step, refined in methods["network"]["by_step"].items():
        assert refined["psnr"] > methods["generator"]["by_step"][step]["psnr"]
    assert methods["network"]["flicker"] < methods["generator"]["flicker"]
    errors = [error for error in methods["network"]["l1_by_confidence"] if error]
    assert errors == sorted(errors, reverse=True)

    page = (tmp_path / "report/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert {source[:14] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png"}


def test_under_the_papers_protocol_colour_beats_plain_integration(drive, evcolor, tmp_path):
    with open_frames(tmp_path / "clip.mp4", overwrite=False) as write:
        for frame in drive.frames[:15]:
            write(frame)
    result = scores(evcolor, tmp_path, tmp_path / "clip.mp4", "--protocol", "cityscapes")
    assert (result["size"], result["frames"], result["events"]) == ([256, 128], 12, "exact log differences")
    assert result["methods"]["network"]["psnr"] > result["methods"]["integration"]["psnr"] + 2


@pytest.mark.parametrize("failure", ["dark", "no-frames"])
def test_under_a_failure_the_spoiled_frames_are_scored_against_their_originals(drive_bag, evcolor, tmp_path, failure):
    timing = "--failure-start", 0.49, "--failure-seconds", 0.5, "--keyframe-every", 1
    result = scores(evcolor, tmp_path, drive_bag, "--failure", failure, *timing)
    methods = result["methods"]
    assert (result["failure"], result["frames"]) == (failure, 10)
    assert methods["network"]["detail"] > methods["hold"]["detail"] + 0.15
    assert ("camera" in methods) == (failure == "dark")


def test_with_no_frames_at_all_the_classical_methods_start_from_grey(evcolor, tmp_path):
    result = scores(evcolor, tmp_path, "sim", "--seconds", 0.5, "--height", 64, "--failure", "no-frames")
    assert result["frames"] == 10  # The first comes before any event.
    assert result["methods"]["hold"]["detail"] == pytest.approx(0, abs=0.01)
    assert result["methods"]["network"]["detail"] > 0.2


def test_pixel_metrics_on_a_picture_that_is_half_as_bright_again():
    true = np.full((20, 20, 3), 0.4, np.float32)
    expected = {
        "l1": 0.2,
        "l2": 4,
        "abs_rel": 0.5,
        "sqr_rel": 0.1,
        "rmse": 0.2,
        "rmse_log": np.log(1.5),
        "psnr": 13.979,
    }
    expected |= {"rmse_scale_invariant": 0, "delta1": 0, "delta2": 1, "delta3": 1, "ssim": 0.48 / 0.52, "detail": 0}
    assert pixel_scores(1.5 * true, true) == pytest.approx(expected, abs=1e-3)


def test_ssim_agrees_with_torchmetrics(drive):
    a, b = (to_floats(frame.image) for frame in drive.frames[0:3:2])
    tensors = (torch.from_numpy(image).permute(2, 0, 1)[None] for image in (a, b))
    assert ssim(a, b) == pytest.approx(float(structural_similarity_index_measure(*tensors, data_range=1.0)), abs=1e-4)


def test_detail_ignores_brightness_but_not_contrast_or_sign(drive):
    true = to_floats(drive.frames[0].image)
    variants = true + 0.3, true / 2, 1 - true, 0 * true
    assert [detail(shown, true) for shown in variants] == pytest.approx([1, 0.8, -1, 0], abs=1e-3)


def test_an_object_is_found_again_only_by_class_score_and_overlap():
    def box(label, score, left):
        return {"label": label, "score": score, "box": {"xmin": left, "xmax": left + 10, "ymin": 0, "ymax": 10}}

    true = [box("car", 0.95, left) for left in (0, 1, 100, 200, 300)] + [box("car", 0.8, 400)]
    shown = [box("car", 0.6, 0), box("bus", 0.9, 100), box("car", 0.4, 200), box("car", 0.9, 305), box("car", 1, 400)]
    assert match_objects(shown, true) == Counter(objects=5, found=1, iou=pytest.approx(1))
    for spoiled, lost, recovered in (([box("car", 0.9, 200)], 4, 1), (shown, 4, 0)):
        tally = match_objects(shown, true, spoiled)
        assert (tally["lost"], tally["recovered"]) == (lost, recovered)


def test_segmentation_scores():
    true, shown = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    tally = match_classes(*({"road": labels == 0, "car": labels == 1} for labels in (shown, true)))
    expected = {"pixel_accuracy": 3 / 4, "class_accuracy": (2 / 3 + 1) / 2, "class_iou": (2 / 3 + 1 / 2) / 2}
    assert Segmenter.summarise(tally) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "gain"), [("hold", 1), ("integration", np.e**0.6), ("complementary", np.e ** (0.6 / np.e))]
)
def test_the_baselines_follow_their_formulas(method, gain):
    synthesizer = Synthesizer(16, 16, method=method, contrast=0.3)
    synthesizer.add_keyframe(np.full((16, 16), 100, np.uint8), 0)
    synthesizer.add_events(events_at([8 * MS, 9 * MS]))
    synthesizer.add_events(events_at(np.arange(0, 400, 20) * MS, x=9))
    image = synthesizer.render(round(8.5 * MS + SECOND / np.pi))
    assert image[1, 1, 0] == pytest.approx((100 + 12.75) * gain - 12.75, abs=1.5)
    assert image[5, 5, 0] == 100


@pytest.mark.parametrize(("threshold", "lag_ms"), [(0.15, 8), (0.3, -8)])
def test_info_finds_the_threshold_and_an_added_lag(evcolor, tmp_path, threshold, lag_ms):
    drive = Drive.of(open_recording("sim", simulation=SimConfig(seconds=1, height=96, threshold=threshold)))
    late = replace(drive, events=replace(drive.events, t=drive.events.t + lag_ms * MS))
    found, shifted = (
        json.loads(evcolor("info", own.save(tmp_path / name), "--calibrate", "--json"))["calibration"]
        for own, name in ((drive, "a.bag"), (late, "b.bag"))
    )
    assert (found["on_threshold"], found["off_threshold"]) == pytest.approx((threshold, threshold), rel=0.3)
    assert shifted["lag_ms"] - found["lag_ms"] == pytest.approx(lag_ms, rel=0.3)


def test_an_exposure_step_is_measured_and_spoils_no_threshold(drive):
    reports = []
    for gain in (1, 0.5):
        synthesizer = Synthesizer(*drive.size)
        synthesizer.add_events(drive.events)
        for frame in drive.frames[0:10:3]:
            synthesizer.add_keyframe(np.uint8(frame.image * (gain if frame is drive.frames[9] else 1)), frame.t)
        synthesizer.render(drive.frames[9].t)
        reports.append(synthesizer.sensor())
    assert [report.exposure_step for report in reports] == pytest.approx([0, -0.9], abs=0.15)
    assert reports[1].on_threshold == pytest.approx(reports[0].on_threshold, rel=0.15)


def test_keyframes_on_demand_come_often_in_motion_and_once_a_second_at_rest(drive):
    still = [replace(drive.frames[0], t=drive.frames[-1].t + i * 50 * MS) for i in range(1, 61)]
    items = [drive.events, *(item for frame in drive.frames + still for item in (frame, Progress(frame.t)))]
    shots = Pipeline(drive.size, SynthesisSettings(rate=0, on_demand=True)).run(items)
    gaps = np.diff(sorted({shot.keyframe.t for shot in shots})) / SECOND
    assert gaps[0] < 0.5
    assert gaps[-1] == pytest.approx(1.05)
