"""What a DSEC sequence holds around its events: a separate colour camera's frames, and the calibration.

    SEQUENCE/events/SIDE/events.h5
    SEQUENCE/images/SIDE/rectified/*.png, images/SIDE/exposure_timestamps.txt, images/timestamps.txt
    SEQUENCE/calibration/cam_to_cam.yaml

The calibration puts the frames into the event camera's view. The two cameras are 4.5 cm apart and the street is far,
so depth is ignored. The undistorted event pixel e then shows what the rectified frame shows at

    f = K_rectified R_rectification R_event_to_frame K_event^-1 e
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from evcolor_ros.core.errors import InputError
from evcolor_ros.core.image.bit_depth import BitDepth
from evcolor_ros.core.image.lens import undistort
from evcolor_ros.core.image.resample import pixel_grid, resized
from evcolor_ros.core.stream import Image, Intrinsics
from evcolor_ros.core.units import MICROSECOND
from evcolor_ros.recordings.readers.frame_list import FrameList, listed_frames, pictures_in
from evcolor_ros.recordings.readers.intrinsics import pinhole_intrinsics
from evcolor_ros.recordings.readers.sensor_size import Size
from evcolor_ros.recordings.readers.time_lists import read_time_list

# DSEC numbers its cameras from left to right. For each side: the event camera, then the frame camera.
_CAMERAS = {"left": (0, 1), "right": (3, 2)}


def is_in_dsec_sequence(events_file: Path) -> bool:
    side = events_file.absolute().parent
    return side.name in _CAMERAS and side.parent.name == "events"


class DsecSequence:
    def __init__(self, events_file: Path) -> None:
        self._side = events_file.absolute().parent.name
        self._folder = events_file.absolute().parents[2]
        self.size: Size | None = None
        self.intrinsics: Intrinsics | None = None
        self._frame_intrinsics = Intrinsics()
        self._homography = np.eye(3)

        path = self._folder / "calibration/cam_to_cam.yaml"
        if path.is_file():
            try:
                self._read_calibration(path)
            except (yaml.YAMLError, KeyError, TypeError, ValueError, IndexError) as error:
                raise InputError(f"{path} is not a DSEC calibration: {error!r}") from error

    def frames(self, other_camera: bool) -> FrameList | None:
        """As the event camera would see them or, with `other_camera` or no calibration, as they were taken."""
        images = self._folder / "images"
        pictures = images / self._side / "rectified"
        if not pictures.is_dir() or not pictures_in(pictures):
            return None
        frames = listed_frames(read_time_list(images / "timestamps.txt"), pictures)
        frames = replace(frames, unit=MICROSECOND, intrinsics=self._frame_intrinsics, is_separate_camera=True)

        exposures_file = images / self._side / "exposure_timestamps.txt"
        if exposures_file.is_file():
            opened, closed = np.loadtxt(exposures_file, np.int64, delimiter=",", ndmin=2).T
            if len(opened) == len(frames.times):
                frames = replace(frames, exposures=closed - opened)

        if other_camera or self.size is None or self.intrinsics is None:
            return frames
        return self._in_event_view(frames, self.size, self.intrinsics)

    def _read_calibration(self, path: Path) -> None:
        calibration = yaml.safe_load(path.read_bytes())
        event_number, frame_number = _CAMERAS[self._side]
        event_camera = calibration["intrinsics"][f"cam{event_number}"]
        frame_camera = calibration["intrinsics"][f"camRect{frame_number}"]
        width, height = event_camera["resolution"]
        self.size = int(width), int(height)
        self.intrinsics = pinhole_intrinsics(
            event_camera["camera_matrix"], event_camera["distortion_coeffs"], event_camera.get("distortion_model", "")
        )
        self._frame_intrinsics = pinhole_intrinsics(frame_camera["camera_matrix"], ())

        # T_ab takes points from camera b to camera a, and is given only for a = b + 1.
        extrinsics = calibration["extrinsics"]
        if self._side == "left":
            event_to_frame = np.array(extrinsics["T_10"])[:3, :3]
        else:
            event_to_frame = np.array(extrinsics["T_32"])[:3, :3].T
        rectification = np.array(extrinsics[f"R_rect{frame_number}"])
        k_event = np.reshape(self.intrinsics.k, (3, 3))
        k_rectified = np.reshape(self._frame_intrinsics.k, (3, 3))
        self._homography = k_rectified @ rectification @ event_to_frame @ np.linalg.inv(k_event)

    def _in_event_view(self, frames: FrameList, size: Size, lens: Intrinsics) -> FrameList:
        ideal_pixels = undistort(pixel_grid(size).astype(np.float64), lens)
        in_frame = cv2.perspectiveTransform(ideal_pixels, self._homography)  # (H, W, 2)

        # The frames have about twice the resolution. Shrinking them first prevents aliasing.
        frame_size = np.array(frames.size())
        shrink = min(lens.k[0] / self._frame_intrinsics.k[0], 1)
        width, height = np.rint(frame_size * shrink).astype(int).tolist()
        in_shrunk_frame = ((in_frame + 0.5) * (width, height) / frame_size - 0.5).astype(np.float32)
        map_x, map_y = cv2.split(in_shrunk_frame)

        def images(indices: Sequence[int], depth: BitDepth) -> Iterator[Image]:
            for image in frames.images(indices, depth):
                shrunk = resized(image, (width, height))
                yield np.asarray(cv2.remap(shrunk, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

        return replace(frames, images=images, intrinsics=None)
