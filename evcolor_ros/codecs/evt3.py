"""The two run-length formats of 16-bit words: Prophesee's EVT 3.0 and libcaer_cmp."""

import numba
import numpy as np
from numpy.typing import NDArray

from evcolor_ros.core.stream import Events, Trigger

Words = NDArray[np.uint16]
Columns = tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.bool_]]

# What each word type means. libcaer_cmp is EVT 3.0 with other type numbers, and with the axes swapped.
_SKIP, _LINE, _SINGLE, _BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _TIME_HIGH, _TRIGGER = range(9)
_EVT3 = np.zeros(16, np.uint8)
_EVT3[[0, 2, 3, 4, 5, 6, 8, 10]] = _LINE, _SINGLE, _BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _TIME_HIGH, _TRIGGER
_LIBCAER_CMP = np.zeros(16, np.uint8)
_LIBCAER_CMP[:6] = _TIME_HIGH, _TIME_LOW, _LINE, _SINGLE, _BASE, _VECTOR_8

_UNTIMED, _HIGH_KNOWN, _TIMED = range(3)
_BITS_SET = np.array([value.bit_count() for value in range(4096)], np.uint8)
_GLITCH = 10  # The sensor's high time sometimes falls a little without having wrapped.


class Evt3:
    """Row, polarity and time carry over from one packet to the next, so each stream needs its own decoder."""

    def __init__(self) -> None:
        self._state = np.zeros(6, np.int64)

    def resynchronise(self) -> None:
        """After a loss, trust nothing until the stream has told its time again."""
        self._state[0] = _UNTIMED

    def decode(self, words: Words) -> tuple[Events, tuple[Trigger, ...]]:
        columns, edges = _decode(words, _EVT3, self._state, 0)
        return Events(*columns), tuple(Trigger(t, bool(word & 1), word >> 8 & 15) for t, word in edges.tolist())


def decode_libcaer_cmp(words: Words, time_base: int) -> Events:
    (t, y, x, on), _ = _decode(words, _LIBCAER_CMP, np.array([_TIMED, 0, 0, 0, 0, 0]), time_base)
    return Events(t, x, y, on)


@numba.njit(cache=True, nogil=True)
def _measure(words: Words, meanings: NDArray[np.uint8]) -> tuple[int, int]:
    events = triggers = 0
    for word in words:
        meaning = meanings[word >> 12]
        mask = 0xFFF * (meaning == _VECTOR_12) + 0xFF * (meaning == _VECTOR_8)
        events += _BITS_SET[word & mask] + (meaning == _SINGLE)
        triggers += meaning == _TRIGGER
    return events, triggers


@numba.njit(cache=True, nogil=True)
def _decode(
    words: Words, meanings: NDArray[np.uint8], state: NDArray[np.int64], time_base: int
) -> tuple[Columns, NDArray[np.int64]]:
    """Return (time, position along the line, line, polarity), and (time, word) for each trigger."""
    most, most_edges = _measure(words, meanings)
    t, on, edges = np.empty(most, np.int64), np.empty(most, np.bool_), np.empty((most_edges, 2), np.int64)
    along, lines = np.empty(most, np.uint16), np.empty(most, np.uint16)
    timing, high, low, line, base, polarity = state
    count = edge_count = 0
    for word in words:
        meaning, value = meanings[word >> 12], np.int64(word & 0xFFF)
        now = time_base + 1000 * (high << 12 | low)
        if meaning == _TIME_HIGH:
            high = (high >> 12) + (value + _GLITCH < high & 0xFFF) << 12 | value
            timing = max(timing, _HIGH_KNOWN)
        elif meaning == _TIME_LOW:
            low, timing = value, _UNTIMED if timing == _UNTIMED else _TIMED
        elif timing != _TIMED:
            continue
        elif meaning == _LINE:
            line = value & 0x7FF
        elif meaning == _SINGLE:
            t[count], along[count], lines[count], on[count] = now, value & 0x7FF, line, value >> 11
            count += 1
        elif meaning == _BASE:
            base, polarity = value & 0x7FF, value >> 11
        elif meaning in (_VECTOR_12, _VECTOR_8):
            bits = 12 if meaning == _VECTOR_12 else 8
            mask = value & (1 << bits) - 1
            while mask:
                position = min(base + _BITS_SET[(mask & -mask) - 1], 0xFFFF)
                t[count], along[count], lines[count], on[count] = now, position, line, polarity
                count, mask = count + 1, mask & mask - 1
            base += bits
        elif meaning == _TRIGGER:
            edges[edge_count] = now, value
            edge_count += 1
    state[:] = timing, high, low, line, base, polarity
    return (t[:count], along[:count], lines[:count], on[:count]), edges[:edge_count]
