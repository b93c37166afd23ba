"""Threads and forks."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.streams import MS

from evcolor_ros import Synthesizer

FORKING_PROGRAM = """
import multiprocessing
import numpy as np, torch
from evcolor_ros import Events, Synthesizer

def render():
    synthesizer = Synthesizer(320, 240)
    y, x = np.indices((240, 320)).reshape(2, -1)
    synthesizer.add_keyframe(np.uint8(100 + 80 * np.sin(x / 5)).reshape(240, 320), 0)
    synthesizer.add_events(Events(np.full(len(x), 10**7), x, y, np.cos(x / 5) > 0))
    return synthesizer.render(2 * 10**7).astype(int)

torch.set_num_threads(2)
on_two_threads = render()
assert torch.get_num_threads() == 2
with multiprocessing.get_context("fork").Pool(1) as pool:
    in_the_child = pool.apply_async(render).get(timeout=200)
assert np.abs(in_the_child - on_two_threads).max() <= 1
"""


def test_a_forked_worker_renders_after_its_parent_has():
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORKING_PROGRAM], env=environment, check=True, timeout=400)


def test_threads_that_share_a_synthesizer_leave_its_picture_right(drive):
    def started():
        synthesizer = Synthesizer(*drive.size)
        synthesizer.add_keyframe(drive.frames[0].image, 0)
        return synthesizer

    def feed(ms):
        shared.add_events(drive.between(ms * MS, (ms + 1) * MS))
        if ms % 20 == 0:
            shared.render(ms * MS)

    alone, shared = started(), started()
    alone.add_events(drive.between(0, 400 * MS))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(400)))
    assert np.array_equal(shared.render(400 * MS), alone.render(400 * MS))
