"""AEDAT 2.0, which jAER and v2e write: a text header, then big-endian pairs of a 32-bit address and microseconds.

What an address means depends on the chip. jAER counts rows from the bottom and mirrors the events' columns, so both
are turned round here. A DAVIS also sends its frames as addresses, two for each pixel: its level after the reset, and
its level after the exposure.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.errors import InputError, require
from evcolor_ros.core.stream import Events, Frame, Item, Trigger
from evcolor_ros.core.units import MICROSECOND
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.sensor_size import Size, infer_size, inivation_size
from evcolor_ros.recordings.readers.timestamps import CounterUnwrapper, Stamps

Addresses = NDArray[np.uint32]

_RECORD = np.dtype([("address", ">u4"), ("microseconds", ">u4")])
_FRAME_OR_IMU = 1 << 31
_EXTERNAL_INPUT = 1 << 10
_IS_RISING = {_EXTERNAL_INPUT + 2: False, _EXTERNAL_INPUT + 3: True, _EXTERNAL_INPUT + 4: True}  # The last is a pulse.
# Bits 10 and 11 of an address with `_FRAME_OR_IMU`.
_RESET_READ = 0
_SIGNAL_READ = 1
_LEVEL_BITS = 10

_log = logging.getLogger(__name__)


class _BitField(NamedTuple):
    shift: int
    width: int

    def of(self, addresses: Addresses) -> NDArray[Any]:
        return (addresses >> self.shift).astype(np.uint16) & ((1 << self.width) - 1)


class _AddressLayout(NamedTuple):
    x: _BitField
    y: _BitField
    polarity: _BitField
    on_value: int
    not_an_event: int
    """An address with any of these bits is something else."""


_DAVIS = _AddressLayout(
    x=_BitField(12, 10),
    y=_BitField(22, 9),
    polarity=_BitField(11, 1),
    on_value=1,
    not_an_event=_FRAME_OR_IMU | _EXTERNAL_INPUT,
)
_DVS128 = _AddressLayout(
    x=_BitField(1, 7), y=_BitField(8, 7), polarity=_BitField(0, 1), on_value=0, not_an_event=0xFFFF8000
)
_DVS640 = _AddressLayout(
    x=_BitField(1, 10), y=_BitField(11, 10), polarity=_BitField(0, 1), on_value=1, not_an_event=0xFFE00000
)
_READ_KIND = _BitField(10, 2)
_LEVEL = _BitField(0, _LEVEL_BITS)


class Aedat2Reader(Reader):
    format = "AEDAT 2.0"

    def __init__(self, path: Path, header: list[str], data_start: int) -> None:
        self._path = path
        self._data_start = data_start
        first_block = next(self._blocks(), None)
        if first_block is None:
            raise InputError("there are no events in it")
        chip = next((line.partition(":")[2].strip() for line in header if line.startswith("AEChip:")), "")
        self._layout = _layout_of(chip, first_block[0])
        known_size = (128, 128) if self._layout is _DVS128 else inivation_size(chip)
        self.size = known_size or infer_size(self._events_as_stored(addresses, t) for addresses, t in self._blocks())

    def __iter__(self) -> Iterator[Item]:
        width, height = self.size
        frames = _FrameAssembler(self.size)
        for addresses, t in self._blocks():
            events = self._events_as_stored(addresses, t)
            if len(events):
                require(
                    events.x.max() < width and events.y.max() < height,
                    f"some of its events lie outside the chip's {width}x{height} pixels",
                )
                events = Events(events.t, width - 1 - events.x, height - 1 - events.y, events.polarity)

            frames_and_triggers: list[Frame | Trigger] = []
            if self._layout is _DAVIS and len(events) < len(addresses):
                frames_and_triggers = [*frames.feed(addresses, t), *_triggers(addresses, t)]
            for item in frames_and_triggers:
                before, events = events.split(item.t)
                yield before
                yield item
            yield events
        if frames.incomplete > 2:  # A recording usually starts and ends in the middle of a frame.
            _log.warning("%s: %d frames lack pixels, and are left out.", self._path.name, frames.incomplete)

    def _events_as_stored(self, addresses: Addresses, t: Stamps) -> Events:
        layout = self._layout
        is_event = addresses & np.uint32(layout.not_an_event) == 0
        if not is_event.all():
            addresses = addresses[is_event]
            t = t[is_event]
        is_on = layout.polarity.of(addresses) == layout.on_value
        return Events(t, layout.x.of(addresses), layout.y.of(addresses), is_on)

    def _blocks(self) -> Iterator[tuple[Addresses, Stamps]]:
        counter = CounterUnwrapper()
        for records in self.read_blocks(self._path, self._data_start, _RECORD):
            t = np.multiply(records["microseconds"], MICROSECOND, dtype=np.int64)
            yield records["address"].astype(np.uint32), counter.unwrap(t)


class _FrameAssembler:
    """Collects a DAVIS's reads. A frame starts at one corner with a reset read, and ends at another with a signal."""

    def __init__(self, size: Size) -> None:
        self.incomplete = 0
        self._width, self._height = size
        self._reads: list[tuple[Addresses, Stamps]] = []
        self._count = 0
        self._last_was_corner_signal = True

    def feed(self, addresses: Addresses, t: Stamps) -> Iterator[Frame]:
        is_read = (addresses >= _FRAME_OR_IMU) & (_READ_KIND.of(addresses) <= _SIGNAL_READ)
        addresses = addresses[is_read]
        t = t[is_read]
        if not len(addresses):
            return
        x = _DAVIS.x.of(addresses)
        y = _DAVIS.y.of(addresses)
        is_corner = ((x == 0) | (x == self._width - 1)) & ((y == 0) | (y == self._height - 1))
        is_signal = _READ_KIND.of(addresses) == _SIGNAL_READ
        follows_corner_signal = np.concatenate([[self._last_was_corner_signal], is_corner & is_signal])
        self._last_was_corner_signal = bool(follows_corner_signal[-1])
        starts = np.flatnonzero(is_corner & ~is_signal & follows_corner_signal[:-1]).tolist()

        for start, end in zip([None, *starts], [*starts, None], strict=True):
            if start is not None and self._count:
                self._discard()
            self._reads.append((addresses[start:end], t[start:end]))
            self._count += len(self._reads[-1][0])
            if self._count >= 2 * self._width * self._height:
                yield from self._finish()

    def _discard(self) -> None:
        self.incomplete += 1
        self._reads.clear()
        self._count = 0

    def _finish(self) -> Iterator[Frame]:
        addresses, t = (np.concatenate(parts) for parts in zip(*self._reads, strict=True))
        x = _DAVIS.x.of(addresses)
        y = _DAVIS.y.of(addresses)
        kind = _READ_KIND.of(addresses)
        inside = (x < self._width) & (y < self._height)
        levels = np.full((2, self._height, self._width), -1, np.int16)  # (reset or signal, H, W)
        levels[kind[inside], y[inside], x[inside]] = _LEVEL.of(addresses)[inside]
        if levels.min() < 0:
            self._discard()
            return
        self._reads.clear()
        self._count = 0

        # A global shutter exposes between the two rounds of reads. A rolling one, between each pixel's two.
        reset_times = t[kind == _RESET_READ]
        signal_times = t[kind == _SIGNAL_READ]
        if reset_times[-1] <= signal_times[0]:
            opened, closed = int(reset_times[-1]), int(signal_times[0])
        else:
            opened, closed = int(reset_times[len(reset_times) // 2]), int(signal_times[len(signal_times) // 2])
        brightness = np.maximum(levels[_RESET_READ] - levels[_SIGNAL_READ], 0)
        image = (brightness[::-1] >> (_LEVEL_BITS - 8)).astype(np.uint8)
        yield Frame((opened + closed) // 2, image, exposure=closed - opened if closed > opened else None)


def _triggers(addresses: Addresses, t: Stamps) -> list[Trigger]:
    indices = np.flatnonzero((addresses >= min(_IS_RISING)) & (addresses <= max(_IS_RISING)))
    return [Trigger(int(t[index]), _IS_RISING[int(addresses[index])]) for index in indices]


def _layout_of(chip: str, addresses: Addresses) -> _AddressLayout:
    """By the chip's name or, as v2e and some converters give none, by the bits that are in use."""
    name = chip.rpartition(".")[2].lower()
    if "davi" in name or "dvs240" in name:
        return _DAVIS
    if "dvs128" in name or "tmpdiff128" in name:
        return _DVS128
    if "dvs640" in name:
        return _DVS640
    require(not name, f"its chip {chip} is not a DAVIS, a DVS128 or a DVS640")

    # A DAVIS leaves the ten lowest bits of an event clear, where the others have x.
    is_like_davis = (addresses >= _FRAME_OR_IMU) | (_LEVEL.of(addresses) == 0)
    if is_like_davis.mean() > 0.5:
        return _DAVIS
    if addresses.max() < 2**16:
        return _DVS128
    require(addresses.max() < 2**21, "its header names no chip, and its addresses are not those of a DAVIS or a DVS")
    return _DVS640
