"""`evcolor info`."""

import json as json_module
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from evcolor_ros.recordings.settings import ReaderConfig

if TYPE_CHECKING:
    from evcolor_ros.recordings.recording import Recording
    from evcolor_ros.recordings.summary import Summary
    from evcolor_ros.synthesis.calibration.sensor_model import SensorReport


def info(recording: Path, /, reading: ReaderConfig, *, json: bool = False, calibrate: bool = False) -> None:
    """Show what a recording holds.

    Args:
        recording: A bag, an event file, a dataset's folder, a video or a folder of pictures.
        json: Print JSON.
        calibrate: Also estimate the contrast thresholds, the lag and the response, from the frames.
    """
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.recordings.summary import summarise

    source = open_recording(recording, **asdict(reading))
    summary = summarise(source, with_progress(source.as_stored(), source.duration))
    sensor = None
    if calibrate:
        source.first_frame(registered=False)  # Refuses a recording without usable frames, before torch is imported.
        from evcolor_ros.synthesis.calibrate_recording import calibrate_recording

        sensor = calibrate_recording(source.size, with_progress(source, source.duration))

    if json:
        fields = asdict(summary)
        if sensor:
            fields["calibration"] = asdict(sensor)
        print(json_module.dumps(fields, indent=2))
        return
    lines = _summary_lines(summary, source)
    if sensor:
        lines |= _calibration_lines(sensor)
    print("\n".join(f"{name:9} {value}" for name, value in lines.items() if value))


def _summary_lines(summary: "Summary", source: "Recording") -> dict[str, object]:
    seconds = max(summary.duration_s, 1e-6)
    on_share = summary.on_events / max(summary.events, 1)
    if summary.frames:
        kind = "colour" if summary.colour else "grey"
        size = f"{summary.frame_width}x{summary.frame_height}"
        frames = f"{summary.frames:,} {kind}, {size}, {summary.frames / seconds:.1f} Hz"
    elif source.reader.why_no_frames:
        frames = f"none: {source.reader.why_no_frames}"
    else:
        frames = "none"
    return {
        "format": summary.format,
        "sensor": f"{summary.width}x{summary.height}",
        "duration": f"{summary.duration_s:.3f} s",
        "resets": summary.clock_resets and f"{summary.clock_resets} of the clock, whose jumps the duration leaves out",
        "events": f"{summary.events:,}, {summary.events / seconds / 1e6:.2f} M/s, {on_share:.0%} ON",
        "frames": frames,
        "triggers": summary.triggers,
        "topics": ", ".join(filter(None, (summary.events_topic, summary.keyframes_topic))),
    }


def _calibration_lines(sensor: "SensorReport") -> dict[str, object]:
    return {
        "threshold": f"ON {sensor.on_threshold}, OFF {sensor.off_threshold}",
        "fit": f"events explain {sensor.explained:.0%} of the change in {sensor.keyframe_pairs} pairs of frames",
        "lag": f"events are stamped {sensor.lag_ms:+} ms against the frames",
        "response": f"{', '.join(map(str, sensor.response))} from black to white",
        "exposure": f"last step {sensor.exposure_step:+} stops",
        "pixels": f"gains spread by {sensor.gain_spread:.1%}, {sensor.hot_pixels} hot",
    }
