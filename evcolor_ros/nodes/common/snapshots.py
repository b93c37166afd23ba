"""Snapshots for calibration: a few cycles of live events, with the reference camera's photo of the same scene."""

import queue
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from std_srvs.srv import Trigger

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.image import decode_image, encode_png
from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.files.atomic import atomic_output
from evcolor_ros.core.stream import Image, Item, Progress, Reset
from evcolor_ros.core.units import SECOND, Nanoseconds
from evcolor_ros.devices.light.pattern import Pattern
from evcolor_ros.flicker.fitting.calibrate import CalibrationScene
from evcolor_ros.flicker.rig import Rig
from evcolor_ros.flicker.sync.cycle_tracker import CycleTracker
from evcolor_ros.nodes.common.discovery import Discovery, resolve
from evcolor_ros.nodes.common.flicker_settings import SnapshotSettings
from evcolor_ros.nodes.common.node import EvcolorNode
from evcolor_ros.recordings.readers.base import read_picture
from evcolor_ros.recordings.recording import open_recording
from evcolor_ros.recordings.writers.rosbag import open_bag

_CYCLES = 6
_MAX_LENGTH = 4 * SECOND  # A slow pattern gets fewer cycles,
_MIN_CYCLES = 1.4  # but always enough to lock on to.
_TIMEOUT_S = 5.0  # For the next events, and for the controller's reply.
_POLL_S = 0.1
_SEARCH_PERIOD_S = 0.5

# A photo counts if it arrives between these times after the light turned white. The hold lasts 1.5 s.
_EXPOSURE_SETTLED_S = 0.4
_LAST_PHOTO_S = 1.0

_EVENTS_FILE = "events.mcap"
_PATTERN_FILE = "pattern.yaml"
_PHOTO_FILE = "reference.png"


class Snapshots:
    """The worker thread calls `feed`. The other methods block, and are for the threads of services."""

    def __init__(self, node: EvcolorNode) -> None:
        settings = node.declare(SnapshotSettings)
        self._stop = node.stop
        self._folder = settings.snapshots
        self._camera = _ReferenceCamera(node, settings.reference) if settings.reference else None
        self._lock = threading.Lock()
        self._captures: list[queue.SimpleQueue[Item]] = []
        self._with_photo: list[tuple[Rig, Path]] = []

    def feed(self, item: Item) -> None:
        with self._lock:
            for capture in self._captures:
                capture.put(item)

    def save(self, rig: Rig) -> Path:
        """Take a snapshot, and return the folder that holds it."""
        scene = self.scene_in_view(rig)
        name = f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]  # To the millisecond.
        folder = self._folder / name
        with atomic_output(folder, overwrite=False) as draft:
            draft.mkdir()
            with open_bag(draft / _EVENTS_FILE, overwrite=False) as write:
                for message in StreamEncoder(rig.size).encode(scene.items):
                    write(message)
            (draft / _PATTERN_FILE).write_text(rig.pattern.to_yaml())
            if scene.photo is not None:
                (draft / _PHOTO_FILE).write_bytes(encode_png(scene.photo))
        if scene.photo is not None:
            self._with_photo.append((rig, folder))
        return folder

    def saved_scenes(self, rig: Rig) -> tuple[list[CalibrationScene], int]:
        """This run's snapshots with photos that were taken with this rig, and the number that were not."""
        scenes = [
            CalibrationScene(folder.name, open_recording(folder / _EVENTS_FILE), read_picture(folder / _PHOTO_FILE))
            for taken_with, folder in self._with_photo
            if taken_with == rig
        ]
        return scenes, len(self._with_photo) - len(scenes)

    def scene_in_view(self, rig: Rig) -> CalibrationScene:
        items = self.capture_cycles(rig.pattern)
        photo = self._camera.photograph() if self._camera else None
        return CalibrationScene("the scene in view", items, photo)

    def capture_cycles(self, pattern: Pattern) -> list[Item]:
        """The next few cycles of events. They are refused unless they show the pattern."""
        length = max(min(_CYCLES * pattern.period, _MAX_LENGTH), round(_MIN_CYCLES * pattern.period))
        capture: queue.SimpleQueue[Item] = queue.SimpleQueue()
        with self._lock:
            self._captures.append(capture)
        try:
            items = self._collect(capture, length)
        finally:
            with self._lock:
                self._captures.remove(capture)
        tracker = CycleTracker(pattern)
        first_cycle = next(tracker.run(items), None)
        require(first_cycle, f"No lock: {tracker.why_unlocked}.")
        return items

    def _collect(self, capture: queue.SimpleQueue[Item], length: Nanoseconds) -> list[Item]:
        items: list[Item] = []
        start: Nanoseconds | None = None
        while True:
            item = self._next_item(capture)
            require(not isinstance(item, Reset), "The events broke off. Try again.")
            items.append(item)
            if isinstance(item, Progress):
                if start is None:
                    start = item.t
                if item.t - start >= length:
                    return items

    def _next_item(self, capture: queue.SimpleQueue[Item]) -> Item:
        deadline = time.monotonic() + _TIMEOUT_S
        while time.monotonic() < deadline and not self._stop.is_set():
            try:
                return capture.get(timeout=_POLL_S)
            except queue.Empty:
                continue
        raise InputError("No events are arriving.")


class _Photo(NamedTuple):
    arrived_at: float
    msgtype: str
    raw: bytes


class _ReferenceCamera:
    """A colour camera on an image topic."""

    def __init__(self, node: EvcolorNode, topic: str) -> None:
        self._stop = node.stop
        self._topic = resolve(node, topic)
        self._latest: _Photo | None = None
        self._discovery = Discovery(node)
        self._hold_client = node.create_client(Trigger, "light/hold")
        self._search_timer = node.every(_SEARCH_PERIOD_S, self._subscribe_if_published)

    def photograph(self) -> Image:
        """A photo under steady white. Under the pattern it would take the colour of whichever step it caught."""
        self._hold_light_white()
        white_since = time.monotonic()
        self._stop.wait(_LAST_PHOTO_S)
        photo = self._latest
        if photo is None or photo.arrived_at < white_since + _EXPOSURE_SETTLED_S:
            raise InputError(f"No photo is arriving on {self._topic}.")
        return decode_image(photo.raw, photo.msgtype, ros1=False).image

    def _hold_light_white(self) -> None:
        require(self._hold_client.service_is_ready(), "A photo needs the flicker_controller, to hold the light white.")
        answered = threading.Event()
        reply = self._hold_client.call_async(Trigger.Request())
        reply.add_done_callback(lambda _: answered.set())
        require(answered.wait(_TIMEOUT_S), "The flicker_controller did not answer, so no photo was taken.")
        require(reply.result().success, f"No photo was taken. {reply.result().message}")

    def _subscribe_if_published(self) -> None:
        if not self._discovery.refresh() or self._topic not in self._discovery.types:
            return
        msgtype = self._discovery.types[self._topic]

        def keep(raw: bytes) -> None:
            self._latest = _Photo(time.monotonic(), msgtype, raw)

        self._discovery.subscribe(self._topic, keep, depth=1)
        self._search_timer.cancel()
