"""Prophesee's EVT 2.0 and 2.1.

A word of EVT 2.0 has 32 bits. Its top four give its type:

    type 0, 1   an OFF or ON event: 6 low bits of the time, 11 bits of x, 11 bits of y
    type 8      the 28 high bits of the time, in microseconds
    type 10     a trigger: 6 low bits of the time, its channel in bits 8-12, its edge in bit 0

EVT 2.1 adds 32 bits to each word: a mask of the events at x, x + 1 and so on.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Trigger

_ON_EVENT = 1
_TIME_HIGH = 8
_TRIGGER = 10
_TIME_HIGH_PERIOD = 1 << 28
_UNKNOWN = -1


class Evt2:
    """The time carries over from one block of words to the next, so each stream needs its own decoder."""

    def __init__(self, endianness: str | None) -> None:
        """In EVT 2.1, the mask is the first half of a "little" word and the second of a "legacy" one."""
        self._mask_half = {"little": 0, "legacy": 1}.get(endianness or "")
        self._time_high = _UNKNOWN

    def decode(self, words: NDArray[Any]) -> tuple[Events, tuple[Trigger, ...]]:
        """`words` are uint32 for EVT 2.0, and uint64 for EVT 2.1."""
        if words.dtype.itemsize == 4:
            masks = np.ones(len(words), np.uint32)
        else:
            halves = words.view("<u4").reshape(-1, 2)
            if self._mask_half is None:
                self._mask_half = _find_mask_half(halves)
            masks = np.ascontiguousarray(halves[:, self._mask_half])
            words = np.ascontiguousarray(halves[:, 1 - self._mask_half])
        columns, edges, self._time_high = _decode(words, masks, self._time_high)
        triggers = tuple(Trigger(t, bool(word & 1), (word >> 8) & 0x1F) for t, word in edges.tolist())
        return Events(*columns), triggers


def _find_mask_half(halves: NDArray[np.uint32]) -> int:
    """For a header that does not say. A word with the time's high bits has an empty mask."""
    is_time_high = halves >> 28 == _TIME_HIGH
    votes = np.count_nonzero((halves == 0) & is_time_high[:, ::-1], axis=0)
    return 0 if votes[0] > votes[1] else 1


@kernel
def _count_bits(mask: int) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@kernel
def _decode(words: NDArray[np.uint32], masks: NDArray[np.uint32], time_high: int) -> tuple[Any, Any, int]:
    """Return (t, x, y, polarity), the time and word of each trigger, and the time's high bits at the end."""
    event_count = 0
    trigger_count = 0
    for index in range(len(words)):
        word_type = words[index] >> 28
        event_count += _count_bits(np.int64(masks[index])) * (word_type <= _ON_EVENT)
        trigger_count += word_type == _TRIGGER
    t = np.empty(event_count, np.int64)
    x = np.empty(event_count, np.uint16)
    y = np.empty(event_count, np.uint16)
    is_on = np.empty(event_count, np.bool_)
    edges = np.empty((trigger_count, 2), np.int64)

    event_count = 0
    trigger_count = 0
    for index in range(len(words)):
        word = int(np.int64(words[index]))
        word_type = word >> 28
        if word_type == _TIME_HIGH:
            value = word % _TIME_HIGH_PERIOD
            wraps = max(time_high, 0) // _TIME_HIGH_PERIOD
            if time_high != _UNKNOWN and time_high % _TIME_HIGH_PERIOD - value > _TIME_HIGH_PERIOD // 2:
                wraps += 1
            time_high = wraps * _TIME_HIGH_PERIOD + value
        if time_high == _UNKNOWN:
            continue

        now = 1000 * ((time_high << 6) | ((word >> 22) & 0x3F))
        if word_type <= _ON_EVENT:
            mask = np.int64(masks[index])
            while mask:
                lowest_bit = mask & -mask
                t[event_count] = now
                x[event_count] = ((word >> 11) & 0x7FF) + _count_bits(lowest_bit - 1)
                y[event_count] = word & 0x7FF
                is_on[event_count] = word_type == _ON_EVENT
                event_count += 1
                mask -= lowest_bit
        elif word_type == _TRIGGER:
            edges[trigger_count, 0] = now
            edges[trigger_count, 1] = word
            trigger_count += 1
    columns = t[:event_count], x[:event_count], y[:event_count], is_on[:event_count]
    return columns, edges[:trigger_count], time_high
