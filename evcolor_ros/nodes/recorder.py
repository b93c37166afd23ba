"""Records any camera's events and frames into a ROS 2 bag that needs no custom message package."""

import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.core.errors import InputError
from evcolor_ros.core.settings import ranged, require_ranges
from evcolor_ros.core.stream import Intrinsics, Item, Reset
from evcolor_ros.nodes.common.node import OK, EvcolorNode, Status
from evcolor_ros.nodes.common.subscriber import StreamSubscriber
from evcolor_ros.recordings.writers.rosbag import BagWriter, open_live_bag, require_bag_name

_FLUSH_PERIOD_S = 0.25  # About this much is lost if the process is killed.


@dataclass(frozen=True)
class RecorderSettings:
    out: Path | None = None
    """An .mcap file, or a name with no suffix for an SQLite bag folder. It must not exist."""
    other_camera: bool = False
    """Prefer a separate camera's frames."""
    min_free_mb: int = ranged(100, 0, 10**9)
    """Recording stops with so little room left on the disk, while the bag can still be finished."""

    def __post_init__(self) -> None:
        require_ranges(self)


class RecorderNode(EvcolorNode):
    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        settings = self.declare(RecorderSettings)
        if settings.out is None:
            raise InputError("There is nowhere to record to. Set the parameter out to an .mcap file.")
        # What a crashed recorder left is kept, and its replacement goes on beside it.
        self._out = _next_free_name(settings.out) if self.is_respawned else settings.out
        require_bag_name(self._out, overwrite=False)
        self._min_free_mb = settings.min_free_mb
        self._message_count = 0
        self._bag: BagWriter | None = None
        self._encoder: StreamEncoder | None = None
        self._inputs = StreamSubscriber(self, self._record, other_camera=settings.other_camera)
        self.every(_FLUSH_PERIOD_S, self._flush)

    def status(self) -> Status:
        waiting_for = self._inputs.waiting_for
        if self._bag is None:
            return self.waiting(f"Waiting: {waiting_for or 'nothing has arrived'}.")
        values = {"messages": self._message_count}
        if waiting_for:
            return self.waiting(f"Recording to {self._out}, without frames: {waiting_for}.", values)
        return Status(OK, f"Recording to {self._out}.", values)

    def _record(self, item: Item) -> None:
        if self._bag is None:  # Only now, so that a run with no input leaves no empty bag.
            self._start()
        decoder = self._inputs.decoder
        encoder = self._encoder
        assert decoder and encoder and self._bag
        # The frames' topic and the calibration may be found after the events.
        encoder.other_camera = decoder.topics.are_two_cameras
        encoder.intrinsics = decoder.intrinsics.get(decoder.topics.events_info, Intrinsics())
        for message in encoder.feed(item):
            self._bag.write(message)
            self._message_count += 1
        # After `feed`, so that a Reset sends the last events of the old sensor under its own size.
        encoder.size = self._inputs.size

    def _start(self) -> None:
        self._encoder = StreamEncoder(self._inputs.size)
        self._bag = self.resources.enter_context(open_live_bag(self._out))
        self.resources.callback(self._finish)

    def _flush(self) -> None:
        if self._bag is None:
            return
        self._bag.flush()
        if shutil.disk_usage(self._out.resolve().parent).free < self._min_free_mb * 10**6:
            self.fail(InputError(f"Under {self._min_free_mb} MB are left on the disk, so {self._out} ends here."))

    def _finish(self) -> None:
        self._record(Reset())  # Sends the events of the unfinished window.
        self.get_logger().info(f"Recorded {self._message_count} messages to {self._out}.")


def _next_free_name(path: Path) -> Path:
    """For run.mcap, the first of run.mcap, run_2.mcap, run_3.mcap and so on that does not exist."""
    candidate = path
    number = 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.stem}_{number}{path.suffix}")
    return candidate
