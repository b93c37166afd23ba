"""Two run-length formats of 16-bit words: Prophesee's EVT 3.0 and libcaer_cmp.

The top four bits of a word give its type, and the other twelve a value. Most words only change the decoder's state:
the time, the current line of pixels, or where on that line the next vector of events starts. A line is a row in
EVT 3.0 and a column in libcaer_cmp, and the two number their types differently. Otherwise they are the same.
"""

import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.jit import kernel
from evcolor_ros.core.stream import Events, Trigger

Words = NDArray[np.uint16]
Columns = tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.bool_]]

# What a word means.
_SKIP, _LINE, _SINGLE, _BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _TIME_HIGH, _TRIGGER = range(9)
# How much of the time is known. Events are dropped until all of it is.
_UNTIMED, _HIGH_KNOWN, _TIMED = range(3)
_STATE_LENGTH = 6  # How much of the time is known, its high and low parts, the line, the vector's base, its polarity.

_HIGH_PERIOD = 4096  # The high part of the time has 12 bits, so it wraps around every 16.8 s.
_MAX_GLITCH = 10  # It sometimes falls by up to this much without having wrapped.
_BITS_SET = np.array([value.bit_count() for value in range(4096)], np.uint8)


def _meanings(by_type: dict[int, int]) -> NDArray[np.uint8]:
    return np.array([by_type.get(word_type, _SKIP) for word_type in range(16)], np.uint8)


_EVT3 = _meanings(
    {0: _LINE, 2: _SINGLE, 3: _BASE, 4: _VECTOR_12, 5: _VECTOR_8, 6: _TIME_LOW, 8: _TIME_HIGH, 10: _TRIGGER}
)
_LIBCAER_CMP = _meanings({0: _TIME_HIGH, 1: _TIME_LOW, 2: _LINE, 3: _SINGLE, 4: _BASE, 5: _VECTOR_8})


class Evt3:
    """Row, polarity and time carry over from one packet to the next, so each stream needs its own decoder."""

    def __init__(self) -> None:
        self._state = np.zeros(_STATE_LENGTH, np.int64)

    def resynchronise(self) -> None:
        """After a loss, trust nothing until the stream has told its time again."""
        self._state[0] = _UNTIMED

    def decode(self, words: Words) -> tuple[Events, tuple[Trigger, ...]]:
        columns, edges = _decode(words, _EVT3, self._state, 0)
        triggers = tuple(Trigger(t, rising=bool(value & 1), channel=value >> 8) for t, value in edges.tolist())
        return Events(*columns), triggers


def decode_libcaer_cmp(words: Words, time_base: int) -> Events:
    state = np.zeros(_STATE_LENGTH, np.int64)
    state[0] = _TIMED  # Each packet starts at its time base.
    (t, y, x, is_on), _ = _decode(words, _LIBCAER_CMP, state, time_base)
    return Events(t, x, y, is_on)


@kernel
def _count_events_and_triggers(words: Words, meanings: NDArray[np.uint8]) -> tuple[int, int]:
    events = 0
    triggers = 0
    for word in words:
        meaning = meanings[word >> 12]
        mask = 0xFFF * (meaning == _VECTOR_12) + 0xFF * (meaning == _VECTOR_8)
        events += _BITS_SET[word & mask] + (meaning == _SINGLE)
        triggers += meaning == _TRIGGER
    return events, triggers


@kernel
def _next_time_high(time_high: int, value: int) -> int:
    """The time's high part, counted on through its wraps. Words may be lost, so any step forward is believed."""
    step = (value - time_high) % _HIGH_PERIOD
    step_back = _HIGH_PERIOD - step
    if step_back <= _MAX_GLITCH and step_back <= time_high:
        return time_high - step_back
    return time_high + step


@kernel
def _decode(
    words: Words, meanings: NDArray[np.uint8], state: NDArray[np.int64], time_base: int
) -> tuple[Columns, NDArray[np.int64]]:
    """Return (time, position along the line, line, polarity), and (time, value) for each trigger."""
    max_events, max_triggers = _count_events_and_triggers(words, meanings)
    t = np.empty(max_events, np.int64)
    positions = np.empty(max_events, np.uint16)
    lines = np.empty(max_events, np.uint16)
    is_on = np.empty(max_events, np.bool_)
    edges = np.empty((max_triggers, 2), np.int64)

    timing, time_high, time_low, line, base, polarity = state
    count = 0
    trigger_count = 0
    for word in words:
        meaning = meanings[word >> 12]
        value = np.int64(word & 0xFFF)
        now = time_base + 1000 * ((time_high << 12) | time_low)
        if meaning == _TIME_HIGH:
            time_high = _next_time_high(time_high, value)
            timing = max(timing, _HIGH_KNOWN)
        elif meaning == _TIME_LOW:
            time_low = value
            if timing == _HIGH_KNOWN:
                timing = _TIMED
        elif timing != _TIMED:
            continue
        elif meaning == _LINE:
            line = value & 0x7FF
        elif meaning == _SINGLE:
            t[count] = now
            positions[count] = value & 0x7FF
            lines[count] = line
            is_on[count] = value >> 11
            count += 1
        elif meaning == _BASE:
            base = value & 0x7FF
            polarity = value >> 11
        elif meaning in (_VECTOR_12, _VECTOR_8):
            length = 12 if meaning == _VECTOR_12 else 8
            mask = value & ((1 << length) - 1)
            while mask:
                lowest_bit = mask & -mask
                t[count] = now
                positions[count] = min(base + _BITS_SET[lowest_bit - 1], 0xFFFF)
                lines[count] = line
                is_on[count] = polarity
                count += 1
                mask -= lowest_bit
            base += length
        elif meaning == _TRIGGER:
            edges[trigger_count, 0] = now
            edges[trigger_count, 1] = value
            trigger_count += 1
    state[:] = timing, time_high, time_low, line, base, polarity
    return (t[:count], positions[:count], lines[:count], is_on[:count]), edges[:trigger_count]
