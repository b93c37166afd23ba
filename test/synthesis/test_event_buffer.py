from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.streams import MS, events_at

from evcolor_ros.synthesis.events.buffer import EventBuffer
from evcolor_ros.synthesis.events.representation import EVENT_BINS, bin_edges


@given(st.lists(st.lists(st.integers(0, 40), max_size=9), max_size=12), st.integers(-1, 40))
def test_the_buffer_counts_any_interval_however_its_chunks_fall(packets, forgotten):
    with patch("evcolor_ros.synthesis.events.buffer._CHUNK_EVENTS", 8):
        buffer = EventBuffer(np.ones((1, 41), bool), (1, 41))
        for times in packets:
            buffer.add(events_at(times, x=np.array(times, int), y=np.zeros(len(times), int)))
    buffer.forget(forgotten)
    edges = np.arange(EVENT_BINS)[:, None] * [2, 3] + [0, 5]
    for counts, (start, end) in zip(buffer.count(edges), edges, strict=True):
        kept = [t for times in packets for t in times if max(start, forgotten) < t <= end]
        assert counts[0].tolist() == np.bincount(np.array(kept, int), minlength=41).tolist()


def test_no_bin_ends_after_the_frame():
    edges = bin_edges(keyframe_t=100 * MS, step_start=100 * MS, t=109 * MS) // MS
    assert edges[:6].tolist() == [[100, 109], [100, 109], [94, 100], [64, 100], [100, 106], [100, 109]]
    assert edges[6:].tolist() == [[106, 109], [97, 109], [69, 109], [100, 103], [103, 106], [106, 109]]
