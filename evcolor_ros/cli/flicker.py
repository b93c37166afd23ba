"""`evcolor flicker`: calibrate a rig, check it, and make colour pictures."""

from dataclasses import asdict, replace
from itertools import zip_longest
from pathlib import Path

from tqdm import tqdm

from evcolor_ros.core.errors import require
from evcolor_ros.core.files.atomic import require_free
from evcolor_ros.flicker.settings import Equipment, FitConfig, Readout
from evcolor_ros.recordings.settings import ReaderConfig


def calibrate(
    recordings: tuple[Path, ...],
    /,
    fitting: FitConfig,
    equipment: Equipment,
    readout: Readout,
    reading: ReaderConfig,
    *,
    pattern: str,
    out: Path,
    reference: tuple[Path, ...] = (),
    overwrite: bool = False,
) -> None:
    """Learn how a rig sees colour, from still scenes under its flickering light.

    Args:
        recordings: One or more scenes, each a few cycles long.
        pattern: What the light played: a YAML file, or fast, medium, slow or paper.
        out: The calibration file to write.
        reference: A photo of each scene, in the same order. With none, each scene must show a ColorChecker.
        overwrite: Replace an existing output.
    """
    from evcolor_ros.devices.light.pattern import Pattern
    from evcolor_ros.flicker.rig import Rig, readout_rate
    from evcolor_ros.recordings.readers.base import read_picture
    from evcolor_ros.recordings.recording import open_recording

    require(recordings, "Name a recording to calibrate on.")
    require(
        len(reference) in (0, len(recordings)),
        f"There are {len(reference)} photos for {len(recordings)} recordings. Give one for each, or none.",
    )
    require_free(out, overwrite)
    sources = [open_recording(path, **asdict(reading)) for path in recordings]
    size = sources[0].size
    require(all(source.size == size for source in sources), "The recordings are from sensors of different sizes.")
    rig = Rig(Pattern.load(pattern), size, readout_rate(size, readout.readout_rate), **asdict(equipment))
    photos = [read_picture(path) for path in reference]

    from evcolor_ros.flicker.fitting import calibrate as fit  # Last, so that bad input need not wait for torch.

    scenes = [fit.CalibrationScene(source.name, source, photo) for source, photo in zip_longest(sources, photos)]
    with tqdm(total=100, bar_format="{l_bar}{bar}| [{elapsed}<{remaining}]", disable=None, leave=False) as bar:
        calibration = fit.calibrate(scenes, rig, fitting, lambda share: bar.update(round(100 * share) - bar.n))
    calibration.save(out, overwrite)
    print(f"RMSE {calibration.error:.1f} of 255 on {calibration.held_out}.\nWrote {out}")


def reconstruct(
    recording: Path,
    /,
    equipment: Equipment,
    reading: ReaderConfig,
    *,
    calibration: Path,
    out: Path,
    overwrite: bool = False,
) -> None:
    """Make a colour picture from each cycle of the light.

    Args:
        recording: Anything that `evcolor info` reads.
        calibration: The file from `evcolor flicker calibrate`.
        out: A folder for PNG files, an .mp4 file or an .mcap bag.
        overwrite: Replace an existing output.
    """
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.core.stream import Frame
    from evcolor_ros.core.units import SECOND
    from evcolor_ros.flicker.rig import Rig
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.recordings.writers.frames import open_frames

    source = open_recording(recording, **asdict(reading))
    rig = Rig.from_calibration(calibration)
    rig.require_same(replace(rig, size=source.size, **asdict(equipment)))
    with open_frames(out, overwrite, SECOND / rig.pattern.period) as write:
        from evcolor_ros.flicker.reconstructor import Reconstructor

        reconstructor = Reconstructor(*source.size, calibration)
        for picture in reconstructor.run(with_progress(source, source.duration)):
            write(Frame(picture.t, picture.image, intrinsics=source.reader.intrinsics))
        frames = reconstructor.counts.pop("frames", 0)
        require(frames, f"{recording} gives no picture. {reconstructor.last_refusal}")
    left_out = "".join(f", and left out {count} {reason}" for reason, count in reconstructor.counts.items())
    print(f"Wrote {frames} frames to {out}{left_out}")


def check(recording: Path, /, reading: ReaderConfig, *, calibration: Path) -> None:
    """Say whether a calibration still holds. The exit status is 0 only if it does.

    Args:
        recording: A few cycles of the light, with the calibration's chart in view and as far away as it was.
        calibration: The file from `evcolor flicker calibrate`.
    """
    from evcolor_ros.flicker.rig import Rig
    from evcolor_ros.recordings.recording import open_recording

    source = open_recording(recording, **asdict(reading))
    rig = Rig.from_calibration(calibration)
    rig.require_same(replace(rig, size=source.size))

    from evcolor_ros.flicker.calibration_file import ColourCalibration
    from evcolor_ros.flicker.rig_check import check_rig

    result = check_rig(source, ColourCalibration.load(calibration))
    require(result.holds, result.message)
    print(result.message)
