"""A few cycles of live events, with the reference camera's photo of the same scene."""

import queue
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import yaml
from std_srvs.srv import Trigger

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.image import decode_image, encode_png
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import atomic_output
from evcolor_ros.core.stream import Image, Item, Progress, Reset
from evcolor_ros.core.units import SECOND
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.cycle_tracker import CycleTracker
from evcolor_ros.nodes.common.discovery import Discovery, resolve
from evcolor_ros.nodes.common.node import EvcolorNode
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.recordings.recording import open_recording
from evcolor_ros.recordings.writers.rosbag import open_bag

_PATIENCE_S = 5
_SETTLING_S = 1.0
"""For the reference camera's exposure, within the time that the light holds white."""


@dataclass(frozen=True)
class SnapshotSettings:
    snapshots: Path = Path("snapshots")
    """The folder that gets a folder for each snapshot."""
    reference: str | None = None
    """The image topic of a colour camera beside the event camera."""


class Snapshots:
    def __init__(self, node: EvcolorNode) -> None:
        self._node, self._settings = node, node.declare(SnapshotSettings)
        self._taps: list[queue.SimpleQueue[Item]] = []
        self._photographed: list[tuple[Rig, Path]] = []
        self._photo: tuple[float, bytes] | None = None
        self._topic = self._settings.reference and resolve(node, self._settings.reference)
        self._msgtype: str | None = None
        if self._topic:
            self._discovery, self._hold = Discovery(node), node.create_client(Trigger, "light/hold")
            node.every(0.5, self._subscribe)

    def feed(self, item: Item) -> None:
        for tap in self._taps:
            tap.put(item)

    def save(self, rig: Rig) -> str:
        sitting = self._take(rig)
        folder = self._settings.snapshots / f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
        with atomic_output(folder, overwrite=False) as draft:
            draft.mkdir()
            with open_bag(draft / "events.mcap", overwrite=False) as write:
                for message in StreamEncoder(rig.size).encode(sitting.items):
                    write(message)
            (draft / "pattern.yaml").write_text(yaml.safe_dump({"version": 1, "steps": rig.pattern.steps}))
            if sitting.photo is not None:
                (draft / "reference.png").write_bytes(encode_png(sitting.photo))
                self._photographed.append((rig, folder))
        return f"Wrote {folder}"

    def sittings(self, rig: Rig) -> list[CalibrationScene]:
        """This run's snapshots that have photos or, if there are none, the scene in view."""
        folders = [folder for taken_with, folder in self._photographed if taken_with == rig]
        stored = [
            CalibrationScene(f.name, open_recording(f / "events.mcap"), read_picture(f / "reference.png"))
            for f in folders
        ]
        return stored or [self._take(rig)]

    def _take(self, rig: Rig) -> CalibrationScene:
        items = self._events(max(round(1.4 * rig.pattern.period), min(6 * rig.pattern.period, 4 * SECOND)))
        lock = CycleTracker(rig.pattern)
        require(next(lock.run(items), None), f"No lock: {lock.why_unlocked}.")
        return CalibrationScene("the scene in view", items, self._photograph() if self._topic else None)

    def _events(self, length: int) -> list[Item]:
        tap: queue.SimpleQueue[Item] = queue.SimpleQueue()
        items: list[Item] = []
        self._taps, start = [*self._taps, tap], None
        try:
            while True:
                items.append(item := tap.get(timeout=_PATIENCE_S))
                require(not isinstance(item, Reset), "The events broke off. Try again.")
                if isinstance(item, Progress) and item.t - (start := start or item.t) >= length:
                    return items
        except queue.Empty:
            raise InputError("No events are arriving.") from None
        finally:
            self._taps = [other for other in self._taps if other is not tap]

    def _photograph(self) -> Image:
        """Under the flicker, a photo would take the colour of whichever step it caught."""
        require(self._hold.service_is_ready(), "A photo needs the flicker_controller, to hold the light white.")
        self._hold.call_async(Trigger.Request())
        time.sleep(_SETTLING_S)
        if not self._photo or not self._msgtype or time.monotonic() - self._photo[0] > 0.6 * _SETTLING_S:
            raise InputError(f"No photo is arriving on {self._topic}.")
        return decode_image(self._photo[1], self._msgtype, ros1=False).image

    def _subscribe(self) -> None:
        def keep(raw: bytes) -> None:
            self._photo = time.monotonic(), raw

        if self._topic and not self._msgtype and self._discovery.refresh() and self._topic in self._discovery.types:
            self._msgtype = self._discovery.types[self._topic]
            self._discovery.subscribe(self._topic, keep, depth=1)
