"""The services that calibrate and check a flicker rig while it runs. Each call runs in a thread of its own."""

import itertools
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene, calibrate
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.rig_check import check_rig
from evcolor_ros.flicker.settings import FitConfig
from evcolor_ros.nodes.common.node import EvcolorNode
from evcolor_ros.nodes.common.process_tuning import ThreadConfig
from evcolor_ros.nodes.common.services import serve
from evcolor_ros.nodes.common.snapshots import Snapshots


class CalibrationServices:
    def __init__(
        self, node: EvcolorNode, path: Path | None, threads: ThreadConfig, wait_for_rig: Callable[[], Rig]
    ) -> None:
        """`wait_for_rig` returns the rig once its light is playing, or raises an InputError that says why it is not."""
        self.calibration = ColourCalibration.load(path) if path and path.exists() else None
        """The calibration in force. A new one replaces it."""
        self.fit_progress: float | None = None
        """From 0 to 1 while a calibration is being fitted."""
        self.snapshots = Snapshots(node)
        self._stop = node.stop
        self._path = path
        self._threads = threads
        self._wait_for_rig = wait_for_rig
        self._fit_config = node.declare(FitConfig)
        serve(node, "snapshot", self._snapshot)
        serve(node, "calibrate", self._calibrate)
        serve(node, "check", self._check)

    def _snapshot(self) -> str:
        return f"Wrote {self.snapshots.save(self._wait_for_rig())}"

    def _calibrate(self) -> str:
        try:
            path = self._writable_path()
            rig = self._wait_for_rig()
            scenes, left_out = self.snapshots.saved_scenes(rig)
            scenes = scenes or [self.snapshots.scene_in_view(rig)]
        except InputError as error:
            raise InputError(f"No calibration was started. {error}") from error

        calibration = self._fit(scenes, rig)
        backup = _back_up(path) if path.exists() else None
        calibration.save(path, overwrite=backup is not None)
        self.calibration = calibration

        reply = f"RMSE {calibration.error:.1f} of 255 on {calibration.held_out}. Wrote {path}."
        if backup:
            reply += f" The one before is now {backup.name}."
        if left_out:
            reply += f" Snapshots left out, as the pattern or camera has changed since: {left_out}."
        return reply

    def _check(self) -> str:
        """The call succeeds only if the calibration still holds."""
        calibration = self.calibration
        if calibration is None:
            raise InputError("There is no calibration to check. Call the calibrate service.")
        try:
            rig = self._wait_for_rig()
            calibration.estimator.rig.require_same(rig)
            self._threads.apply()
            result = check_rig(self.snapshots.capture_cycles(rig.pattern), calibration)
        except InputError as error:
            raise InputError(f"Nothing was checked. {error}") from error
        require(result.holds, result.message)
        return result.message

    def _writable_path(self) -> Path:
        if self._path is None:
            raise InputError("There is nowhere to save it. Launch with calibration:=FILE.")
        folder = self._path.parent
        folder.mkdir(parents=True, exist_ok=True)
        require(os.access(folder, os.W_OK), f"{folder} is not writable. Launch with another calibration:=FILE.")
        return self._path

    def _fit(self, scenes: list[CalibrationScene], rig: Rig) -> ColourCalibration:
        self._threads.apply()
        self.fit_progress = 0.0
        try:
            return calibrate(scenes, rig, self._fit_config, self._note_progress)
        finally:
            self.fit_progress = None

    def _note_progress(self, share: float) -> None:
        # The process would abort if it exited while this thread was inside torch.
        require(not self._stop.is_set(), "The calibration was abandoned, as the node is exiting.")
        self.fit_progress = share


def _back_up(path: Path) -> Path:
    """Copy the file to NAME.1, or the first such name that is free."""
    names = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
    backup = next(name for name in names if not name.exists())
    shutil.copy2(path, backup)
    return backup
