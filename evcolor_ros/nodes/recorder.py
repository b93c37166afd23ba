"""Records any camera's events and frames into a ROS 2 bag that needs no custom message package."""

import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.stream import Intrinsics, Item, Reset
from evcolor_ros.nodes.common.node import OK, WARN, EvcolorNode, Status
from evcolor_ros.nodes.common.subscriber import StreamSubscriber
from evcolor_ros.recordings.writers.rosbag import open_bag, require_bag_name


@dataclass(frozen=True)
class RecorderSettings:
    out: Path | None = None
    """An .mcap file, or a name with no suffix for an SQLite bag folder. It must not exist."""
    other_camera: bool = False
    """Prefer a separate camera's frames."""
    min_free_mb: int = 100
    """Recording stops with so little room left on the disk, while the bag can still be finished."""


class Recorder(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(RecorderSettings)
        if settings.out is None:
            raise InputError("There is nowhere to record to. Set the parameter out to an .mcap file.")
        self._out, self._min_free_mb, self._messages = settings.out, settings.min_free_mb, 0
        self._inputs = StreamSubscriber(self, self._consume, other_camera=settings.other_camera)
        self._encoder: StreamEncoder | None = None
        require_bag_name(settings.out, overwrite=False)

    def status(self) -> Status:
        if self._encoder is None:
            return Status(WARN, f"Waiting: {self._inputs.waiting_for or 'nothing has arrived'}.")
        lacking = f", without frames: {self._inputs.waiting_for}" if self._inputs.waiting_for else ""
        return Status(WARN if lacking else OK, f"Recording to {self._out}{lacking}.", {"messages": self._messages})

    def _consume(self, item: Item) -> None:
        decoder = self._inputs.decoder
        assert decoder
        if self._encoder is None:  # Only now, so that a run with no input leaves no empty bag.
            self._encoder = StreamEncoder(self._inputs.size)
            self._write = self.resources.enter_context(open_bag(self._out, overwrite=False))
            self.resources.callback(self._finish)
        encoder = self._encoder
        # The frames' topic and the calibration may be found after the events.
        encoder.other_camera = decoder.topics.are_two_cameras
        encoder.intrinsics = decoder.intrinsics.get(decoder.topics.events_info, Intrinsics())
        for message in encoder.feed(item):
            self._write(message)
            self._messages += 1
        encoder.size = self._inputs.size
        if shutil.disk_usage(self._out.resolve().parent).free < self._min_free_mb * 10**6:
            self.fail(InputError(f"Under {self._min_free_mb} MB are left on the disk, so {self._out} ends here."))

    def _finish(self) -> None:
        self._consume(Reset())
        self.get_logger().info(f"Recorded {self._messages} messages to {self._out}.")
