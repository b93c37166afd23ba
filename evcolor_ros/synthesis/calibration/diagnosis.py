"""Finds the likely reason why events and key-frames disagree: a mirror, or an offset between their clocks.

It keeps a coarse record of both. For each hypothesis, it correlates the change between key-frames with the events
that the hypothesis puts between them. This only informs warnings, and no frame depends on it.
"""

from bisect import insort
from operator import itemgetter

import cv2
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.image.colour import BLACK_LEVEL
from evcolor_ros.core.image.resample import resized
from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Floats, Image
from evcolor_ros.core.units import MILLISECOND, SECOND, Nanoseconds
from evcolor_ros.synthesis.calibration.agreement import MIRRORS, band_pass

_CELLS = (32, 24)
"""The record's width and height."""
_SLOT = 10 * MILLISECOND
_SLOTS = 1400
"""14 s, which leaves room for the largest offset on either side of a few pairs."""
_MAX_OFFSET_SLOTS = 550
_MIN_OFFSET_SLOTS = 6
"""A smaller offset is lag, which the calibration allows for."""
_MIN_KEYFRAME_SPACING = 80 * MILLISECOND
_MAX_PAIRS = 12
_MIN_PAIRS = 2
_SIGMA = 2.0
"""Of the band-pass filter, in cells."""

# A hypothesis is named if it reaches this correlation, and beats the streams as they are by this much.
_MIN_CORRELATION = 0.45
_MIN_GAIN = 0.15


class Diagnosis:
    def __init__(self, width: int, height: int) -> None:
        self._columns = np.arange(width) * _CELLS[0] // width
        self._rows = np.arange(height) * _CELLS[1] // height
        self._net = np.zeros((_SLOTS, _CELLS[1], _CELLS[0]), np.float32)
        """A ring buffer of net events."""
        self._slots = np.full(_SLOTS, -1, np.int64)
        """The number of the time slot that each place in the ring holds."""
        self._keyframes: list[tuple[Nanoseconds, Floats]] = []

    def add_events(self, events: Events) -> None:
        _record(*events.columns, self._columns, self._rows, self._net, self._slots)

    def add_keyframe(self, t: Nanoseconds, image: Image) -> None:
        """`image` is as the event camera sees it."""
        if self._keyframes and abs(t - self._keyframes[-1][0]) < _MIN_KEYFRAME_SPACING:
            return
        coarse = resized(image[::2, ::2], _CELLS).reshape(_CELLS[1], _CELLS[0], -1).mean(axis=2, dtype=np.float32)
        insort(self._keyframes, (t, np.log(coarse / 255 + BLACK_LEVEL)), key=itemgetter(0))
        del self._keyframes[: -_SLOTS * _SLOT // _MIN_KEYFRAME_SPACING]

    def reset(self) -> None:
        self._slots.fill(-1)
        self._keyframes = []

    def likely_cause(self, polarity: int) -> str | None:
        """One line with the cause and the remedy, if a hypothesis stands out."""
        first_slot = int(self._slots.max()) - _SLOTS + 1
        pairs = self._pairs(first_slot)
        if len(pairs) < _MIN_PAIRS:
            return None
        integral = polarity * self._integral(first_slot)
        uncorrected = _correlations(pairs, integral, np.array([0]))[0]
        required = max(_MIN_CORRELATION, uncorrected + _MIN_GAIN)

        offsets = np.arange(-_MAX_OFFSET_SLOTS, _MAX_OFFSET_SLOTS + 1, 2)
        by_offset = _correlations(pairs, integral, offsets)
        by_mirror = {}
        for name, code in MIRRORS.items():
            mirrored = [(start, end, np.asarray(cv2.flip(change, code), np.float32)) for start, end, change in pairs]
            by_mirror[name] = _correlations(mirrored, integral, np.array([0]))[0]

        mirror = max(by_mirror, key=by_mirror.__getitem__)
        if by_mirror[mirror] >= max(required, by_offset.max()):
            return f"The events seem mirrored {mirror} against the frames. Flip one of the two in its driver."
        offset = int(offsets[by_offset.argmax()])
        if by_offset.max() >= required and abs(offset) >= _MIN_OFFSET_SLOTS:
            return (
                f"The frames seem stamped {abs(offset) * _SLOT / SECOND:.1f} s {'earlier' if offset > 0 else 'later'} "
                "than the events that they match. Put both cameras on one clock, or correct the frames' stamps."
            )
        return None

    def _pairs(self, first_slot: int) -> list[tuple[int, int, Floats]]:
        """The slots of two key-frames, counted from `first_slot`, and the band-passed change between them."""
        recent = [(round(t / _SLOT) - first_slot, image) for t, image in self._keyframes]
        recent = [(slot, image) for slot, image in recent if slot >= 0]
        starts = range(0, len(recent) - 1, max(len(recent) // _MAX_PAIRS, 1))
        return [(recent[i][0], recent[i + 1][0], band_pass(recent[i + 1][1] - recent[i][1], _SIGMA)) for i in starts]

    def _integral(self, first_slot: int) -> Floats:
        """The band-passed net events before each slot, (slots + 1, cells)."""
        wanted = first_slot + np.arange(_SLOTS)
        is_held = (self._slots[wanted % _SLOTS] == wanted) & (wanted >= 0)
        net = self._net[wanted % _SLOTS] * is_held[:, None, None]
        # The filter is linear and separable, so two small matrices apply it to all slots at once.
        down, across = (cv2.GaussianBlur(np.eye(n, dtype=np.float32), (1, 0), 0, sigmaY=_SIGMA) for n in _CELLS[::-1])
        filtered = (net - down @ net @ across.T).reshape(_SLOTS, -1)
        return np.concatenate([np.zeros_like(filtered[:1]), filtered.cumsum(axis=0)])


def _correlations(pairs: list[tuple[int, int, Floats]], integral: Floats, offsets: NDArray[np.int64]) -> Floats:
    """For each offset, over all pairs. One that leaves under half of the change without events scores nothing."""
    products, event_power, change_power = np.zeros((3, len(offsets)))
    for start, end, change in pairs:
        first = (start + offsets).clip(0, len(integral) - 1)
        last = (end + offsets).clip(0, len(integral) - 1)
        events = integral[last] - integral[first]
        power = np.einsum("ij,ij->i", events, events)
        products += events @ change.ravel()
        event_power += power
        change_power += np.square(change).sum() * (power > 0)
    least_power = sum(np.square(change).sum() for _, _, change in pairs) / 2
    return np.asarray(products / np.sqrt(event_power * np.maximum(change_power, least_power) + 1e-12), np.float32)


@kernel
def _record(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    on: NDArray[np.bool_],
    columns: NDArray[np.int64],
    rows: NDArray[np.int64],
    net: Floats,
    slots: NDArray[np.int64],
) -> None:
    slot_start = 0
    slot_end = 0
    place = 0
    for i in range(len(t)):
        if not slot_start <= t[i] < slot_end:
            slot = t[i] // _SLOT
            slot_start = slot * _SLOT
            slot_end = slot_start + _SLOT
            place = slot % _SLOTS
            if slots[place] != slot:
                slots[place] = slot
                net[place].fill(0)
        if x[i] < len(columns) and y[i] < len(rows):
            net[place, rows[y[i]], columns[x[i]]] += 2 * np.float32(on[i]) - 1
