"""No command may destroy anything but an earlier output of its own kind, and that only when asked."""

import json
import shutil

import pytest
import yaml
from support.streams import Drive

from evcolor_ros import open_recording


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def bag(drive_bag, evcolor, tmp_path):
    """A bag folder that we wrote."""
    evcolor("convert", drive_bag, "--out", tmp_path / "bag")
    return tmp_path / "bag"


@pytest.fixture
def harmless_refusal(refusal, tmp_path):
    """Runs a command with --overwrite. It must fail, and leave every file as it was."""

    def run(*arguments):
        before = contents(tmp_path)
        message = refusal(*arguments, "--overwrite")
        assert contents(tmp_path) == before
        return message

    return run


@pytest.mark.parametrize("name", ["out", "out.mp4", "out.mcap"])
def test_an_output_is_replaced_only_when_asked(drive_bag, evcolor, refusal, tmp_path, name):
    command = "synthesize", drive_bag, "--method", "hold", "--out", tmp_path / name
    evcolor(*command, "--rate", 4)
    before = contents(tmp_path)
    assert "--overwrite" in refusal(*command, "--rate", 1)
    refusal("synthesize", drive_bag, "--weights", "missing", "--overwrite", "--out", tmp_path / name)
    assert contents(tmp_path) == before
    evcolor(*command, "--rate", 1, "--overwrite")
    assert sum(map(len, contents(tmp_path).values())) < sum(map(len, before.values()))


@pytest.mark.parametrize(
    "command",
    [
        "train --recordings X",
        "train --videos X",
        "train --recordings sim --validation X",
        "train --init X",
        "register sim --events-lens X",
        "synthesize sim --at X",
        "synthesize sim --weights X",
        "synthesize sim --registration X",
        "evaluate sim --weights X",
        "export --weights X",
        "convert X",
        "simulate X",
        "flicker calibrate sim --pattern X",
        "flicker reconstruct sim --calibration X",
    ],
)
def test_no_command_writes_over_an_input(harmless_refusal, tmp_path, command):
    source = tmp_path / "input.mcap"
    source.write_text("precious")
    words = [source if word == "X" else word for word in command.split()]
    assert "replace the input" in harmless_refusal(*words, "--out", source)


def test_a_checkpoint_does_not_replace_the_weights_that_training_starts_from(harmless_refusal, tmp_path):
    weights = tmp_path / "mine.checkpoint"
    weights.write_text("precious")
    assert "replace the input" in harmless_refusal("train", "--init", weights, "--out", tmp_path / "mine")


@pytest.mark.parametrize("command", ["convert", "synthesize", "register", "evaluate"])
@pytest.mark.parametrize("out", ["bag/bag.db3", "bag/copy.mcap", "bag/new/copy", "link/copy.mcap", "."])
def test_no_output_lies_inside_an_input_or_around_it(bag, harmless_refusal, tmp_path, command, out):
    (tmp_path / "link").symlink_to(bag)
    assert "the input" in harmless_refusal(command, bag, "--out", tmp_path / out)


def test_a_file_that_an_input_folder_links_to_is_an_input(drive_bag, evcolor, harmless_refusal, tmp_path):
    evcolor("convert", drive_bag, "--out", tmp_path / "real.mcap")
    (tmp_path / "bag").mkdir()
    (tmp_path / "bag/bag_0.mcap").symlink_to(tmp_path / "real.mcap")
    assert "the input" in harmless_refusal("convert", tmp_path / "bag", "--out", tmp_path / "real.mcap")


def test_no_bag_is_written_into_another(bag, harmless_refusal):
    assert "part of the bag" in harmless_refusal("convert", bag / "bag.db3", "--out", bag / "copy.mcap")


def test_a_bag_folder_is_replaced_only_if_we_wrote_all_of_it(bag, drive_bag, evcolor, harmless_refusal):
    command = "convert", drive_bag, "--out", bag
    evcolor(*command, "--overwrite")

    shutil.copy(bag / "bag.db3", bag / "another.db3")
    assert "another.db3" in harmless_refusal(*command)
    (bag / "another.db3").unlink()

    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["custom_data"] = None  # As `ros2 bag record` leaves it.
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert "not an earlier output" in harmless_refusal(*command)

    (bag / "metadata.yaml").unlink()  # As a recorder that was killed leaves it.
    assert "not an earlier output" in harmless_refusal(*command)


@pytest.mark.parametrize("command", ["convert", "synthesize", "evaluate"])
@pytest.mark.parametrize("name", ["holiday.png", "report.html", ".evcolor-k3v9x2ab/bag/crashed/crashed.mcap"])
def test_overwrite_spares_what_else_a_folder_holds(drive_bag, harmless_refusal, tmp_path, command, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("precious")
    assert name.split("/")[0] in harmless_refusal(command, drive_bag, "--out", tmp_path)


def test_a_batch_replaces_only_what_a_batch_wrote(drive_bag, harmless_refusal, tmp_path):
    (tmp_path / "drive.mp4").write_text("precious")
    assert "drive.mp4" in harmless_refusal("synthesize", drive_bag, "sim", "--out", tmp_path)


@pytest.mark.parametrize("name", ["run#1/bag", "what?", "my%20bag", "run#1/a?b%20.mcap"])
def test_characters_that_mean_something_in_a_uri_are_only_characters(drive, drive_bag, evcolor, tmp_path, name):
    evcolor("convert", drive_bag, "--out", tmp_path / name)
    assert [entry.name for entry in tmp_path.iterdir()] == [name.split("/")[0]]
    assert json.loads(evcolor("info", tmp_path / name, "--json"))["events"] == len(drive.events)
    recording = open_recording(tmp_path / name)
    assert len(Drive.of(recording).frames) == len(drive.frames)
    assert recording.reader.damage is None
