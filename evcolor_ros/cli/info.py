import json as json_module
from dataclasses import asdict
from pathlib import Path

from evcolor_ros.recordings.settings import ReaderConfig


def info(recording: Path, /, reading: ReaderConfig, *, json: bool = False, calibrate: bool = False) -> None:
    """Show what a recording holds.

    Args:
        recording: A bag, an AEDAT4, HDF5, RAW or text recording, a video or a folder of pictures.
        json: Print JSON.
        calibrate: Also estimate the contrast thresholds, the lag and the response, from the frames.
    """
    from evcolor_ros.cli.progress import with_progress
    from evcolor_ros.recordings.recording import open_recording
    from evcolor_ros.recordings.summary import summarise

    source = open_recording(recording, **asdict(reading))
    summary = summarise(source, with_progress(source.as_stored(), source.reader.duration))
    sensor = None
    if calibrate:
        source.first_frame(registered=False)
        from evcolor_ros.synthesis.calibrate_recording import calibrate_recording

        sensor = calibrate_recording(source.size, with_progress(source, source.reader.duration))
    if json:
        print(json_module.dumps(asdict(summary) | ({"calibration": asdict(sensor)} if sensor else {}), indent=2))
        return
    seconds, on_share = max(summary.duration_s, 1e-6), summary.on_events / summary.events
    frames = (
        f"{summary.frames:,} {'colour' if summary.colour else 'grey'}, {summary.frame_width}x{summary.frame_height}"
    )
    no_frames = f"none: {source.reader.why_no_frames}" if source.reader.topics else "none"
    lines = {
        "format": summary.format,
        "sensor": f"{summary.width}x{summary.height}",
        "duration": f"{summary.duration_s:.3f} s",
        "events": f"{summary.events:,}, {summary.events / seconds / 1e6:.2f} M/s, {on_share:.0%} ON",
        "frames": f"{frames}, {summary.frames / seconds:.1f} Hz" if summary.frames else no_frames,
        "triggers": summary.triggers,
        "topics": ", ".join(filter(None, (summary.events_topic, summary.keyframes_topic))),
    }
    if sensor:
        lines |= {
            "threshold": f"ON {sensor.on_threshold}, OFF {sensor.off_threshold}",
            "fit": f"events explain {sensor.explained:.0%} of the change in {sensor.keyframe_pairs} pairs of frames",
            "lag": f"events are stamped {sensor.lag_ms:+} ms against the frames",
            "response": f"{', '.join(map(str, sensor.response))} from black to white",
            "exposure": f"last step {sensor.exposure_step:+} stops",
            "pixels": f"gains spread by {sensor.gain_spread:.1%}, {sensor.hot_pixels} hot",
        }
    print("\n".join(f"{name:9} {value}" for name, value in lines.items() if value))
