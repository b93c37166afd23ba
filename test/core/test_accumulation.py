import numpy as np
from support.streams import random_events, rows

from evcolor_ros.core.accumulation import count_events, draw_counts


def test_counts_are_exact_and_ignore_events_off_the_sensor():
    events, counts = random_events(5000, size=(12, 9)), np.zeros((8, 10, 2), np.int32)
    count_events(events, counts)
    for channel, polarity in enumerate((True, False)):
        chosen = [(y, x) for _, x, y, on in rows(events) if on == polarity]
        assert np.array_equal(
            counts[..., channel], np.histogram2d(*np.transpose(chosen) + 0.5, (range(9), range(11)))[0]
        )


def test_event_pictures_are_red_for_on_and_blue_for_off():
    on, nothing, off = draw_counts(np.array([[[9, 0], [0, 0], [0, 9]]], np.int32))[0]
    assert (on.argmax(), nothing.min(), off.argmax()) == (0, 255, 2)
