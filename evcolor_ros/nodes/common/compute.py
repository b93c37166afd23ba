"""How much of the CPU a node's network may take."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import torch

from evcolor_ros.core.errors import require

Job = Callable[[], None]


@dataclass(frozen=True)
class ThreadConfig:
    threads: int = 0
    """CPU threads for the network. 0 takes half the cores, up to four."""

    def __post_init__(self) -> None:
        require(self.threads >= 0, "threads cannot be negative.")

    def apply(self) -> None:
        """Call this in the thread that runs the network."""
        threads = self.threads or min(max(len(os.sched_getaffinity(0)) // 2, 1), 4)
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)

    @contextmanager
    def helper(self, wanted: bool) -> Iterator[Callable[[Job], object]]:
        """Takes one job at a time, and if `wanted` does it in another thread while the caller goes on."""
        with ThreadPoolExecutor(1) as pool:
            last = pool.submit(self.apply)

            def hand_over(job: Job) -> None:
                nonlocal last
                last.result()
                last = pool.submit(job)

            yield hand_over if wanted else lambda job: job()
            last.result()
