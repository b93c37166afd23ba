"""`evcolor register`"""

from dataclasses import asdict
from pathlib import Path

from evcolor_ros.core.files.atomic import require_free
from evcolor_ros.core.units import MILLISECOND
from evcolor_ros.recordings.settings import ReaderConfig


def register(
    recording: Path,
    /,
    reading: ReaderConfig,
    *,
    out: Path,
    events_lens: Path | None = None,
    frames_lens: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Find the alignment and time offset between an event camera and a separate frame camera.

    Args:
        recording: A few seconds of ordinary motion, seen by both cameras.
        out: The YAML file to write.
        events_lens: The event camera's camera_info YAML, if the recording has no calibration for it.
        frames_lens: The same for the frame camera.
        overwrite: Replace an existing output.
    """
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.core.image.lens import load_lens
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.registration import refine
    from evcolor_ros.registration.registration import Camera
    from evcolor_ros.registration.reprojection import Reprojector

    require_free(out, overwrite)
    source = open_recording(recording, other_camera=True, **asdict(reading))
    frame = source.first_frame(registered=True)
    event_lens = load_lens(events_lens, source.size) if events_lens else source.reader.intrinsics
    frame_lens = load_lens(frames_lens, frame.size) if frames_lens else None
    items = with_progress(source, source.duration)
    registration = refine.register(items, Camera(source.size, event_lens), frame_lens)
    reprojector = Reprojector(registration)
    registration.save(out, overwrite)

    left, top, width, height = reprojector.roi
    scale = reprojector.scale
    print(f"The event camera sees {width}x{height} of the frames, from ({left}, {top}), at {scale:.2f} px to one.")
    print(f"The frames are stamped {registration.frame_delay / MILLISECOND:+.1f} ms against the events.")
    print(f"Residual {registration.residual_px:.2f} event pixels, correlation {registration.correlation:.2f}.")
    cameras = {"event": registration.events, "frame": registration.frames}
    uncalibrated = [name for name, camera in cameras.items() if not any(camera.lens.k)]
    if uncalibrated:
        print(f"No lens calibration for the {' or the '.join(uncalibrated)} camera: assumed free of distortion.")
    print(f"Wrote {out}")
