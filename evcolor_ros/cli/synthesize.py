"""`evcolor synthesize`."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Literal

from evcolor_ros.cli.batch.runner import BatchConfig, run_batch
from evcolor_ros.core.errors import require
from evcolor_ros.recordings.settings import ReaderConfig
from evcolor_ros.synthesis.settings import SynthesisSettings

_log = logging.getLogger(__name__)


def synthesize(
    recordings: tuple[Path, ...],
    /,
    synthesis: SynthesisSettings,
    reading: ReaderConfig,
    batch: BatchConfig,
    *,
    out: Path,
    at: Path | None = None,
    side_by_side: bool = False,
    format: Literal["mp4", "mcap", "png"] = "mp4",
    overwrite: bool = False,
) -> None:
    """Make video from recordings' events and, if they have any, key-frames.

    Args:
        recordings: Anything that `evcolor info` reads, or `sim` for the built-in drive.
        out: A folder for PNG files, an .mp4 file or an .mcap bag. For several recordings, a folder for their outputs.
        at: Instead of a rate: a text file with one time per line, in seconds on the recording's clock.
        side_by_side: Show the key-frame and the events beside each result.
        format: What to write for each of several recordings.
        overwrite: Replace an existing output.
    """
    job = partial(
        _synthesize_one, synthesis=synthesis, reading=reading, at=at, side_by_side=side_by_side, overwrite=overwrite
    )
    run_batch(job, recordings, out, "" if format == "png" else f".{format}", batch, overwrite)


def _synthesize_one(
    recording: Path,
    out: Path,
    *,
    synthesis: SynthesisSettings,
    reading: ReaderConfig,
    at: Path | None,
    side_by_side: bool,
    overwrite: bool,
) -> str:
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.core.time.reorder import in_bursts
    from evcolor_ros.recordings.readers.time_lists import read_times
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.recordings.writers.frames import open_frames

    times = read_times(at) if at else None
    registered = synthesis.registration is not None
    source = open_recording(recording, other_camera=registered, **asdict(reading))
    if source.reader.why_no_frames and synthesis.restores and not registered:
        _log.warning("The picture is grey, and made from events alone: %s.", source.reader.why_no_frames)
    else:
        source.first_frame(registered)
    with open_frames(out, overwrite, 0 if at else synthesis.rate) as write:
        from evcolor_ros.synthesis.pipeline import Pipeline  # Last, so that bad input need not wait for torch.

        pipeline = Pipeline(source.size, synthesis)
        outputs = pipeline.run(with_progress(in_bursts(source), source.duration), times)
        if side_by_side:
            frames = (output.side_by_side(pipeline.synthesizer.recent_events(output.t)) for output in outputs)
        else:
            frames = (output.frame for output in outputs)
        for frame in in_bursts(frames):
            write(frame)
        require(pipeline.counts["frames"], f"{recording} ends before the first frame is due. Raise --rate.")
    return f"Wrote {pipeline.counts['frames']} frames to {out}"
