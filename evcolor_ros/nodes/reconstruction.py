"""Publishes a colour picture on `rgb` for each cycle of the light, or nothing and the reason."""

import threading
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import cv2

from evcolor_ros.codecs.encoder import picture_messages
from evcolor_ros.codecs.image import encode_image
from evcolor_ros.codecs.messages import CAMERA_INFO, IMAGE
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.image.colour import to_bytes
from evcolor_ros.core.stream import Frame, Intrinsics, Item, Progress
from evcolor_ros.devices.light.pattern import SHIPPED, Pattern
from evcolor_ros.flicker.calibration_file import ColourCalibration
from evcolor_ros.flicker.fitting.calibrate import calibrate
from evcolor_ros.flicker.reconstructor import ColourFrame, Reconstructor, warm_up
from evcolor_ros.flicker.rig import Rig, readout_rate
from evcolor_ros.flicker.settings import Equipment, FitConfig, Readout
from evcolor_ros.nodes.common.latched import CAMERA_SETUP, LIGHT_STATE, LatchedSubscriber
from evcolor_ros.nodes.common.node import ERROR, OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.process_tuning import ThreadConfig
from evcolor_ros.nodes.common.publisher import Outputs
from evcolor_ros.nodes.common.services import serve
from evcolor_ros.nodes.common.snapshots import Snapshots
from evcolor_ros.nodes.common.work_queue import WorkQueue


@dataclass(frozen=True)
class ReconstructionSettings:
    calibration: Path | None = None
    """The file to use. If it does not exist yet, the calibrate service makes it."""
    pattern: str | None = None
    """What the light plays, if there is neither a controller nor a calibration to tell."""
    frame_id: str = "camera"


class Reconstruction(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self._settings = self.declare(ReconstructionSettings)
        self._equipment, self._readout = self.declare(Equipment), self.declare(Readout)
        self._fitting, self._compute = self.declare(FitConfig), self.declare(ThreadConfig)
        self._pattern = Pattern.load(settings.pattern) if settings.pattern else None
        path = settings.calibration
        self._calibration = ColourCalibration.load(path) if path and path.exists() else None
        self._light, self._camera = LatchedSubscriber(self, LIGHT_STATE), LatchedSubscriber(self, CAMERA_SETUP)
        self._outputs = Outputs(self, {"rgb": IMAGE, "camera_info": CAMERA_INFO, "confidence": IMAGE, "preview": IMAGE})
        self._feed = WorkQueue(self, frames=False)
        self._snapshots = Snapshots(self)
        self._rig: Rig | None = None
        self._known: object = None
        self._in_use: ColourCalibration | None = None
        self._reconstructor: Reconstructor | None = None
        self._obstacle: str | None = None
        serve(self, "snapshot", lambda: self._snapshots.save(self._lit_rig()))
        serve(self, "calibrate", self._calibrate)
        self.work(self._reconstruct)

    def status(self) -> Status:
        if empty := self._feed.why_empty():
            return empty
        if self._light.values.get("playing") is False:
            return Status(OK, "The light is dark: there is no output.")
        if (reconstructor := self._reconstructor) is None:
            return Status(ERROR, self._obstacle or "The pattern is not known. Give a pattern or a calibration.")
        values = {**reconstructor.counts, **reconstructor.readings}
        if reconstructor.halted:
            return Status(ERROR, reconstructor.halted, values)
        if reconstructor.calibration is None:
            return Status(WARN, "Uncalibrated: colour is on preview only. Call the calibrate service.", values)
        return Status(OK, f"Reconstructing from {self._feed.topics}.", values)

    def _reconstruct(self) -> None:
        self._compute.apply()
        warm_up()
        for size, items in self._feed.sensors():
            for item in items:
                if isinstance(item, Progress):
                    self._keep_up_with_rig(size)
                self._snapshots.feed(item)
                if reconstructor := self._reconstructor:
                    self._take(reconstructor, item)

    def _take(self, reconstructor: Reconstructor, item: Item) -> None:
        for cycle in reconstructor.cycles.feed(item):
            if self._feed.is_behind():
                reconstructor.counts["cycles skipped"] += 1
            elif picture := reconstructor.picture(cycle):
                self._publish(picture, calibrated=reconstructor.calibration is not None)

    def _keep_up_with_rig(self, size: tuple[int, int]) -> None:
        """Start afresh whenever the pattern, the equipment or the calibration changes."""
        light, calibration = self._light.values, self._calibration
        if self._known == (known := (size, light, self._camera.values, calibration)):
            return
        self._known = known
        pattern = Pattern.of(light["pattern"], light["pattern_name"]) if "pattern" in light else self._pattern
        pattern = pattern or (calibration.estimator.rig.pattern if calibration else None)
        if pattern is None:
            return
        named = {name: value for name, value in asdict(self._equipment).items() if value is not None}
        equipment = {"light": light.get("light"), **self._camera.values, **named}
        rig = Rig(pattern, size, readout_rate(size, self._readout.readout_rate), **equipment)
        if (rig, calibration) == (self._rig, self._in_use):
            return
        self._in_use = calibration
        self._rig, self._reconstructor = rig, None
        try:
            if calibration:
                calibration.estimator.rig.require_same(rig)
            require(calibration or rig.pattern.name in SHIPPED, "A pattern of your own has no preview. Calibrate.")
            self._reconstructor = Reconstructor(*size, calibration or rig)
        except InputError as error:
            self._obstacle = str(error)

    def _publish(self, picture: ColourFrame, calibrated: bool) -> None:
        decoder = self._feed.subscriber.decoder
        intrinsics = decoder.intrinsics.get(decoder.topics.events_info, Intrinsics()) if decoder else Intrinsics()
        frame = partial(Frame, picture.t, frame_id=self._settings.frame_id, intrinsics=intrinsics)
        if calibrated:
            self._outputs.send(picture_messages(frame(picture.image), "rgb"))
            self._outputs.offer("confidence", lambda: encode_image(frame(to_bytes(picture.confidence))))
        else:
            for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
                cv2.putText(picture.image, "UNCALIBRATED", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, thickness)
        self._outputs.offer("preview", lambda: encode_image(frame(picture.image)))
        self._outputs.meter.note_latency(self._feed.lag)

    def _lit_rig(self) -> Rig:
        require(self._light.values.get("playing") is not False, "The light is dark. Start it first.")
        if self._rig is None:
            raise InputError(self.status().message)
        return self._rig

    def _calibrate(self) -> str:
        path = self._settings.calibration
        if path is None:
            raise InputError("There is nowhere to save a calibration. Launch with calibration:=FILE.")
        rig = self._lit_rig()
        calibration = calibrate(self._snapshots.sittings(rig), rig, self._fitting)
        kept = _set_aside(path)
        calibration.save(path)
        self._calibration = calibration
        return f"RMSE {calibration.error:.1f} of 255 on {calibration.held_out}. Wrote {path}.{kept}"


def _set_aside(path: Path) -> str:
    if not path.exists():
        return ""
    spare = next(p for n in range(1, 10**6) if not (p := path.with_name(f"{path.name}.{n}")).exists())
    path.rename(spare)
    return f" The one before is now {spare.name}."
